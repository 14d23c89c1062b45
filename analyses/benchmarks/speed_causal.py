"""The causal layer beside Monte Carlo in NumPy and beside PyMC's SMC, on one core."""

import logging
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm

import bayestrust as bt
from analyses.benchmarks.report import publish, seconds
from tests.causal import worlds


def monte_carlo_support(table: np.ndarray, rng: np.random.Generator) -> float:
    """The usual estimate: the mean likelihood over 10,000 draws from the prior."""
    (a, b), (c, d) = table
    w0, w1 = rng.random((2, 10_000))
    p = w0 + w1 - w0 * w1
    without = w0**c * (1 - w0) ** d
    return np.log(np.mean(p**a * (1 - p) ** b * without) / np.mean(w0**a * (1 - w0) ** b * without))


def first_call() -> float:
    """One support in a new process that has nothing compiled."""
    code = "import bayestrust as bt; bt.causal_support([[6, 2], [4, 4]])"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache}
        return seconds(lambda: subprocess.run([sys.executable, "-c", code], env=env, check=True), 1)


def row(work: str, ours: float, peer: str = "", theirs: float | None = None) -> dict[str, str]:
    def shown(time: float) -> str:
        scale, unit = next(
            u for u in [(1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")] if time * u[0] >= 1
        )
        return f"{time * scale:.3g} {unit}"

    ratio = "" if theirs is None else f"{theirs / ours:,.0f}x"
    return {
        "Work": work,
        "Time": shown(ours),
        "Peer": (theirs and f"{peer}: {shown(theirs)}") or "",
        "Ratio": ratio,
    }


def main() -> None:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    rng = np.random.default_rng(0)
    batch = rng.integers(50, size=(200_000, 2, 2))
    ours = seconds(lambda: bt.causal_support(batch, n_jobs=1)) / len(batch)
    theirs = seconds(lambda: [monte_carlo_support(table, rng) for table in batch[:300]]) / 300
    rows = [row("Support, per table of a batch, counts under 50", ours, "Monte Carlo", theirs)]
    single = seconds(lambda: bt.causal_support([[6, 2], [4, 4]]), 50)
    rows += [
        row("Support, one call", single),
        row("The very first call, with import and compilation", first_call()),
    ]
    huge = [[1e9, 1e9], [1e9, 1e9]]
    rows.append(row("Support, counts of 10^9", seconds(lambda: bt.causal_support(huge))))
    rows.append(
        row(
            "`estimate_cause`, counts of 10^9",
            seconds(lambda: bt.causal.estimate_cause(huge).table),
        )
    )

    for signs in ([1], [1, 1], [1, 1, -1]):
        graph, times = worlds.star(signs), []
        for _ in range(15):
            causes = worlds.correlated_causes(len(signs), 500, rng)
            trials = worlds.draw_from(graph, 500, rng, **causes)
            # With the causes set by intervention, SMC samples the effect's weights and no others.
            compare = partial(
                bt.compare_graphs,
                trials,
                {"G": graph},
                interventions=dict.fromkeys(causes, True),
                n_jobs=1,
            )
            times.append(seconds(compare, 4))
        smc = partial(
            pm.sample_smc,
            model=compare().to_pymc("G"),
            chains=4,
            cores=1,
            random_seed=0,
            progressbar=False,
            compute_convergence_checks=False,
        )
        work, theirs = f"`compare_graphs`, 500 rows, causes: {len(signs)}", seconds(smc, 3)
        rows.append(row(f"{work}; median of 15", np.median(times), "SMC, 4 chains", theirs))
    rows.append(row(f"{work}; slowest of 15", max(times), "SMC, 4 chains", theirs))

    publish("causal-speed", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
