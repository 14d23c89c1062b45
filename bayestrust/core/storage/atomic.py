"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bayestrust.core.errors import InputError


def writable(path: str | os.PathLike[str]) -> Path:
    """The file that `path` leads to, if it can be written."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():
        raise InputError(f"cannot write {path}: it is a folder or a device, not a file")
    target = given.resolve()
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {given.parent}")
    if not all(os.access(place, os.W_OK) for place in (target, target.parent) if place.exists()):
        raise InputError(f"cannot write {path}: permission denied")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` only when the block ends without error."""
    target = writable(path)
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("x+b") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
