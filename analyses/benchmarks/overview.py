"""The README's table: the future, newcomers and a random split, each beside its best baseline.

It gathers the results that `future`, `newcomers` and `headline` keep, and measures any that are
missing.
"""

import pandas as pd

from analyses.benchmarks import future, headline, newcomers
from analyses.benchmarks.piecewise import parser, show
from analyses.benchmarks.rating_sets import TITLES

FUTURE_LISTS = "The future: recall at 10"
FUTURE_RATINGS = "The future: RMSE"
NEWCOMERS = {
    "users": "New users: RMSE",
    "given": "Users with 3 ratings: RMSE",
    "items": "New items: RMSE",
}
RANDOM = "A random split: RMSE"


def beside(ours: float, others: dict[str, float], best=min) -> str:
    name = best(others, key=others.get)
    short = {future.POPULARITY: "popularity", future.BIASES: "biases"}.get(name, name.split(",")[0])
    return f"{ours:.3f} vs {others[name]:.3f} {short}"


def column(name: str, again: bool) -> dict[str, str]:
    cells = {}
    if name in future.NAMES:
        found = future.result(name, again)
        ours = found.pop(future.OURS)
        for row, metric, best in (FUTURE_LISTS, "recall", max), (FUTURE_RATINGS, "rmse", min):
            others = {peer: scores[metric] for peer, scores in found.items() if metric in scores}
            cells[row] = beside(ours[metric], others, best)
    for case, row in NEWCOMERS.items() if name in newcomers.NAMES else ():
        found = newcomers.result(name, case, again)
        cells[row] = beside(found["fit"]["rmse"], {"biases": found["biases"]["rmse"]})
    if name in headline.NAMES:
        found = headline.accuracy(name, headline.own_run(name, again))
        rmse = {model: float(text.split(" / ")[0]) for model, text in found.items()}
        cells[RANDOM] = beside(rmse.pop(headline.OURS), rmse)
    return cells


def main() -> None:
    arguments = parser(__doc__, list(TITLES)).parse_args()
    columns = {TITLES[name]: column(name, arguments.again) for name in arguments.sets or TITLES}
    table = pd.DataFrame(columns, [FUTURE_LISTS, FUTURE_RATINGS, *NEWCOMERS.values(), RANDOM])
    table = table.fillna("-").rename_axis("bayestrust vs the best baseline").reset_index()
    show({"headline": table}, in_docs=not arguments.sets)


if __name__ == "__main__":
    main()
