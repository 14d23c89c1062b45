"""Pitsilis and Marshall's experiment: how well does two-hop trust recover a pair's similarity?"""

import numpy as np
import pandas as pd

import bayestrust as bt
from analyses.benchmarks.report import publish
from bayestrust.trust.opinions.formulas import SHAPES

BANDS = [10, 20, 40, 80, np.inf]
METHODS = [*(("count", shape) for shape in SHAPES), ("error", "linear"), ("beta", "linear")]


def errors(data, sets=10, users=100, seed=0):
    """|s - s'| / 2 for each pair with both a direct and an indirect opinion, by each method."""
    rng, tables = np.random.default_rng(seed), []
    for number in range(sets):
        chosen = rng.choice(np.unique(data.user), users, replace=False)
        sample, recovered = data.select(np.isin(data.user, chosen)), {}
        for uncertainty, shape in METHODS:
            network = bt.trust.rating_opinions(sample, uncertainty=uncertainty, shape=shape)
            pairs = network.links
            recovered[f"{uncertainty}, {shape}"] = network.indirect(pairs)["similarity"]
        recovered["always 0"], recovered["the set's mean"] = 0.0, pairs["similarity"].mean()
        error = pd.DataFrame(recovered).sub(pairs["similarity"], axis=0).abs() / 2
        tables.append(error.assign(set=number, common=pairs["common"]).dropna())
    return pd.concat(tables, ignore_index=True)


def by_common_items(table):
    """The mean error of each method (columns) in each band of common items (rows)."""
    names = ["10 to 19", "20 to 39", "40 to 79", "80 or more"]
    bands = pd.cut(table["common"], BANDS, right=False, labels=names)
    return table.drop(columns=["set", "common"]).groupby(bands).mean()


if __name__ == "__main__":
    table = errors(bt.datasets.load("ml-100k"))
    print(f"{len(table) / 10:,.0f} ordered pairs a set")
    by_set = table.drop(columns="common").groupby("set").mean()
    gap = by_set.sub(by_set[by_set.mean().idxmin()], axis=0)
    overall = {
        "All pairs": by_set.mean().map("{:.4f}".format),
        "Above the best": gap.mean().map("{:.4f} ± ".format) + gap.sem().map("{:.4f}".format),
    }
    shown = pd.DataFrame(overall).join(by_common_items(table).T.map("{:.3f}".format))
    publish("similarity-trust", shown.rename_axis("Uncertainty, shape").reset_index())
