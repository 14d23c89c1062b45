import networkx as nx
import pytest

import bayestrust as bt
from bayestrust.trust import trust_paths
from tests.trust.propagation.reference import GAO_RULES, gao_opinions, random_graph, table


@pytest.mark.parametrize("rule", GAO_RULES)
def test_paths_add_up_to_the_answer_and_the_best_come_first(rule):
    graph = random_graph(3, density=0.35)
    expected = gao_opinions(graph, 0, 4, rule)
    assert len(expected) > graph.out_degree(0)
    for target, weight in expected.items():
        every = trust_paths(graph, 0, target, 10_000, depth=4, rule=rule)
        assert every.count == len(every.table)
        assert every.table.contribution.sum() == pytest.approx(weight) == every.weight
        assert all(nx.is_path(graph, path) for path in every.table.path)
        best = trust_paths(graph, 0, target, 2, depth=4, rule=rule)
        assert list(best.table.share) == sorted(every.table.share, reverse=True)[:2]
        assert all(graph[s][t] == edge for s, t, edge in best.to_networkx().edges(data=True))
    assert "no opinion" in repr(trust_paths(table(("a", "b", 1)), "b", "a", rule=rule))


@pytest.mark.parametrize(("target", "options", "words"), [
    ("a", {}, "the same person"),
    ("z", {}, "'z' is not in"),
    ("b", {"rule": "tidal"}, "to list paths, rule"),
    ("b", {"n": 0}, "n must be"),
])  # fmt: skip
def test_bad_input_is_named(target, options, words):
    with pytest.raises(bt.InputError, match=words):
        trust_paths(table(("a", "b", 1)), "a", target, **options)
