"""Timing, and writing a benchmark's table into the docs."""

import re
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[2]


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def publish(name: str, table: pd.DataFrame) -> None:
    """Print `table`, and put it between `<!-- table:NAME -->` and `<!-- /table -->` in the docs."""
    rows = [list(table.columns), ["---"] * table.shape[1], *table.astype(object).to_numpy()]
    text = "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
    print(f"\n{name}\n{text}", flush=True)
    block = re.compile(rf"(<!-- table:{re.escape(name)} -->\n).*?(<!-- /table -->)", re.DOTALL)
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    holders = [page for page in pages if block.search(page.read_text(encoding="utf-8"))]
    if not holders:
        raise LookupError(f"no page has a place for the table {name!r}")
    for page in holders:
        old = page.read_text(encoding="utf-8")
        page.write_text(block.sub(lambda found: found[1] + text + found[2], old), encoding="utf-8")
