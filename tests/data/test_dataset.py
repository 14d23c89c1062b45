"""Dataset, and the ids, scale and links that it is made of."""

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bayestrust as bt
from bayestrust.data import IdIndex, Links, Scale


def ratings(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"][: len(rows[0])])


def links(*rows):
    return pd.DataFrame(rows, columns=["source", "target", "weight", "time"][: len(rows[0])])


def rows(table):
    return table.astype(object).to_numpy().tolist()


def index(ids):
    return IdIndex.empty("user").extend(ids)[0]


TWO = ratings(("a", "x", 1), ("b", "x", 5))


@pytest.mark.parametrize("known", [[7, 8], ["7", "8"], [7.0, 8.0], ["7.0", "8.0"], [7, "8", "x"]])
def test_one_id_is_found_in_any_type(known):
    asked = [[8, 7], ["8", "7"], np.array([8.0, 7.0]), ["8.0", "7.0"], pd.Categorical([8, 7])]
    asked += [pd.array([8, 7], "UInt8"), [np.int16(8), "7"]]
    assert [index(known).codes(ids).tolist() for ids in asked] == [[1, 0]] * len(asked)


@pytest.mark.parametrize(
    "ids", [["007", "7", "NA"], ["1.0", "1", "x"], [(0, 1), (1, 0)], [2**60 + 1, 2**60, 0.5, 2**70]]
)
def test_distinct_ids_stay_distinct_when_asked_for_one_by_one(ids):
    known = index(ids)
    assert known.labels.tolist() == ids and [known.code(id) for id in ids] == list(range(len(ids)))
    assert known.extend([(5, 5)])[0].labels.tolist() == [*ids, (5, 5)]


def test_an_accent_matches_however_it_is_stored():
    assert index(["Jose\u0301", "José"]).codes(["José", "Jose"]).tolist() == [0, -1]


@pytest.mark.parametrize(
    ("known", "asked", "message"),
    [
        ([7], ["007"], "text in one place"),
        (["007"], [7], "text in one place"),
        ([7], [7, None], "missing at position 1"),
        ([7], np.array([2.0**60]), "lost digits"),
    ],
)
def test_an_id_that_may_be_another_is_never_a_silent_stranger(known, asked, message):
    with pytest.raises(bt.InputError, match=message):
        index(known).codes(asked)


@pytest.mark.parametrize(
    ("values", "stated", "levels"),
    [
        ([-2, 0, 1, 2], None, [-2, -1, 0, 1, 2]),
        ([0.5, 2, 1], None, [0.5, 1, 1.5, 2]),
        (np.float32([0.1, 0.2, 0.4]), None, [0.1, 0.2, 0.3, 0.4]),
        ([3, 3], (1, 5), [1, 2, 3, 4, 5]),
        ([1], (1, 2, 10), [1, 2, 10]),
        (np.arange(101), None, list(range(101))),
    ],
)
def test_the_levels_of_a_scale(values, stated, levels):
    scale = Scale.infer(np.array(values, float), stated)
    assert scale.levels.tolist() == levels and scale.holds(np.array(values)).all()


def test_continuous_ratings_fall_into_bins_that_hold_them():
    values = np.random.default_rng(0).normal(3, 1, 2000).clip(1, 5).round(2)
    scale = Scale.infer(values)
    level = scale.level_of(values)
    assert scale.continuous and (scale.low, scale.high) == (1, 5)
    assert (scale.floors[level] <= values).all() and (values <= scale.ceilings[level]).all()
    assert 30 <= len(scale) <= 45
    assert scale.levels[level].mean() == pytest.approx(values.mean())
    assert scale.share_at_least(3.3)[level].mean() == pytest.approx(
        (values >= 3.3).mean(), abs=0.01
    )


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TWO.to_numpy(), {}, "must be a DataFrame"),
        (TWO[["user", "item"]], {}, "no column 'rating'"),
        (TWO[:0], {}, "no ratings"),
        (TWO.assign(user=["a", None]), {}, "row 1: user is missing"),
        (TWO.assign(rating=[1, "good"]), {}, "row 1: rating 'good' is not"),
        (TWO.assign(rating=pd.date_range("2024", periods=2)), {}, "is not a finite number"),
        (TWO.assign(rating=3), {}, "every rating is 3"),
        (TWO.assign(time=["2024-01-01", "1/2/2024"]), {}, "row 1: time '1/2/2024'"),
        (TWO, {"scale": (1, 4)}, "row 1: rating 5 is off the scale"),
        (TWO, {"scale": (5, 1)}, "rising"),
        (TWO, {"scale": range(500)}, "the limit is 201"),
        (TWO, {"trust": links(("a", "b", 7))}, r"weight 7 is outside .*max_weight=7"),
        (TWO, {"trust": links(("a", "b"))[:0]}, "no links"),
        (TWO, {"trust": nx.DiGraph()}, "no links"),
        (TWO, {"trust": links(("A", "B"))}, "0 of the 2 ids in trust match"),
        (TWO, {"trust": links(("a", "b")).assign(x=-1)}, "'x' may hold the weights"),
        (TWO, {"trust": nx.DiGraph([("a", "b", {"x": -1})])}, "'x' may hold the weights"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(table, options, message):
    with pytest.raises(bt.InputError, match=message):
        bt.Dataset(table, **options)


def test_a_stray_rating_does_not_stretch_the_scale():
    table = pd.DataFrame({"user": range(201), "item": 0, "rating": [1, 2, 3, 4, 5] * 40 + [44]})
    with pytest.raises(bt.InputError, match=r"row 200: rating 44 is far from .* 1 to 5"):
        bt.Dataset(table)
    assert bt.Dataset(table, scale=(1, 44)).scale.high == 44


def test_zeros_are_ratings():
    data = bt.Dataset(ratings(("a", "x", 0), ("a", "y", 0), ("b", "x", -2), ("b", "y", 1)))
    assert data.by_user.value.tolist() == [0, 0, -2, 1] and data.level.tolist() == [2, 2, 0, 3]


@pytest.mark.parametrize("timed", [False, True])
def test_of_a_repeated_pair_the_latest_counts(timed):
    numbers = np.random.default_rng(0).integers(1, 6, (60, 4 if timed else 3))
    table = ratings(*numbers)
    ordered = table.sort_values("time", kind="stable") if timed else table
    expected = ordered.drop_duplicates(["user", "item"], keep="last").sort_index()
    data = bt.Dataset(table)
    assert rows(data.ratings) == rows(expected)
    assert f"replaced by the later one: {60 - len(expected)}" in repr(data)
    in_two_steps = bt.Dataset(table[:30]).extend(table[30:])
    assert rows(in_two_steps.ratings) == rows(expected) and repr(in_two_steps) == repr(data)


def test_rows_group_the_same_ratings_both_ways():
    data = bt.Dataset(ratings(*np.random.default_rng(1).integers(0, 9, (50, 3))))
    sides = [(data.by_user, data.user, data.item), (data.by_item, data.item, data.user)]
    for grouped, row, column in sides:
        order = np.lexsort((column, row))
        assert (grouped.entry == order).all() and (grouped.column == column[order]).all()
        assert (grouped.value == data.rating[order]).all()
        assert (np.diff(grouped.start) == np.bincount(row)).all()


def test_links_are_directed_and_what_was_dropped_is_reported():
    given = links(("a", "b", 0.5), ("b", "a", 0.1), ("a", "b", 0.9), ("a", "a", 1), ("c", "a", -1))
    data = bt.Dataset(TWO, given)
    assert rows(data.trust) == [["b", "a", 0.1], ["a", "b", 0.9], ["c", "a", -1]]
    assert data.summary().notes == (
        "Repeated links, replaced by the later one: 1",
        "Links from a user to themselves, dropped: 1",
        "Linked users with no rating, kept: 1",
    )
    assert data.users.code("c") == 2 and repr(data.extend()) == repr(data)


def test_graphs_become_links_and_back():
    graph = nx.Graph([("a", "b"), ("b", "c", {"weight": 0.5, "sign": -1})])
    graph.add_node("alone")
    found = Links.of(graph)
    expected = [["a", "b", 1], ["b", "a", 1], ["b", "c", -0.5], ["c", "b", -0.5]]
    assert rows(found.to_frame()) == expected and "alone" in found.to_networkx()
    assert rows(Links.of(found.to_networkx()).to_frame()) == expected


def test_few_matching_ids_get_a_warning():
    with pytest.warns(bt.DataWarning, match="1 of the 31 ids"):
        bt.Dataset(TWO, links(*(("a", f"u{n}") for n in range(30))))


def test_extending_keeps_codes_and_leaves_the_old_data_alone():
    old = bt.Dataset(TWO, links(("a", "b", 1)), scale=(1, 5))
    new = old.extend(ratings(("c", "y", 2), ("a", "x", 4)), links(("a", "b", -1), ("d", "c", 1)))
    assert rows(old.ratings) == rows(TWO) and len(old.users) == 2
    assert new.users.labels.tolist() == ["a", "b", "c", "d"]
    assert rows(new.ratings) == [["b", "x", 5], ["c", "y", 2], ["a", "x", 4]]
    assert rows(new.trust) == [["a", "b", -1], ["d", "c", 1]]
    with pytest.raises(bt.InputError, match="off the scale"):
        old.extend(ratings(("c", "y", 9)))


@pytest.mark.parametrize(
    ("weight", "max_weight", "expected"),
    [(1, 10, 0.1), (1, 1, 1), (0.3, None, 0.3), ("distrust", None, -1)],
)
def test_new_weights_of_a_clear_scale_join_divided_ones(weight, max_weight, expected):
    old = bt.Dataset(TWO, links(("a", "b", 8)), max_weight=10)
    new = old.extend(trust=links(("b", "a", weight)), max_weight=max_weight)
    assert new.links.weight.tolist() == [0.8, expected]


@pytest.mark.parametrize(("earlier", "weight"), [(8, 1), (8, -1), (8, 7), (7.5, 0.5)])
def test_new_weights_of_an_unclear_scale_are_refused(earlier, weight, tmp_path):
    old = bt.Dataset(TWO, links(("a", "b", earlier)), max_weight=10)
    old.extend(trust=pd.DataFrame({"source": ["c"], "target": "a"})).save(tmp_path / "data.nc")
    with pytest.raises(bt.InputError, match="divided by 10; give max_weight=10"):
        bt.load(tmp_path / "data.nc").extend(trust=links(("b", "a", weight)))


def test_a_new_rating_without_a_time_counts_as_the_latest():
    old = bt.Dataset(TWO.assign(time=["2024-01-01", "2024-06-01"]), scale=(1, 5))
    assert old.extend(ratings(("b", "x", 2))).rating.tolist() == [1, 2]
    with pytest.raises(bt.InputError, match="dates in one table and numbers in the other"):
        old.extend(ratings(("b", "x", 2, 99)))


def test_a_selection_keeps_ids_links_and_scale():
    data = bt.Dataset(TWO, links(("a", "b")))
    part = data.select(np.array([False, True]))
    assert rows(part.ratings) == [["b", "x", 5]] and len(part.links) == 1 and part.scale.low == 1
    assert [codes.tolist() for codes in part.encode(TWO.assign(item="z"))] == [[0, 1], [-1, -1]]
    assert len(data.with_trust(None).links) == 0


def test_later_edits_to_the_users_table_change_nothing():
    table = TWO.astype({"rating": float})
    data = bt.Dataset(table)
    table.loc[0, "rating"] = 3
    assert data.rating.tolist() == [1, 5]


@pytest.mark.parametrize(
    ("chosen", "message"),
    [([0, 0], "more than once"), ([1, -1], "more than once"), ([2], "mask of 2"), ([0.5], "mask")],
)
def test_a_selection_cannot_repeat_or_invent_rows(chosen, message):
    data = bt.Dataset(TWO, links(("a", "b"), ("b", "a")))
    for whole in (data, data.links):
        with pytest.raises(bt.InputError, match=message):
            whole.select(np.array(chosen))
        assert len(whole.select([])) == 0 and len(whole.select([1, 0])) == 2


def test_an_arrow_dictionary_gives_only_the_ids_that_rows_have():
    ids = pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays([2, 1], ["x", "a", "b"]))
    assert IdIndex.empty("user").extend(ids)[0].labels.tolist() == ["b", "a"]


