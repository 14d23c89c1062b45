import networkx as nx
import numpy as np
import pytest

from bayestrust.data import Links
from bayestrust.trust import propagate
from bayestrust.trust.propagation.query import TrustQuery
from bayestrust.trust.propagation.rules import PropagationSettings
from bayestrust.trust.propagation.weights import has_trusted_path, propagate_weights
from tests.trust.propagation.reference import opinions, random_graph, table


@pytest.mark.parametrize(("rule", "draws"), [("gao", 3), ("gao", 40), ("tidal", 3), ("mole", 3)])
def test_each_draw_is_propagated_as_its_own_graph(rule, draws):
    links, rng = Links.of(random_graph(2)), np.random.default_rng(0)
    weights = rng.uniform(-0.4, 1, (len(links), draws))
    weights[rng.random(weights.shape) < 0.3] = np.nan
    settings, users = PropagationSettings.checked(3, rule, 0.2, 0.05), np.arange(len(links.users))
    found = propagate_weights(links, weights, TrustQuery.everyone(users), settings)
    pairs = list(zip(found.source, found.target, strict=True))
    joined = has_trusted_path(
        links, weights, TrustQuery.pairs(found.source, found.target), settings
    )
    for draw in range(draws):
        drawn = table(*zip(links.source, links.target, weights[:, draw], strict=True)).dropna()
        held = {p: w for p, w in zip(pairs, found.weight[:, draw], strict=True) if w == w}
        assert held == pytest.approx(opinions(propagate(drawn, depth=3, rule=rule, sigma=0.2)))
        trusted = nx.from_pandas_edgelist(drawn[drawn.weight >= 0.2], create_using=nx.DiGraph)
        near = dict(nx.all_pairs_shortest_path_length(trusted, cutoff=3))
        assert joined[:, draw].tolist() == [t in near.get(s, ()) for s, t in pairs]
