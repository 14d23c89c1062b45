"""Accuracy and calibration of infer_trust and discover_trust, for the manual."""

import numpy as np
import pandas as pd
from scipy import stats

import bayestrust as bt
from analyses.benchmarks.report import publish
from bayestrust.data.similarity import pair_similarities
from tests.trust.inference.planted import SKEWED, judge, planted_pairs, shuffled

SEEDS = range(10, 15)
DENSE = {"users": 600, "items": 400, "ratings": 100_000, "links": 500, "taste": 0}
COLUMNS = {
    "pearson": "Correct by Pearson's test",
    "correct": "Correct",
    "calibration": "Calibration error",
    "coverage": "90% coverage",
    "rmse": "Weight RMSE",
}


def averaged(first, cases):
    """One row per case, from a function of the seed that returns scores."""
    rows = {name: pd.DataFrame(map(case, SEEDS)).mean() for name, case in cases.items()}
    table = pd.DataFrame(rows).T.map("{:.3f}".format).rename(columns=COLUMNS)
    return table.rename_axis(first).reset_index()


def scored(data, weight, **options):
    """Beside the scores, those of the usual practice: is the ratings' correlation significant?"""
    _, _, r, n = pair_similarities(data, data.links.source, data.links.target)
    t = r * np.sqrt((n - 2).clip(0) / (1 - r**2).clip(1e-9))
    called = np.sign(r) * (abs(t) > stats.t.ppf(0.975, (n - 2).clip(1)))
    scores = judge(bt.infer_trust(data, **options).links, weight)
    return {"pearson": np.mean(called == np.sign(weight)), **scores}


def planted():
    def pairs(**options):
        return lambda seed: scored(*planted_pairs(seed, **options))

    def community(tastes=0, **options):
        def case(seed):
            data = bt.datasets.simulate(seed, **options)
            return scored(data, data.truth.links["weight"].to_numpy(), tastes=tastes)

        return case

    cases = {
        "Pairs: 60 common items, mean strength 0.83": pairs(),
        "Pairs: strengths even from 0.3 to 1": pairs(strength=(1, 1)),
        "Pairs: 10 common items": pairs(common=10, links=3000),
        "Pairs: 65% of ratings at the top": pairs(levels=SKEWED),
        "Pairs: 65% at the top, no real link": pairs(levels=SKEWED, kinds=(0, 1, 0)),
        "Community: under 1 link each, no tastes": community(**DENSE),
        "Community: 6 links each, no tastes": community(taste=0),
        "Community: 30 links each, no tastes": community(taste=0, links=9000),
        "Community: `simulate()`, 6 links each and tastes": community(),
        "The same, inferred with `tastes=5`": community(tastes=5),
    }
    publish("links-planted", averaged("Data", cases))


def half_life():
    def fading(span):
        def case(seed):
            data = bt.datasets.simulate(seed, **DENSE, turning=0.4)
            truth, links = data.truth.links, bt.infer_trust(data, half_life=span).links
            groups = {"turned": truth["turned"], "steady": ~truth["turned"]}
            return {
                f"{COLUMNS[name]}, {group}": judge(links[rows], truth["weight"][rows])[name]
                for group, rows in groups.items()
                for name in ("correct", "rmse")
            }

        return case

    cases = {span or "none": fading(span) for span in (None, "730D", "365D", "180D")}
    publish("links-half-life", averaged("Half-life", cases))


def categories():
    def drama(infer):
        def case(seed):
            data = bt.datasets.simulate(seed, **DENSE, topical=0.5)
            truth = data.truth.links
            weight = np.where(truth["exception"] == "drama", -truth["weight"], truth["weight"])
            return judge(infer(data).links, weight)

        return case

    def alone(data):
        return data.select((data.categories == "drama").to_numpy()[data.item])

    cases = {
        "Categories ignored": drama(bt.infer_trust),
        "That category's ratings alone": drama(lambda data: bt.infer_trust(alone(data))),
        "Pooled, by `categories=`": drama(
            lambda data: bt.infer_trust(data, categories=data.categories).in_category("drama")
        ),
    }
    publish("links-topics", averaged("Trust in one category", cases))


def discovery():
    rows = []
    for method in ("support", "opinions"):
        runs = []
        for seed in range(10, 30):
            data, weight = planted_pairs(seed, links=200)
            found = bt.trust.discover_trust(data, method=method).links
            paired = abs(found["source"] - found["target"]) == 200
            true = np.where(paired, weight[found["source"] % 200], 0)
            covered = (found["lower"] <= true) & (true <= found["upper"])
            recall = np.count_nonzero(true) / (2 * np.count_nonzero(weight))
            runs.append([recall, np.mean(true == 0), covered.mean()])
        (recall, false, coverage), error = np.mean(runs, axis=0), stats.sem(runs)[1]
        rows.append([method, f"{recall:.2f}", f"{false:.3f} ± {error:.3f}", f"{coverage:.3f}"])
    names = ["Method", "Planted links found", "False share", "90% coverage"]
    publish("links-discovery", pd.DataFrame(rows, columns=names))


def real():
    declared, found = [], []
    for name in ("filmtrust", "ciaodvd", "epinions", "ml-100k"):
        data = bt.datasets.load(name)
        if len(data.links):
            links = bt.infer_trust(data).links
            shares = [
                links["common"] > 0,
                links["support"] > 3,
                links["p_trust"],
                links["p_distrust"],
            ]
            declared.append([name, f"{len(links):,}", *(f"{share.mean():.1%}" for share in shares)])
        versions = [data, *(shuffled(data, within, 0) for within in (None, "user", "item"))]
        for method in ("support", "opinions"):
            results = [bt.trust.discover_trust(each, method=method) for each in versions]
            counts = [results[0].compared, *(len(result.links) for result in results)]
            found.append([name, method, *(f"{count:,}" for count in counts)])
    names = ["Data", "Links", "With evidence", "Support over 3", "Trust", "Distrust"]
    publish("links-real", pd.DataFrame(declared, columns=names))
    names = [
        "Data",
        "Method",
        "Pairs compared",
        "Links",
        "Shuffled",
        "Within users",
        "Within items",
    ]
    publish("links-shuffled", pd.DataFrame(found, columns=names))


if __name__ == "__main__":
    for part in (planted, half_life, categories, discovery, real):
        part()
