import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.trust import propagate
from bayestrust.trust.propagation import query, weights
from tests.trust.propagation.reference import (
    GAO_RULES,
    RULES,
    gao_opinions,
    mole_trust,
    opinions,
    random_graph,
    table,
    tidal_trust,
)


def all_pairs(graph):
    return pd.DataFrame([(s, t) for s in graph for t in graph], columns=["source", "target"])


@pytest.mark.parametrize(("rule", "chain", "fan"), [
    ("gao", 0.4, 0.1), ("average", 0.5, 0.1), ("discounted", 0.4, 0.075),
])  # fmt: skip
def test_worked_examples(rule, chain, fan):
    links = table(("a", "b", 0.8), ("b", "c", 0.5))
    assert opinions(propagate(links, "a", "c", rule=rule)) == pytest.approx({("a", "c"): chain})
    links = table(
        ("a", "x", 0.9), ("a", "y", 0.6), ("a", "z", 0.3),
        ("x", "k", 0.5), ("y", "k", -0.5), ("z", "k", 1),
    )  # fmt: skip
    assert propagate(links, "a", "k", rule=rule, sigma=0.5).table.weight[0] == pytest.approx(fan)


@pytest.mark.parametrize("rule", GAO_RULES)
@pytest.mark.parametrize("depth", [1, 2, 3, 4, 6])
def test_matches_plain_recursion_on_signed_graphs_with_cycles(rule, depth):
    for seed in range(4):
        graph, settings = random_graph(seed), (depth, rule, 0.1 + seed / 10, seed / 20)
        expected = {
            (s, t): value for s in graph for t, value in gao_opinions(graph, s, *settings).items()
        }
        options = dict(zip(["depth", "rule", "sigma", "tau"], settings, strict=True))
        assert opinions(propagate(graph, **options)) == pytest.approx(expected)
        assert opinions(propagate(graph, all_pairs(graph), **options)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_baselines_match_their_definitions(seed):
    graph, depth = random_graph(seed, density=0.3), 2 + seed % 3
    for _, _, edge in graph.edges(data=True):
        edge["weight"] = round(edge["weight"] * 4) / 4  # ties between paths
    expected = {
        "tidal": {
            (s, t): tidal_trust(graph, s, t, depth, 0.2) for s in graph for t in graph if s != t
        },
        "mole": {
            (s, t): w for s in graph for t, w in mole_trust(graph, s, depth, 0.2).items() if s != t
        },
    }
    for rule, values in expected.items():
        held = {
            pair: value
            for pair, value in values.items()
            if value is not None and (abs(value) >= 0.11 or graph.has_edge(*pair))
        }
        for source in (None, all_pairs(graph)):
            result = propagate(graph, source, depth=depth, rule=rule, sigma=0.2, tau=0.11)
            assert opinions(result) == pytest.approx(held)


def test_moletrust_gives_the_value_on_trustlet():
    links = table(("a", "b", 0.8), ("a", "c", 1.0), ("b", "e", 0.6), ("c", "e", 0.9))
    assert propagate(links, "a", "e", rule="mole").table.weight[0] == pytest.approx(0.767, abs=5e-4)


@pytest.mark.parametrize("rule", RULES)
def test_distrust_ends_a_path_and_a_neutral_link_still_wins(rule):
    links = table(
        ("a", "c", -1), ("c", "friend", 1), ("c", "enemy", -1),
        ("a", "b", 1), ("b", "d", 1), ("a", "d", 0), ("b", "e", -0.5),
    )  # fmt: skip
    found = opinions(propagate(links, "a", depth=4, rule=rule))
    assert found == {("a", "b"): 1, ("a", "d"): 0, ("a", "e"): -0.5, ("a", "c"): -1}


def test_a_product_that_equals_tau_is_kept():
    links = table(("a", "b", 0.7), ("b", "c", 0.1))  # 0.7 * 0.1 < 0.07 in floating point
    assert propagate(links, "a", "c", tau=0.07).table.basis[0] == "indirect"


def test_pairs_keep_their_rows_and_say_why_there_is_no_answer():
    pairs = pd.DataFrame({"source": list("cazaa"), "target": list("acabc")}, index=[9, 7, 5, 3, 1])
    result = propagate(table(("a", "b", 0.8), ("b", "c", 0.5)), pairs)
    assert result.table[["source", "target"]].equals(pairs)
    assert list(result.table.basis) == [
        "no path",
        "indirect",
        "unknown person",
        "direct",
        "indirect",
    ]
    np.testing.assert_allclose(result.table.weight, [np.nan, 0.4, np.nan, 0.8, 0.4])
    assert propagate(table(("a", "b", 1)), pairs[:0]).table.empty
    assert propagate(table(("a", "b", 1)), []).table.empty


@pytest.mark.parametrize(
    "many", [list, set, np.array, pd.Index, lambda ids: pd.Series(ids, [5, 9])]
)
def test_any_collection_of_ids_is_many_sources(many):
    links = table((1, 2, 0.8), (2, 3, 0.5), (3, 1, -1))
    assert opinions(propagate(links, many([1, 2]), 3)) == {(1, 3): 0.4, (2, 3): 0.5}
    with pytest.raises(bt.InputError, match=r"^7 is not in"):
        propagate(links, many([1, 7]))


def test_row_order_spelling_workers_and_isolated_people_change_nothing():
    graph = random_graph(0, users=300, density=0.01)
    expected = opinions(propagate(graph, depth=3, n_jobs=1))
    graph.add_nodes_from(range(300, 3000))
    assert opinions(propagate(graph, depth=3, n_jobs=2)) == expected
    links = nx.to_pandas_edgelist(graph).sample(frac=1, random_state=0)
    renamed = opinions(propagate(links.astype({"source": str, "target": str}), depth=3))
    assert {(int(s), int(t)): w for (s, t), w in renamed.items()} == pytest.approx(expected)
    pairs = pd.DataFrame(list(expected), columns=["source", "target"]).sample(
        frac=1, random_state=0
    )
    assert opinions(propagate(graph, pairs, depth=3)) == pytest.approx(expected)


def test_a_neighbourhood_larger_than_the_buffers_gives_the_same_answer(monkeypatch):
    graph = random_graph(1, users=40, density=0.15)
    expected = opinions(propagate(graph, depth=4))
    monkeypatch.setattr(weights, "BUFFER_VALUES", 1)
    assert opinions(propagate(graph, depth=4)) == pytest.approx(expected)
    assert opinions(propagate(graph, all_pairs(graph), depth=4)) == pytest.approx(expected)


def test_result_goes_out_to_networkx_and_into_a_dataset():
    result = propagate(nx.path_graph([(0, 0), (0, 1), (1, 1)]), (0, 0))
    assert dict(result.to_networkx()[0, 0][1, 1]) == {"weight": 1, "basis": "indirect"}
    result = propagate(table(("a", "b", 0.8), ("b", "c", 0.5)), ["a", "c"], ["b", "c"])
    ratings = pd.DataFrame({"user": ["b", "c"], "item": "x", "rating": [1, 5]})
    assert bt.Dataset(ratings, trust=result).trust.weight.tolist() == [0.8, 0.4]


@pytest.mark.parametrize(("options", "error", "words"), [
    ({"depth": 7}, bt.LimitError, "limit is 6"),
    ({"depth": 0}, bt.InputError, "depth"),
    ({"sigma": 0}, bt.InputError, "sigma"),
    ({"tau": -1}, bt.InputError, "tau"),
    ({"rule": "best"}, bt.InputError, "'tidal'"),
    ({"source": "z"}, bt.InputError, "'z' is not in"),
    ({"source": table(("a", "b", 1)), "target": "b"}, bt.InputError, "not both"),
])  # fmt: skip
def test_bad_input_is_named(options, error, words):
    with pytest.raises(error, match=words):
        propagate(table(("a", "b", 1)), **options)


def test_too_large_an_answer_is_refused_with_an_estimate(monkeypatch):
    monkeypatch.setattr(query, "MAX_OPINIONS", 500)
    with pytest.raises(bt.LimitError, match="about 930 opinions"):
        propagate(nx.star_graph(30))
    assert len(propagate(nx.path_graph(31)).table) == 2 * (30 + 29)
