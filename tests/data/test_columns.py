"""Files and DataFrames choose their columns by one rule."""

import pandas as pd
import pytest

import bayestrust as bt

RATINGS = pd.DataFrame({"user": ["a", "b", "b"], "item": "x", "rating": [1.0, 2.0, 5.0]})
LINKS = pd.DataFrame({"source": ["a"], "target": ["b"], "weight": [-0.5]})


@pytest.fixture(params=["frame", "file"])
def dataset(request, tmp_path):
    def through_files(ratings, trust):
        ratings.to_csv(tmp_path / "ratings.csv", index=False)
        trust.to_csv(tmp_path / "trust.csv", index=False)
        return bt.read(tmp_path / "ratings.csv", tmp_path / "trust.csv")

    return bt.Dataset if request.param == "frame" else through_files


def test_required_columns_are_found_by_their_aliases(dataset):
    ratings = RATINGS.set_axis(["userId", "movieId", "Stars"], axis=1).assign(title="Up")
    data = dataset(ratings, LINKS.set_axis(["from", "to", "weight"], axis=1))
    assert data.ratings.to_numpy().tolist() == [["a", "x", 1], ["b", "x", 5]]
    pd.testing.assert_frame_equal(data.trust, LINKS)
    assert list(ratings) == ["userId", "movieId", "Stars", "title"]


def test_a_fields_own_name_beats_an_alias(dataset):
    ratings = RATINGS.assign(score=9, userId=0).rename(columns={"item": "film"})
    assert dataset(ratings, LINKS).ratings.to_numpy().tolist() == [["a", "x", 1], ["b", "x", 5]]


def test_rivals_are_named(dataset):
    ratings = RATINGS.rename(columns={"rating": "stars"}).assign(score=3)
    message = r"'stars' \(column 3\) and 'score' \(column 4\) could each be the rating"
    with pytest.raises(bt.InputError, match=message):
        dataset(ratings, LINKS)


def test_an_absent_field_is_named_beside_the_users_own_columns(dataset):
    with pytest.raises(bt.InputError, match=r"column 'rating'.*'userId', 'item', 'liking'"):
        dataset(RATINGS.set_axis(["userId", "item", "liking"], axis=1), LINKS)


@pytest.mark.parametrize("user", ["user", "userId"])
def test_a_frames_optional_columns_need_their_own_names(user):
    ratings = RATINGS.rename(columns={"user": user}).assign(timestamp=[3, 2, 1])
    data = bt.Dataset(ratings)
    assert data.time is None and data.rating.tolist() == [1, 5]
    assert data.extend(ratings[1:2]).rating.tolist() == [1, 2]
    with pytest.raises(bt.InputError, match="no column 'weight' but has 'strength'"):
        data.with_trust(LINKS.set_axis(["from", "to", "strength"], axis=1))
