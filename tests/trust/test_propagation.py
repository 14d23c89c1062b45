from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.data import Links
from bayestrust.trust import propagate, trust_paths, update_trust
from bayestrust.trust.propagation import driver
from bayestrust.trust.propagation import propagate as propagation
from bayestrust.trust.propagation.driver import Query, Settings

GAO_RULES = ["gao", "average", "discounted"]


def table(*rows):
    return pd.DataFrame(rows, columns=["source", "target", "weight"])


def random_graph(seed, people=11, density=0.25):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(people, density, seed=seed, directed=True)
    for _, _, edge in graph.edges(data=True):
        edge["weight"] = rng.uniform(-0.5, 1)
    return graph


def recursive(graph, source, target, depth, rule, sigma, tau, person=None):
    person = source if person is None else person
    if graph.has_edge(person, target):
        return graph[person][target]["weight"]
    advice = [
        (edge["weight"], recursive(graph, source, target, depth - 1, rule, sigma, tau, adviser))
        for adviser, edge in graph[person].items()
        if depth > 1 and adviser != source and edge["weight"] >= sigma
    ]
    advice = [(weight, opinion) for weight, opinion in advice if opinion is not None]
    if not advice:
        return None
    value = sum(weight * opinion for weight, opinion in advice)
    if rule == "discounted":
        value /= len(advice)
    elif rule == "average" or len(advice) > 1:
        value /= sum(weight for weight, _ in advice)
    return value if abs(value) >= tau else None


def tidal(graph, source, target, depth, sigma):
    def weight(a, b):
        return graph[a][b]["weight"]

    def strength(path):
        return min((weight(*link) for link in pairwise(path[:-1])), default=1)

    paths = [p for p in nx.all_simple_paths(graph, source, target, depth) if strength(p) >= sigma]
    if not paths:
        return None
    paths = [path for path in paths if len(path) == min(map(len, paths))]
    paths = [path for path in paths if strength(path) == max(map(strength, paths))]

    def value(person):
        after = {path[path.index(person) + 1] for path in paths if person in path}
        if after == {target}:
            return weight(person, target)
        return np.average([value(j) for j in after], weights=[weight(person, j) for j in after])

    return value(source)


def mole(graph, source, depth, sigma):
    known, front = {source: 1.0}, [source]
    for _ in range(depth):
        heard = [person for person in front if known[person] >= sigma]
        front = {other for person in heard for other in graph[person]} - set(known)
        for other in front:
            raters = [person for person in heard if other in graph[person]]
            said = [graph[person][other]["weight"] for person in raters]
            known[other] = np.average(said, weights=[known[person] for person in raters])
    return known


def opinions(result):
    return {(s, t): w for s, t, w in result.links[["source", "target", "weight"]].itertuples(False)}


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
            (s, t): value
            for s, t in all_pairs(graph).itertuples(False)
            if s != t and (value := recursive(graph, s, t, *settings)) is not None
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
        "tidal": {(s, t): tidal(graph, s, t, depth, 0.2) for s in graph for t in graph if s != t},
        "mole": {(s, t): w for s in graph for t, w in mole(graph, s, depth, 0.2).items() if s != t},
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


@pytest.mark.parametrize("rule", driver.RULES)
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


def test_row_order_spelling_workers_and_isolated_people_change_nothing():
    graph = random_graph(0, people=300, density=0.01)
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
    graph = random_graph(1, people=40, density=0.15)
    expected = opinions(propagate(graph, depth=4))
    monkeypatch.setattr(driver, "_BUFFER", 1)
    assert opinions(propagate(graph, depth=4)) == pytest.approx(expected)
    assert opinions(propagate(graph, all_pairs(graph), depth=4)) == pytest.approx(expected)


@pytest.mark.parametrize(("rule", "draws"), [("gao", 3), ("gao", 40), ("tidal", 3), ("mole", 3)])
def test_each_draw_is_propagated_as_its_own_graph(rule, draws):
    links, rng = Links.of(random_graph(2)), np.random.default_rng(0)
    weights = rng.uniform(-0.4, 1, (len(links), draws))
    weights[rng.random(weights.shape) < 0.3] = np.nan
    settings, people = Settings.checked(3, rule, 0.2, 0.05), np.arange(len(links.users))
    found = driver.spread(links, weights, Query.everyone(people), settings)
    pairs = list(zip(found.source, found.target, strict=True))
    joined = driver.trusted_path(links, weights, found.source, found.target, settings)
    for draw in range(draws):
        drawn = table(*zip(links.source, links.target, weights[:, draw], strict=True)).dropna()
        held = {p: w for p, w in zip(pairs, found.weight[:, draw], strict=True) if w == w}
        assert held == pytest.approx(opinions(propagate(drawn, depth=3, rule=rule, sigma=0.2)))
        trusted = nx.from_pandas_edgelist(drawn[drawn.weight >= 0.2], create_using=nx.DiGraph)
        near = dict(nx.all_pairs_shortest_path_length(trusted, cutoff=3))
        assert joined[:, draw].tolist() == [t in near.get(s, ()) for s, t in pairs]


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
    monkeypatch.setattr(propagation, "MAX_OPINIONS", 500)
    with pytest.raises(bt.LimitError, match="about 930 opinions"):
        propagate(nx.star_graph(30))
    assert len(propagate(nx.path_graph(31)).table) == 2 * (30 + 29)


@pytest.mark.parametrize("rule", GAO_RULES)
def test_paths_add_up_to_the_answer_and_the_best_come_first(rule):
    graph = random_graph(3, density=0.35)
    for source, target, weight, _ in propagate(graph, 0, depth=4, rule=rule).table.itertuples(
        False
    ):
        every = trust_paths(graph, source, target, 10_000, depth=4, rule=rule)
        assert every.count == len(every.table)
        assert every.table.contribution.sum() == pytest.approx(weight) == every.weight
        assert all(nx.is_path(graph, path) for path in every.table.path)
        best = trust_paths(graph, source, target, 2, depth=4, rule=rule)
        assert list(best.table.share) == sorted(every.table.share, reverse=True)[:2]
        assert all(graph[s][t] == edge for s, t, edge in best.to_networkx().edges(data=True))
    assert "no opinion" in repr(trust_paths(table(("a", "b", 1)), "b", "a", rule=rule))


def test_delta_rule_uses_the_ratings_known_at_each_moment():
    old = pd.DataFrame({"user": list("bcd"), "item": "x", "rating": [5, 1, 3]})
    links = table(("a", "b", 0.98), ("a", "c", 0), ("a", "d", 0.5), ("b", "a", 0))
    data = bt.Dataset(old, links, scale=(1, 5))
    new = pd.DataFrame(
        [
            ("b", "y", 2, 3.0, 3),  # a's 4 came earlier, on the wrong side
            ("a", "x", 4, 3.0, 1),  # b up to the cap, c down, d equals the prediction
            ("a", "y", 4, 3.0, 2),  # b has not rated y yet
            ("c", "x", 5, np.nan, 4),
            ("a", "x", 1, 2.0, 5),  # b, d, and c by her new rating, all down
            ("new", "x", 1, 2.0, 6),
        ],
        columns=["user", "item", "rating", "prediction", "time"],
    )
    assert update_trust(data, new, delta=0.1).weight.tolist() == pytest.approx(
        [0.9, -0.2, 0.4, -0.1]
    )
    with pytest.raises(bt.InputError, match="prediction"):
        update_trust(data, old)
