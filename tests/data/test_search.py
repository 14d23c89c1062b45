import numpy as np
import pytest

from bayestrust.data.search import find_entries, linked_raters, top_k_threshold
from bayestrust.data.sparse import group_rows, pair_keys, split_keys, unordered_pair_keys


def random_rows(rng, rows, columns):
    """Rows from empty to nearly full, so that both ways of intersecting them are taken."""
    row, column = np.nonzero(rng.random((rows, columns)) < rng.random((rows, 1)) ** 5)
    order = rng.permutation(len(row))
    row, column = row[order], column[order]
    entry = {pair: n for n, pair in enumerate(zip(row.tolist(), column.tolist(), strict=True))}
    return group_rows(row, column, np.ones(len(row)), (rows, columns)), entry


@pytest.mark.parametrize("seed", range(3))
def test_searches_match_a_dictionary(seed):
    rng = np.random.default_rng(seed)
    (links, link), (raters, rating) = random_rows(rng, 30, 200), random_rows(rng, 30, 200)
    user, item = rng.integers(-1, 30, (2, 300), np.int32)
    expected = [
        (pair, link[u, person], rating[i, person])
        for pair, (u, i) in enumerate(zip(user, item, strict=True))
        for person in range(200)
        if (u, person) in link and (i, person) in rating
    ]
    assert len(expected) > 100
    assert list(zip(*linked_raters(links, raters, user, item), strict=True)) == expected
    entries = [link.get(pair, -1) for pair in zip(user.clip(0), item, strict=True)]
    assert find_entries(links, user.clip(0), item).tolist() == entries


def test_the_top_k_threshold_matches_a_sort():
    rng = np.random.default_rng(0)
    for size, k in rng.integers(1, 40, (200, 2)):
        values = rng.integers(-3, 12, size).astype(float)
        assert top_k_threshold(values, k) == (max(np.sort(values)[-k], 0) if size > k else 0)


def test_pair_keys_sort_as_the_pairs_do_and_split_again():
    first, second = np.random.default_rng(0).choice([0, 1, 70_000, 2**31 - 1], (2, 50)).astype("i4")
    keys = pair_keys(first, second)
    assert np.argsort(keys, kind="stable").tolist() == np.lexsort((second, first)).tolist()
    np.testing.assert_array_equal(split_keys(keys), (first, second))
    np.testing.assert_array_equal(
        unordered_pair_keys(first, second), unordered_pair_keys(second, first)
    )
