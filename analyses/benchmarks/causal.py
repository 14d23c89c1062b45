"""Are the causal layer's evidence, errors and probabilities right?"""

import itertools
import warnings

import networkx as nx
import numpy as np
import pandas as pd

import bayestrust as bt
from analyses.benchmarks.report import publish
from tests.causal import worlds


def random_case(size: int, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, list[int]]:
    """Correlated causes, scored under signs of which some are wrong."""
    truth = rng.choice([1, 1, -1], size)
    causes = worlds.correlated_causes(size, rows, rng)
    trials = worlds.draw_from(worlds.star(truth.tolist()), rows, rng, **causes)
    return trials, (truth * rng.choice([1, 1, 1, -1], size)).tolist()


def scored(method: str, against: str, gaps: list[float], errors: list[float]) -> dict[str, object]:
    size, error = np.abs(gaps), np.array(errors)
    return {
        "Method": method,
        "Checked against": against,
        "Cases": len(size),
        "Largest miss": f"{size.max():.1g}",
        "Median stated error": f"{np.median(error):.1g}",
        "Within 1 error": f"{np.mean(size <= error):.0%}",
        "Within 2": f"{np.mean(size <= 2 * error):.0%}",
    }


def evidence_errors(rng: np.random.Generator) -> list[dict[str, object]]:
    table = []
    for method, size, rows, cases in [
        ("Quadrature, 2 causes, 400 rows", 2, 400, 100),
        ("Quadrature, 3 causes, 100 rows", 3, 100, 100),
        ("Sampling, 4 causes, 30 rows", 4, 30, 200),
    ]:
        gaps, errors = [], []
        for shapes in itertools.islice(itertools.cycle([(1, 1), (0.5, 0.5), (4, 1)]), cases):
            trials, signs = random_case(size, rows, rng)
            found = worlds.effect_evidence(trials, signs, prior=bt.causal.Beta(*shapes))
            if size < 4 or found["method"] == "sampling":
                gaps.append(
                    found["log_evidence"] - worlds.full_grid_evidence(trials, signs, shapes)
                )
                errors.append(found["error"])
        table.append(scored(method, "an exact rule", gaps, errors))
    gaps, errors = [], []
    for _ in range(60):
        trials, signs = random_case(10, 300, rng)
        short = worlds.effect_evidence(trials, signs, draws=4000)
        long = worlds.effect_evidence(trials, signs, draws=200_000, seed=1)
        gaps.append(short["log_evidence"] - long["log_evidence"])
        errors.append(np.hypot(short["error"], long["error"]))
    return [*table, scored("Sampling, 10 causes, 300 rows", "50 times the draws", gaps, errors)]


def smc_errors(rng: np.random.Generator) -> dict[str, object]:
    gaps, errors = [], []
    for size in (1, 2, 3):
        trials, signs = random_case(size, 200, rng)
        graph = worlds.star(signs)
        options = {"interventions": dict.fromkeys(trials.columns.drop("e"), True)}
        model = bt.compare_graphs(trials, {"G": graph}, **options).to_pymc("G")
        for seed in range(12):
            both = bt.compare_graphs(trials, {"G": graph, "SMC": model}, seed=seed, **options)
            gap, error = both.bayes_factor("SMC", "G")
            gaps.append(gap)
            errors.append(error)
    return scored("SMC, 1 to 3 causes, 200 rows", "the graph's own evidence", gaps, errors)


def screening_errors(rng: np.random.Generator) -> dict[str, object]:
    names, gaps, errors = [f"c{k}" for k in range(7)], [], []
    graphs = {
        chosen: [(c, "e") for c in itertools.compress(names, chosen)]
        for chosen in itertools.product([0, 1], repeat=len(names))
    }
    for rows in (30, 60, 120, 400):
        causes = worlds.correlated_causes(len(names), rows, rng)
        trials = worlds.draw_from(worlds.star([1]), rows, rng, **causes)
        edges = bt.compare_graphs(trials, graphs, draws=20_000, seed=9).edges
        found = bt.causal.find_causes(trials, "e").table
        gaps += list(found["probability"] - edges.groupby("source")["probability"].sum())
        errors += list(found["error"])
    return scored("`find_causes` probabilities, 7 candidates", "all 128 graphs", gaps, errors)


def planted(rng: np.random.Generator) -> pd.DataFrame:
    """Draw one of the 27 signed graphs on three ordered variables, then weights, then rows."""
    pairs = ["ab", "ac", "bc"]
    graphs = {}
    for signs in itertools.product([0, 1, -1], repeat=3):
        graphs[signs] = graph = nx.empty_graph("abc", nx.DiGraph)
        graph.add_edges_from((*p, {"sign": s}) for p, s in zip(pairs, signs, strict=True) if s)
    found = []
    for rows in [50, 500, 5000] * 500:
        truth = list(graphs)[rng.integers(len(graphs))]
        trials = worlds.draw_from(graphs[truth], rows, rng)
        # A constant parent is refused. Choosing cases by their data leaves calibration intact.
        if not trials[["a", "b"]].all().any():
            shares = bt.compare_graphs(trials, graphs, n_jobs=1).table["probability"]
            found.append((shares.max(), shares.idxmax() == truth))
    cases = pd.DataFrame(found, columns=["stated", "right"])
    groups = cases.groupby(pd.cut(cases["stated"], [0, 0.3, 0.5, 0.7, 0.9, 1]))
    return pd.DataFrame(
        {
            "Leader's probability": f"{span.left:g} to {span.right:g}",
            "Cases": len(group),
            "Mean stated": f"{group['stated'].mean():.3f}",
            "Share right": f"{group['right'].mean():.3f} ± {group['right'].sem():.3f}",
        }
        for span, group in groups
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bt.ConvergenceWarning)
    warnings.simplefilter("ignore", bt.DataWarning)
    human = worlds.human_correlations().map("{:.3f}".format).reset_index()
    publish(
        "causal-human",
        human.set_axis(["Framing", "Support", "Delta-P", "Power", "Chi-square"], axis=1),
    )
    publish("causal-planted", planted(np.random.default_rng(0)))
    rng = np.random.default_rng(1)
    publish(
        "causal-errors",
        pd.DataFrame([*evidence_errors(rng), screening_errors(rng), smc_errors(rng)]),
    )
