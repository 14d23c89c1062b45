"""The three questions, answered on one screen."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import bayestrust as bt
from bayestrust.cli import options as opt
from bayestrust.cli import output

if TYPE_CHECKING:
    import pandas as pd

    from bayestrust.data.simulation.generate import Community

_TRIALS, _BACKGROUND, _STRENGTH = 60, 0.2, 0.5
_ROWS = 4


def demo(seed: opt.Seed = 0, jobs: opt.Jobs = -1) -> None:
    """Answer the three questions on simulated data, beside the truth that was planted."""
    if sys.stderr.isatty():
        print("(The first run after installing compiles, which takes a minute.)", file=sys.stderr)
    _show_cause(seed)
    data = bt.datasets.simulate(seed, users=200, ratings=12_000)
    person = _show_trust(data, seed, jobs)
    _show_recommendations(data, person, seed, jobs)
    print("\nYour own: bayestrust recommend RATINGS --trust LINKS --user ID")


def _show_cause(seed: int) -> None:
    import numpy as np

    # Noisy-OR: the effect's rate with the cause, and without it.
    rates = [1 - (1 - _BACKGROUND) * (1 - _STRENGTH), _BACKGROUND]
    with_cause, without_cause = np.random.default_rng(seed).binomial(_TRIALS, rates).tolist()
    counts = [[with_cause, _TRIALS - with_cause], [without_cause, _TRIALS - without_cause]]
    found = bt.causal.estimate_cause(counts)
    mean, lower, upper = found.table.loc[("strength", "edge"), ["mean", "lower", "upper"]]
    print("1. Does this cause that? (All data are simulated, and intervals hold 90%.)")
    print(
        f"{with_cause} of {_TRIALS} watched a film after its trailer, "
        f"and {without_cause} without it."
    )
    print(found.summary().headline)
    print(f"Its strength is {_interval(mean, lower, upper)}; the truth is {_STRENGTH}.\n")


def _show_trust(data: Community, seed: int, jobs: int) -> str:
    """Show and return the person with the clearest signs of both trust and distrust."""
    import pandas as pd

    links = bt.infer_trust(data, seed, n_jobs=jobs).links.assign(truth=data.truth.links["weight"])
    evidence = links.groupby("source")[["p_trust", "p_distrust"]].max().sum(axis=1)
    count = links["source"].value_counts()
    person = str(evidence[count[count >= _ROWS].index].idxmax())
    own = links[links["source"] == person].sort_values("mean", ascending=False)
    # Evenly spaced rows, from the most trusted to the least.
    own = own.iloc[[(len(own) - 1) * k // (_ROWS - 1) for k in range(_ROWS)]]
    print(f"2. Whom should {person} trust? (Weights run from -1 to 1.)")
    table = {
        "person": own["target"],
        "films compared": own["common"],
        "trust": own["p_trust"].map("{:4.0%}".format),
        "distrust": own["p_distrust"].map("{:4.0%}".format),
        "weight": _intervals(own, "+"),
        "truth": own["truth"].map("{:+.2f}".format),
    }
    output.emit(pd.DataFrame(table))
    return person


def _show_recommendations(data: Community, person: str, seed: int, jobs: int) -> None:
    import numpy as np
    import pandas as pd

    top = bt.fit(data, seed=seed, n_jobs=jobs).recommend(person, _ROWS, n_jobs=jobs)
    print(f"\n3. What will {person} like, and how sure are we? (Ratings run from 1 to 5.)")
    table = {
        "film": top["item"],
        "expected rating": _intervals(top),
        "truth": [f"{value:.2f}" for value in np.asarray(data.truth.expected_rating(top))],
        "will give": [
            f"{row.rating_lower:g} to {row.rating_upper:g} ({row.rating_mass:.0%})"
            for row in top.itertuples()
        ],
    }
    output.emit(pd.DataFrame(table))


def _intervals(table: pd.DataFrame, sign: str = "") -> list[str]:
    return [_interval(row.mean, row.lower, row.upper, sign) for row in table.itertuples()]


def _interval(mean: float, lower: float, upper: float, sign: str = "") -> str:
    return f"{mean:{sign}.2f} ({lower:{sign}.2f} to {upper:{sign}.2f})"
