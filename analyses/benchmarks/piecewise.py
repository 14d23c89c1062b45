"""Running a long benchmark a piece at a time: its command line, and the results that it keeps."""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from analyses.benchmarks.report import publish

RESULTS = Path(__file__).parent / ".results"


def parser(description: str, names: Sequence[str]) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def known(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(names)}")
        return name

    found.add_argument(
        "sets",
        nargs="*",
        type=known,
        help=f"of {', '.join(names)}: print these alone. With none, all go into the docs",
    )
    found.add_argument(
        "--again", action="store_true", help="measure bayestrust again, though a result is kept"
    )
    return found


def kept(key: str) -> Any:
    """The result that is kept under `key`, or None."""
    path = RESULTS / f"{key}.json"
    if not path.exists():
        return None
    # A kept result does not follow the code, so its age is always shown.
    print(f"{key}: kept from {datetime.fromtimestamp(path.stat().st_mtime, UTC):%F %R} UTC")
    return json.loads(path.read_text())


def measured(key: str, work: Callable[[], Any], again: bool = False) -> Any:
    """The result of `work`, which is run only if none is kept, or `again`."""
    if not again and (result := kept(key)) is not None:
        return result
    start = time.perf_counter()
    text = json.dumps(work())
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{key}.json").write_text(text)
    print(f"{key}: measured in {time.perf_counter() - start:.0f} s", flush=True)
    return json.loads(text)


def show(tables: dict[str, pd.DataFrame], in_docs: bool) -> None:
    for title, table in tables.items():
        if in_docs:
            publish(title, table)
        else:
            print(f"\n{table.to_string(index=False)}")
