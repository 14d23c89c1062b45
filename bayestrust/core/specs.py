"""Ready-made and user-written TOML specifications."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

from bayestrust.core.errors import InputError

# A wheel carries the gallery inside the package; a checkout keeps it beside the package.
_PACKAGE = Path(__file__).parents[1]
_GALLERY = (_PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent) / "models"


def spec_names(kind: str) -> list[str]:
    """The ready-made specifications of one kind: "graphs", "recommenders" or "markets"."""
    return sorted(path.stem for path in (_GALLERY / kind).glob("*.toml"))


def read_spec(source: str | PathLike[str], kind: str) -> dict[str, Any]:
    """Parse a ready-made specification given by name, or a TOML file given by path."""
    names = spec_names(kind)
    path = _GALLERY / kind / f"{source}.toml" if source in names else Path(source)
    if not path.is_file():
        raise InputError(f"{str(source)!r} is neither a file nor one of: {', '.join(names)}")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid UTF-8 TOML: {error}") from error
