"""The `neighbours` setting that the built-in algorithms share."""

from bayestrust.core.checks import check_count

_NO_LIMIT = 2**31


def check_neighbours(neighbours: int | None) -> None:
    if neighbours is not None:
        check_count(neighbours, "neighbours")


def neighbour_limit(neighbours: int | None) -> int:
    """The setting as a kernel takes it, where None becomes a number that nobody reaches."""
    return _NO_LIMIT if neighbours is None else min(int(neighbours), _NO_LIMIT)
