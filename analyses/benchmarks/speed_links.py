"""Times of link inference, beside the same evidence written plainly in NumPy."""

from functools import partial

import numpy as np
import pandas as pd

import bayestrust as bt
from analyses.benchmarks.report import publish, seconds
from bayestrust.trust.inference.grid import GRID
from bayestrust.trust.inference.posterior import link_posterior

SAMPLED_LINKS = 5000


def plain_evidence(data, liking, links):
    rho, (start, item, entry, _) = GRID.rho, data.by_user
    for ends in zip(data.links.source[links], data.links.target[links], strict=True):
        first, second = (slice(start[user], start[user + 1]) for user in ends)
        _, left, right = np.intersect1d(item[first], item[second], True, return_indices=True)
        agreement = liking[entry[first][left]] * liking[entry[second][right]]
        (1 + rho * agreement[..., None]).prod(axis=0).mean(axis=0)


def measure(data):
    result = bt.infer_trust(data)
    sample = np.random.default_rng(0).permutation(len(data.links))[:SAMPLED_LINKS]
    busiest = data.trust["source"].mode()[0]
    work = {
        "`infer_trust`, baseline included": lambda: bt.infer_trust(data).links,
        "Every link's evidence, one core": partial(
            link_posterior, data, result.liking, prior=result.posterior.prior, n_jobs=1
        ),
        "The same link by link in NumPy, from a sample": partial(
            plain_evidence, data, result.liking, sample
        ),
        "`propagate` from the busiest source": partial(result.propagate, busiest),
        "`discover_trust`": partial(bt.trust.discover_trust, data),
    }
    times = pd.Series({name: seconds(each, repeats=2) for name, each in work.items()})
    times.iloc[2] *= len(data.links) / len(sample)
    return times.map("{:.3g} s".format)


if __name__ == "__main__":
    sets = {
        "FilmTrust": bt.datasets.load("filmtrust"),
        "Epinions": bt.datasets.load("epinions"),
        "Simulated, 200,000 ratings": bt.datasets.simulate(users=5_000),
        "Simulated, 2,000,000": bt.datasets.simulate(users=50_000),
    }
    table = pd.DataFrame({name: measure(data) for name, data in sets.items()})
    publish("links-speed", table.rename_axis("Work").reset_index())
