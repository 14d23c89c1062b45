"""The bytes of a file, from inside any compression or archive."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa

from bayestrust.core.checks import check_limit
from bayestrust.core.errors import InputError
from bayestrust.data.io.raw import unless_damaged

_OPEN: dict[str, Any] = {".gz": gzip.open, ".tgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPEN[".zst"] = lambda file: pa.input_stream(file, "zstd")
_NOT_DATA = re.compile(r"(.*/)?(readme[^/]*|licen[cs]e[^/]*|meta\.[^/]*|\.[^/]+)", re.IGNORECASE)
# Tar has its magic word after a file name that is padded with NULs.
_TAR = re.compile(rb"(?s)(?=.{0,256}\0).{257}ustar[\0 ]")
# Real tables shrink by a factor of 3 to 30.
_SMALL_BYTES, _MAX_EXPANSION = 64_000_000, 100


def check_expansion(size: int, packed: int, remedy: str = "unpack it first") -> None:
    """Refuse `packed` bytes that expand to far more than any real table's do."""
    what = f"the size in bytes to which {packed:,} bytes of it expand"
    check_limit(size, max(_SMALL_BYTES, _MAX_EXPANSION * packed), what, remedy)


def unpacked(path: Path) -> tuple[bytes, str]:
    """The bytes inside any compression or archive, and their suffix.

    One of several files in an archive is named as if that were a folder: data.zip/ratings.txt.
    """
    outer = next((part for part in (path, *path.parents) if part.exists()), path)
    if outer.is_dir() or not outer.exists():
        raise InputError("it is a folder" if outer == path else "there is no such file")
    member = None if outer == path else path.relative_to(outer).as_posix()
    data, name = outer.read_bytes(), PurePath(outer.name.lower())
    size = len(data)
    with unless_damaged("archive"):
        if name.suffix in _OPEN:
            packed, name = io.BytesIO(data), PurePath(name.stem)
            data = _expanded(_OPEN[outer.suffix.lower()](packed), packed)
        if name.suffix == ".zip":
            archive = zipfile.ZipFile(io.BytesIO(data))
            member = _member([n for n in archive.namelist() if not n.endswith("/")], member)
            check_expansion(stated := archive.getinfo(member).file_size, size)
            return archive.open(member).read(stated), PurePath(member).suffix.lower()
        # Tar is told by its content, since some publishers call it .txt.
        if _TAR.match(data):
            tar: Any = tarfile.TarFile(fileobj=io.BytesIO(data))
            member = _member([entry.name for entry in tar if entry.isfile()], member)
            check_expansion(tar.getmember(member).size, size)
            return tar.extractfile(member).read(), PurePath(member).suffix.lower()
    if member is not None:
        raise InputError("there is no such file")
    return data, name.suffix


def _expanded(stream: Any, packed: io.BytesIO) -> bytes:
    """All of a stream, checked as it grows against the part of `packed` that it has used."""
    out = io.BytesIO()
    while out.write(stream.read(1 << 22)):
        check_expansion(out.tell(), packed.tell())
    return out.getvalue()


def _member(names: list[str], asked: str | None) -> str:
    """The file that was asked for or, with none, the archive's only file of data."""
    if asked is None:
        found = [name for name in names if not _NOT_DATA.fullmatch(name)]
    else:
        found = [asked] if asked in names else [n for n in names if n.endswith(f"/{asked}")]
    if len(found) != 1:
        held = ", ".join(names[:20]) or "nothing"
        raise InputError(f"the archive holds {held}; name one of them after it, as in ARCHIVE/NAME")
    return found[0]
