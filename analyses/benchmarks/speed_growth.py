"""Time and peak memory as simulated data with hubs grows to 10 million ratings (10 minutes)."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import bayestrust as bt
from analyses.benchmarks.report import publish
from bayestrust.cli.output import emit

SIZES = 100_000, 1_000_000, 10_000_000


def write(ratings: int, folder: Path) -> None:
    data = bt.datasets.simulate(users=ratings // 20, ratings=ratings, links=ratings // 2)
    data.ratings.to_parquet(folder / "ratings.parquet")
    data.trust.to_parquet(folder / "trust.parquet")


def measure(folder: Path) -> dict[str, str]:
    warm = bt.datasets.simulate(users=40)
    bt.fit(warm, progress=False).recommend(warm.users.labels)
    row, last = {}, time.perf_counter()

    def lap(step: str) -> None:
        nonlocal last
        row[f"{step}, s"], last = f"{time.perf_counter() - last:.3g}", time.perf_counter()

    data = bt.read(folder / "ratings.parquet", folder / "trust.parquet")
    lap("Read")
    fit = bt.fit(data, progress=False)
    lap("Fit")
    emit(fit.recommend_blocks(data.users.labels), None, folder / "lists.parquet")
    lap("Top 10 for all, to Parquet")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    sweeps = fit.options.sampling.sweeps
    return row | {
        "Peak GB": f"{peak:.2f}",
        "Sweeps": sweeps,
        "Converged": fit.diagnostics.converged,
    }


if __name__ == "__main__":
    rows = []
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, TemporaryDirectory() as folder:
        for size in SIZES:
            pool.submit(write, size, Path(folder)).result()
            rows.append({"Ratings": f"{size:,}", **pool.submit(measure, Path(folder)).result()})
            print(rows[-1], flush=True)
    publish("growth", pd.DataFrame(rows))
