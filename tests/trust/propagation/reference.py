"""The propagation rules written plainly on networkx, and small graphs to try them on."""

from functools import cache
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd

GAO_RULES = ["gao", "average", "discounted"]
RULES = [*GAO_RULES, "tidal", "mole"]


def table(*rows):
    return pd.DataFrame(rows, columns=["source", "target", "weight"])


def random_graph(seed, users=11, density=0.25):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(users, density, seed=seed, directed=True)
    for _, _, edge in graph.edges(data=True):
        edge["weight"] = rng.uniform(-0.5, 1)
    return graph


def opinions(result):
    return {(s, t): w for s, t, w in result.links[["source", "target", "weight"]].itertuples(False)}


def gao_opinions(graph, source, depth, rule="gao", sigma=0.1, tau=0.05):
    """Every opinion of `source`. Each user's opinions are worked out once for each depth."""

    def divisor(weight_sum, count):
        if rule == "discounted":
            return count
        return 1 if rule == "gao" and count == 1 else weight_sum

    @cache
    def opinions_of(user, steps):
        direct = {k: edge["weight"] for k, edge in graph[user].items() if k != source}
        if steps == 1:
            return direct
        sums = {}
        for neighbour, weight in direct.items():
            if weight >= sigma:
                for target, opinion in opinions_of(neighbour, steps - 1).items():
                    total, weight_sum, count = sums.get(target, (0.0, 0.0, 0))
                    sums[target] = (total + weight * opinion, weight_sum + weight, count + 1)
        indirect = {
            target: value
            for target, (total, weight_sum, count) in sums.items()
            if abs(value := total / divisor(weight_sum, count)) >= tau
        }
        return indirect | direct

    return opinions_of(source, depth)


def tidal_trust(graph, source, target, depth, sigma):
    def weight(a, b):
        return graph[a][b]["weight"]

    def strength(path):
        return min((weight(*link) for link in pairwise(path[:-1])), default=1)

    paths = [p for p in nx.all_simple_paths(graph, source, target, depth) if strength(p) >= sigma]
    if not paths:
        return None
    paths = [path for path in paths if len(path) == min(map(len, paths))]
    paths = [path for path in paths if strength(path) == max(map(strength, paths))]

    def value(user):
        after = {path[path.index(user) + 1] for path in paths if user in path}
        if after == {target}:
            return weight(user, target)
        return np.average([value(j) for j in after], weights=[weight(user, j) for j in after])

    return value(source)


def mole_trust(graph, source, depth, sigma):
    known, front = {source: 1.0}, [source]
    for _ in range(depth):
        trusted = [user for user in front if known[user] >= sigma]
        front = {other for user in trusted for other in graph[user]} - set(known)
        for other in front:
            raters = [user for user in trusted if other in graph[user]]
            weights = [graph[user][other]["weight"] for user in raters]
            known[other] = np.average(weights, weights=[known[user] for user in raters])
    return known
