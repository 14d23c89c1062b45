import numpy as np
import pandas as pd

import bayestrust as bt
from bayestrust.data.similarity import item_similarities, pair_similarities, user_similarities


def ratings_and_matrix():
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((25, 12)) < 0.35)
    rating = rng.integers(1, 5, len(user)) / 10  # tenths are inexact, so constant rows test noise
    data = bt.Dataset(pd.DataFrame({"user": user, "item": item, "rating": rating}))
    matrix = np.full((len(data.users), len(data.items)), np.nan)
    matrix[data.user, data.item] = data.rating
    return data, matrix


def test_pearson_matches_pandas_by_row_and_by_pair():
    data, matrix = ratings_and_matrix()
    rated = np.isfinite(matrix).astype(int)
    common, pearson = rated @ rated.T, pd.DataFrame((10 * matrix.T).round()).corr().fillna(0)
    found = user_similarities(data, np.arange(len(matrix)), min_common=2)
    assert len(found.first) == (common >= 2).sum() - (common.diagonal() >= 2).sum()
    for first, second, value, count in found, pair_similarities(data, *np.nonzero(common >= 0)):
        np.testing.assert_allclose(value, pearson.to_numpy()[first, second], atol=1e-8)
        np.testing.assert_array_equal(count, common[first, second])


def test_a_short_row_against_a_long_one_in_either_order():
    rng = np.random.default_rng(0)
    long, items, short = rng.integers(1, 6, 500), [0, 7, 8, 255, 499], [1, 4, 2, 5, 3]
    ratings = {"user": [0] * 500 + [1] * 5, "item": [*range(500), *items]}
    data = bt.Dataset(pd.DataFrame({**ratings, "rating": [*long, *short]}))
    found = pair_similarities(data, [0, 1], [1, 0])
    assert found.common.tolist() == [5, 5]
    np.testing.assert_allclose(found.value, np.corrcoef(long[items], short)[0, 1], atol=1e-8)


def test_item_similarity_is_the_damped_correlation_of_centred_ratings():
    data, matrix = ratings_and_matrix()
    centred = (matrix - np.nanmean(matrix, axis=1, keepdims=True)).round(12)
    found = item_similarities(data, np.arange(len(data.items)))
    assert len(found.first) > 100
    for first, second, value, count in zip(*found, strict=True):
        x, y = pd.DataFrame(centred[:, [first, second]]).dropna().to_numpy().T
        expected = x @ y / (np.sqrt(x @ x * (y @ y)) or 1) / (1 + np.exp(-len(x) / 2))
        assert count == len(x) and abs(value - expected) < 1e-8
