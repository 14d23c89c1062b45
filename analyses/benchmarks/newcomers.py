"""Ratings of new users and of new items, beside shrunken biases.

python -m analyses.benchmarks.newcomers            # every set, and the table goes into the docs
python -m analyses.benchmarks.newcomers filmtrust  # some sets, printed only
"""

from functools import partial

import numpy as np
import pandas as pd

import bayestrust as bt
from analyses.benchmarks.peers import biases
from analyses.benchmarks.piecewise import measured, parser, show
from analyses.benchmarks.rating_sets import TITLES, load, training_set
from analyses.benchmarks.scoring import cell, fit_scores, rating_scores
from bayestrust.evaluate import Split

NAMES = "ml-100k", "filmtrust", "ciaodvd", "amazon"
# The column whose ids are held out, and how many ratings of each are given back.
CASES = {"users": ("user", 0), "given": ("user", 3), "items": ("item", 0)}
ROWS = {
    "New users: bayestrust": ("users", "fit"),
    "New users: biases": ("users", "biases"),
    "With 3 ratings: bayestrust, by a fit": ("given", "fit"),
    "With 3 ratings: bayestrust, by `update`": ("users", "update"),
    "With 3 ratings: biases": ("given", "biases"),
    "New items: bayestrust": ("items", "fit"),
    "New items: biases": ("items", "biases"),
}


def held_out(name: str, case: str) -> Split:
    (column, given), data = CASES[case], load(name).with_trust(None)
    ratings = data.ratings
    ids = np.sort(ratings[column].unique())
    new = ids[np.random.default_rng(0).permutation(len(ids)) % 5 == 0]
    shuffled = ratings[ratings[column].isin(new)].sample(frac=1, random_state=0)
    return Split(data, np.sort(shuffled.index[shuffled.groupby(column).cumcount() >= given]))


def measure(name: str, case: str) -> dict[str, dict[str, float]]:
    fold = held_out(name, case)
    fit = bt.fit(training_set(fold), progress=False)
    scores = {"fit": fit_scores(fit, fold)}
    if case == "users":  # the same fit, told the three ratings of each new user
        later = held_out(name, "given")
        given = fold.data.select(np.setdiff1d(fold.rows, later.rows)).ratings
        scores["update"] = fit_scores(fit.update(given), later)
    return scores


def baseline(name: str, case: str) -> dict[str, float]:
    fold = held_out(name, case)
    return rating_scores(fold, biases(fold.train, fold.test))


def result(name: str, case: str, again: bool = False) -> dict[str, dict[str, float]]:
    ours = measured(f"newcomers-{name}-{case}", partial(measure, name, case), again)
    return ours | {"biases": baseline(name, case)}


def main() -> None:
    arguments, columns = parser(__doc__, NAMES).parse_args(), {}
    for name in arguments.sets or NAMES:
        found = {case: result(name, case, arguments.again) for case in CASES}
        columns[TITLES[name]] = {row: cell(found[case][by]) for row, (case, by) in ROWS.items()}
    table = pd.DataFrame(columns).rename_axis("RMSE / log loss (coverage less stated mass)")
    show({"newcomers": table.reset_index()}, in_docs=not arguments.sets)


if __name__ == "__main__":
    main()
