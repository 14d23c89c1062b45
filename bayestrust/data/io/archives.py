"""The bytes of a file, from inside any compression or archive."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa

from bayestrust.core.errors import InputError
from bayestrust.data.io.raw import unless_damaged

_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".tgz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
}
_NOT_DATA = re.compile(r"(.*/)?(readme[^/]*|licen[cs]e[^/]*|meta\.[^/]*|\.[^/]+)", re.IGNORECASE)
_TAR_MAGIC_OFFSET = 257


def unpacked(path: Path) -> tuple[bytes, str]:
    """The bytes inside any compression or archive, and their suffix.

    One of several files in an archive is named as if that were a folder: data.zip/ratings.txt.
    """
    outer = next((part for part in (path, *path.parents) if part.exists()), path)
    if outer.is_dir() or not outer.exists():
        raise InputError("it is a folder" if outer == path else "there is no such file")
    member = None if outer == path else path.relative_to(outer).as_posix()
    data, name = outer.read_bytes(), PurePath(outer.name.lower())
    with unless_damaged("archive"):
        if name.suffix in _DECOMPRESS:
            data, name = _DECOMPRESS[name.suffix](data), PurePath(name.stem)
        if name.suffix == ".zip":
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                member = _member([n for n in archive.namelist() if not n.endswith("/")], member)
                return archive.read(member), PurePath(member).suffix.lower()
        # Tar is told by its content, since some publishers call it .txt.
        if _is_tar(data):
            with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                member = _member([entry.name for entry in tar if entry.isfile()], member)
                content: Any = tar.extractfile(member)
                return content.read(), PurePath(member).suffix.lower()
    if member is not None:
        raise InputError("there is no such file")
    return data, name.suffix


def _member(names: list[str], asked: str | None) -> str:
    """The file that was asked for or, with none, the archive's only file of data."""
    if asked is None:
        found = [name for name in names if not _NOT_DATA.fullmatch(name)]
    else:
        found = [name for name in names if name == asked]
        found = found or [name for name in names if name.endswith(f"/{asked}")]
    if len(found) != 1:
        raise InputError(
            f"the archive holds {', '.join(names[:20]) or 'nothing'}; "
            "name one of them after it, as in ARCHIVE/NAME"
        )
    return found[0]


def _is_tar(data: bytes) -> bool:
    """Whether the data has tar's magic word, after a file name that is padded with NULs."""
    has_magic = data.startswith((b"ustar\0", b"ustar "), _TAR_MAGIC_OFFSET)
    return has_magic and b"\0" in data[:_TAR_MAGIC_OFFSET]
