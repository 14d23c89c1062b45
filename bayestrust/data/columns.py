"""Which column holds each field. Files and DataFrames are matched by this one rule.

A field is a column that the package needs, such as `user`. Its kind is "id", "number" or "time".
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

from bayestrust.core.errors import InputError

RATING_FIELDS = {"user": "id", "item": "id", "rating": "number"}
LINK_FIELDS = {"source": "id", "target": "id"}
# What a user writes in place of a column's name to leave a field out.
SKIP = (None, "-", "")
# Other names of each field. Case, punctuation and an ending "id" or "name" make no difference.
ALIASES = {
    "user": "uid customer member person reviewer rater viewer reader account visitor",
    "item": "iid movie film product book song track artist game title asin isbn business anime",
    "rating": "ratings rate stars star starrating score overall grade value vote "
    "movierating bookrating userrating itemrating",
    "time": "timestamp date datetime ts when createdat ratedat unixtime unixreviewtime reviewdate",
    "client": "caller consumer buyer customer requester user agent",
    "provider": "service server supplier vendor seller api backend",
    "level": "outcome result grade quality success",
    "value": "outcome result measurement latency responsetime rt duration seconds score",
    "source": "from src fromnode fromuser sourcenode sourceuser truster trustor follower rater "
    "sender user user1 usera node1 u",
    "target": "to dst dest destination tonode touser targetnode targetuser trustee trusted "
    "trusteduser followee followed following ratee receiver friend user2 userb node2 v",
    "weight": "sign trust trustvalue trustscore value strength rating score mean w",
}


def candidate_columns(
    names: Sequence[str], kinds: Mapping[str, str], stated: Mapping[str, str | None]
) -> dict[str, list[int]]:
    """For each field that has any, the positions of the columns whose names fit it best.

    `kinds` gives the kind of each wanted field. `stated` gives the column's name for the fields
    that need no search; no other field can take those columns.

    >>> candidate_columns(["title", "movieId", "Stars", "score"], RATING_FIELDS, {})
    {'item': [1], 'rating': [2, 3]}
    """
    keys, found = [_normalised(name) for name in names], {}
    for field, given in stated.items():
        if given not in SKIP:
            exact = [n for n, name in enumerate(names) if name == given]
            similar = [n for n, key in enumerate(keys) if key == _normalised(str(given))]
            found[field] = exact or similar
    taken = {n for positions in found.values() for n in positions}
    for field, kind in kinds.items():
        if field not in stated:
            by_rank = (
                [n for n, key in enumerate(keys) if key in rank and n not in taken]
                for rank in _ranked_names(field, kind)
            )
            found[field] = next(filter(None, by_rank), [])
    return {field: positions for field, positions in found.items() if positions}


def single_columns(
    names: Sequence[str], candidates: Mapping[str, list[int]], remedy: Callable[[str, str], str]
) -> dict[str, int]:
    """The one column of each field. Rivals for a field, or for a column, are an error.

    `remedy(field, name)` tells the user how to say that the column `name` holds `field`.
    """
    for field, positions in candidates.items():
        if len(positions) > 1:
            rivals = " and ".join(f"{names[n]!r} (column {n + 1})" for n in positions)
            raise InputError(
                f"{rivals} could each be the {field}; {remedy(field, names[positions[0]])}"
            )
    fields: dict[int, str] = {}
    for field, (position,) in candidates.items():
        if (rival := fields.setdefault(position, field)) != field:
            raise InputError(
                f"the column {names[position]!r} would serve two fields, {rival} and {field}; "
                f"{remedy(field, 'NAME')}"
            )
    return {field: position for position, field in fields.items()}


def _normalised(name: str) -> str:
    """A column's name without case or punctuation."""
    # RecBole writes a type after each name, as in user_id:token.
    name = re.sub(r":(token|float)$", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"[\W_]+", "", name) or name


def _ranked_names(field: str, kind: str) -> list[set[str]]:
    """Names from the surest to the least sure, so that movieId is preferred to title."""
    own, aliases = _normalised(field), set(ALIASES.get(field, "").split())
    if kind != "id":
        return [{own}, aliases]
    with_id, with_name = ({name + end for name in {own, *aliases}} for end in ("id", "name"))
    return [{own}, {own + "id"}, with_id, aliases, with_name]
