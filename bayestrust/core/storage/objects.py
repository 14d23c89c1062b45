"""The package's own objects as records, and back. Only the schema's types are ever built."""

from importlib import import_module
from typing import Any

from bayestrust.core.errors import InputError
from bayestrust.core.storage.records import Fields, Record
from bayestrust.core.storage.schema import FORMAT, TYPES, UPGRADES

_TAGS = {f"bayestrust.{stored.path}": tag for tag, stored in TYPES.items()}


def to_record(value: Any) -> Record | None:
    """The tag and fields of a value whose type is in the schema; None for all others."""
    if (tag := _TAGS.get(f"{type(value).__module__}.{type(value).__qualname__}")) is None:
        return None
    return Record(tag, {name: getattr(value, name) for name in TYPES[tag].fields.split()})


def from_record(tag: str, fields: Fields, version: int) -> Any:
    """The object that a file of format `version` stored under `tag`."""
    if tag not in (TYPES if version == FORMAT else UPGRADES[version]):
        raise InputError(f"it holds a {tag!r}, which is not a type of this version of bayestrust")
    return _built(Record(tag, fields) if version == FORMAT else UPGRADES[version][tag](fields))


def stored_class(tag: str) -> Any:
    module, _, name = TYPES[tag].path.rpartition(".")
    return getattr(import_module(f"bayestrust.{module}"), name)


def _built(value: Any) -> Any:
    """Builds without `__init__`, whose checks and conversions the stored fields have passed."""
    if not isinstance(value, Record):
        return value
    if differing := set(value.fields) ^ set(TYPES[value.tag].fields.split()):
        raise InputError(
            f"its {value.tag} differs from this version's in {', '.join(sorted(differing))}; "
            "load it with the version that wrote it, or fit again"
        )
    cls, fields = stored_class(value.tag), {name: _built(v) for name, v in value.fields.items()}
    if issubclass(cls, tuple):
        return cls(**fields)
    instance = object.__new__(cls)
    vars(instance).update(fields)
    return instance