@pytest.mark.parametrize("kind", ["int64", "category"])
@pytest.mark.parametrize("spread", [1, -1, 10**6])
def test_ids_are_numbered_in_order_of_first_appearance(kind, spread):
    ids = pd.Series(np.random.default_rng(0).integers(40, size=100) * spread).astype(kind)[20:]
    found, codes = IdIndex.empty("user").extend(ids)
    assert found.labels.tolist() == list(dict.fromkeys(ids))
    assert found.labels[codes].tolist() == ids.tolist()


def test_unix_times_in_another_unit_are_refused():
    data = bt.Dataset(
        ratings(("a", "x", 1, 1.6e9), ("b", "x", 5, 1.7e9)), links(("a", "b", 1, 1e9))
    )
    with pytest.raises(bt.InputError, match="Unix seconds in one table and milliseconds"):
        data.extend(ratings(("c", "x", 1, 1.7e12)))
    with pytest.raises(bt.InputError, match="Unix seconds in one table and nanoseconds"):
        data.extend(trust=links(("b", "a", 1, 1.7e18)))
    # A clock that starts at 0 is no Unix time, wherever its last row lies.
    counter = bt.Dataset(ratings(("a", "x", 1, 0), ("b", "x", 5, 1.7e9)))
    assert len(counter.extend(ratings(("c", "x", 1, 1.7e12)))) == 3


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        ([1.0, 0.0], "yes", 1),
        ([True, False], 1.0, 1),
        ([3, 4], "5", 5),
        (pd.to_datetime(["2024-01-01"] * 2, utc=True), "2024-02-03", pd.Timestamp("2024-02-03")),
    ],
)
def test_a_column_of_context_keeps_its_kind_when_rows_are_added(old, new, wanted):
    data = bt.Dataset(ratings(("a", "x", 1, 0), ("b", "x", 5, 1)).assign(other=old))
    column = data.extend(ratings(("c", "x", 1, 2)).assign(other=new)).context["other"]
    assert column.dtype.kind in "fM" and column[2] == wanted
