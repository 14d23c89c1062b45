"""The terms in which the schema is written: stored types, records and upgrades."""

from collections.abc import Callable
from typing import Any, NamedTuple

type Fields = dict[str, Any]


class StoredType(NamedTuple):
    """A dataclass or named tuple that may be saved."""

    path: str  # the class, from the package's root: "data.scale.Scale"
    fields: str  # separated by spaces


class Record(NamedTuple):
    """An object of today's format that is yet to be built. Its fields may hold further records."""

    tag: str
    fields: Fields


# An upgrade takes the fields of one object of an earlier format, whose parts are upgraded already.
# It gives a `Record` or, where the type is gone, any value that its holder's upgrade can use.
type Upgrade = Callable[[Fields], Any]


def becomes(tag: str, /, **old_names: str) -> Upgrade:
    """The upgrade that only renames: `becomes("ordinal.SideDraws", bias="effect")`."""
    new_names = {old: new for new, old in old_names.items()}
    return lambda fields: Record(tag, {new_names.get(old, old): v for old, v in fields.items()})
