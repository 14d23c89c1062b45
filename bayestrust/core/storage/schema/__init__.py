"""Every type that a saved file may hold, and the upgrade of every type of an earlier format.

A tag never changes within a format. To move or rename a class, change its path here. To change
its fields after a release, raise `FORMAT` and give the earlier format its table of upgrades.
"""

from bayestrust.core.storage.records import StoredType, Upgrade
from bayestrust.core.storage.schema import (
    causal,
    data,
    evaluate,
    inference,
    ordinal,
    posterior,
    ranking,
    recommend,
    reputation,
    signed,
)

FORMAT = 2

_AREAS = (
    causal,
    data,
    evaluate,
    inference,
    ordinal,
    posterior,
    ranking,
    recommend,
    reputation,
    signed,
)

TYPES: dict[str, StoredType] = {tag: type for area in _AREAS for tag, type in area.TYPES.items()}

UPGRADES: dict[int, dict[str, Upgrade]] = {
    1: {tag: upgrade for area in _AREAS for tag, upgrade in area.FORMAT_1.items()}
}
