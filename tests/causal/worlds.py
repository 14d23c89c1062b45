"""Planted noisy-OR data and slow, obvious evidence, shared by the causal benchmarks and tests."""

from functools import reduce
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy import optimize, special

import bayestrust as bt

REFERENCE = Path(__file__).parents[2] / "analyses" / "reference"


def tables(frame: pd.DataFrame) -> np.ndarray:
    return frame[list("abcd")].to_numpy().reshape(-1, 2, 2)


def star(signs: list[int]) -> nx.DiGraph:
    """Causes c0, c1, ... of the effect e."""
    return nx.DiGraph([(f"c{k}", "e", {"sign": sign}) for k, sign in enumerate(signs)])


def draw_from(graph: nx.DiGraph, rows: int, rng: np.random.Generator, **given) -> pd.DataFrame:
    """Rows from a graph whose weights are uniform draws. `given` columns are taken as they are."""
    values = dict(given)
    for node in nx.topological_sort(graph):
        if node not in values:
            value = rng.random(rows) < rng.random()
            blocked = np.zeros(rows, bool)
            for parent, edge in graph.pred[node].items():
                acts = values[parent] & (rng.random(rows) < rng.random())
                blocked |= acts & (edge.get("sign", 1) < 0)
                value |= acts & (edge.get("sign", 1) > 0)
            values[node] = value & ~blocked
    return pd.DataFrame(values)


def random_network(
    size: int, rows: int, rng: np.random.Generator, kind: str, degree: float = 2
) -> tuple[nx.DiGraph, pd.DataFrame]:
    """A graph with about `degree` neighbours a variable, and rows of "labels" or "numbers"."""
    names = [f"x{k}" for k in rng.permutation(size)]
    graph, values = nx.empty_graph(names, nx.DiGraph), {}
    for place, name in enumerate(names):
        parents = [other for other in names[:place] if rng.random() < degree / (size - 1)][-4:]
        graph.add_edges_from((parent, name) for parent in parents)
        if kind == "numbers":
            slopes = rng.choice([-1, 1], len(parents)) * rng.uniform(0.2, 0.8, len(parents))
            means = sum(slope * values[k] for slope, k in zip(slopes, parents, strict=True))
            values[name] = means + rng.normal(size=rows)
        else:
            table = rng.dirichlet(np.ones(rng.integers(2, 4)), [3] * len(parents))
            below = table[tuple(values[parent] for parent in parents)].cumsum(axis=-1)
            values[name] = (below < rng.random((rows, 1))).sum(axis=1)
    return graph, pd.DataFrame(values).sort_index(axis=1)


def correlated_causes(size: int, rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Causes that copy a common source never, half of the time, or nearly always."""
    copies = rng.random((size, rows)) < rng.choice([0, 0.5, 0.9])
    values = np.where(copies, rng.random(rows), rng.random((size, rows))) < rng.uniform(0.2, 0.7)
    values[:, 0] = False  # no cause is always present
    return {f"c{k}": column for k, column in enumerate(values)}


def effect_evidence(trials: pd.DataFrame, signs: list[int], **options) -> pd.Series:
    """The library's evidence for e given its causes."""
    families = bt.compare_graphs(trials, {"star": star(signs)}, **options).families
    return families.set_index("variable").loc["e"]


def full_grid_evidence(
    trials: pd.DataFrame, signs: list[int], strength=(1, 1), background=(1, 1), nodes=None
) -> float:
    """By default a Gauss rule of the likelihood's full degree, which is exact."""
    causes = [f"c{k}" for k in range(len(signs))]
    shapes = [background, *[strength] * len(signs)]
    degrees = [len(trials), *trials[causes].sum()]
    rules = [
        special.roots_sh_jacobi(nodes or degree // 2 + 1, a + b - 1, a)
        for degree, (a, b) in zip(degrees, shapes, strict=True)
    ]
    weights = np.ix_(*(points for points, _ in rules))
    total = sum(np.ix_(*(np.log(mass / mass.sum()) for _, mass in rules)))
    for (*present, effect), count in trials[[*causes, "e"]].value_counts().items():
        acting = [(w, s) for w, s, on in zip(weights[1:], signs, present, strict=True) if on]
        no_cause = reduce(np.multiply, [1 - w for w, s in acting if s > 0], 1 - weights[0])
        p_effect = reduce(np.multiply, [1 - w for w, s in acting if s < 0], 1 - no_cause)
        total += count * np.log(p_effect if effect else 1 - p_effect)
    return float(special.logsumexp(total))


def human_correlations() -> pd.DataFrame:
    """Each measure's correlation with mean judgments, after its best transform sign(x) |x|^g."""
    judgments = pd.read_csv(REFERENCE / "buehner_2003_judgments.csv")
    found = {}
    for kind, rows in judgments.groupby("framing"):
        measures = bt.causal.classical_measures(tables(rows), kind).fillna(0)
        measures["delta_p"] *= 1 if kind == "generative" else -1
        measures.insert(0, "support", bt.causal_support(tables(rows), kind))
        found[kind] = measures.apply(best_correlation, ratings=rows["mean_rating"].to_numpy())
    return pd.DataFrame(found).T


def best_correlation(values: pd.Series, ratings: np.ndarray) -> float:
    def loss(power: float) -> float:
        return -np.corrcoef(np.sign(values) * np.abs(values) ** power, ratings)[0, 1]

    return -optimize.minimize_scalar(loss, bounds=(0.01, 5)).fun
