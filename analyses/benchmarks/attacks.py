"""Simulated attacks: how far they move FilmTrust's predictions, and whether intervals still cover.

Name one of the runs at the end of this file as an argument to make it alone.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd

import bayestrust as bt
from analyses.benchmarks.honest import NAMES
from analyses.benchmarks.rating_sets import load
from analyses.benchmarks.report import publish
from bayestrust.evaluate import WithPosterior, inject, simulate_attacks
from bayestrust.posterior.shilling.events import EventSuspects

BRIEF = {"draws": 24, "thin": 1}
VOUCHED = {"links": 20, "ring": 3}
FITS = {
    "default": WithPosterior(**BRIEF),
    "default, screen=False": WithPosterior(screen=False, **BRIEF),
    "user-cf+posterior": WithPosterior("user-cf", **BRIEF),
}
PLAIN = ["user-cf", "trust-weighted", "combinatorial"]
MIMICRY = {"Copied": "copy", "Blended": "blend"}
TARGETS, COMMUNITIES = 10, 8


def by_model(table: pd.DataFrame) -> pd.DataFrame:
    cells = [
        f"{round(row.shift, 2) + 0:+.2f}, {row.hit_before:.0%} → {row.hit_after:.0%}"
        for row in table.itertuples()
    ]
    wide = table.assign(cell=cells).pivot_table("cell", "model", "attack", "first", sort=False)
    return wide.rename_axis("Model").reset_index()


def classic() -> None:
    models = FITS | {name: name for name in PLAIN}
    table = simulate_attacks(bt.datasets.load("filmtrust"), models, users=100, **VOUCHED).table
    publish("attacks", by_model(table.query("users == 'others'")))
    publish("attacks-fooled", by_model(table.query("users == 'fooled'")))


def poor_items(data: bt.Dataset, least: int, count: int, seed: int) -> np.ndarray:
    record = data.ratings.groupby("item")["rating"].agg(["mean", "size"])
    poor = record.index[(record["size"] >= least) & (record["mean"] < data.rating.mean())]
    return np.random.default_rng(seed).choice(poor, count, replace=False)


def all_pairs(users: pd.Index, items: np.ndarray) -> pd.DataFrame:
    return pd.MultiIndex.from_product([users, items], names=["user", "item"]).to_frame(index=False)


def effect(found: pd.DataFrame, truth: np.ndarray) -> tuple[float, float, float]:
    """The mean error, the share of intervals that hold the truth, and their mean width."""
    holds = (found["lower"] <= truth) & (truth <= found["upper"])
    return (found["mean"] - truth).mean(), holds.mean(), (found["upper"] - found["lower"]).mean()


def mimics() -> None:
    data, rows = bt.datasets.load("filmtrust"), []
    clean, targets = bt.fit(data, **BRIEF), poor_items(data, 5, TARGETS, 1)
    cases = {
        ("Copied", "A ring and 20 fooled users"): (data, VOUCHED, True),
        ("Copied", "None"): (data, {}, True),
        ("Copied", "The data has no graph"): (data.with_trust(None), {}, True),
        ("Blended", "A ring and 20 fooled users"): (data, VOUCHED, True),
        ("Blended", "None"): (data, {}, True),
        ("Blended", "The data has no graph"): (data.with_trust(None), {}, True),
        ("Blended", "None, with `screen=False`"): (data, {}, False),
    }
    for names, (real, links, screen) in cases.items():
        found, mimic = [], MIMICRY[names[0]]
        for seed, target in enumerate(targets):
            attacked = inject(real, "average", target, mimic=mimic, seed=seed, **links)
            pairs = all_pairs(data.users.labels[:200], targets[[seed]])
            after = bt.fit(attacked, screen=screen, **BRIEF).predict(pairs)
            found.append(effect(after, clean.predict(pairs)["mean"].to_numpy()))
        shift, holds, width = np.transpose(found)
        shifts = (f"{value:+.2f}" for value in (shift.mean(), np.median(shift), shift.max()))
        rows.append([*names, *shifts, f"{holds.mean():.0%}", f"{width.mean():.2f}"])
    columns = ["Mean shift", "Median", "Worst", "Interval holds the clean mean", "Its width"]
    publish("attacks-mimic", pd.DataFrame(rows, columns=["Profiles", "The fakes' links", *columns]))


def coverage() -> None:
    cases = {"No attack": (0, None)}
    for kind, mimic in MIMICRY.items():
        cases |= {f"{fakes} {kind.lower()} profiles": (fakes, mimic) for fakes in (4, 12, 40)}
    fits = {
        "With the graph": (True, True),
        "Without": (False, True),
        "`screen=False`": (True, False),
    }
    found = defaultdict(list)
    for seed in range(COMMUNITIES):
        data = bt.datasets.simulate(seed=seed, users=300, ratings=6000, links=1800)
        targets = poor_items(data, 8, 4, seed)
        pairs = all_pairs(data.users.labels, targets)
        for name, (fakes, mimic) in cases.items():
            attacked = data.replaced(time=None)
            for number, target in enumerate(targets if fakes else []):
                options = {"profiles": fakes, "mimic": mimic, "seed": number}
                attacked = inject(attacked, "average", target, **options)
            for column, (has_graph, screen) in fits.items():
                fit = bt.fit(attacked if has_graph else attacked.with_trust(None), screen=screen)
                truth = data.truth.expected_rating(pairs)
                found[name, column].append(effect(fit.predict(pairs), truth))
    rows = [
        [name, *("{:+.2f}, {:.0%}, {:.2f}".format(*np.mean(found[name, c], axis=0)) for c in fits)]
        for name in cases
    ]
    publish("attacks-coverage", pd.DataFrame(rows, columns=["On each target", *fits]))


def events() -> None:
    rng, rows = np.random.default_rng(1), []
    for name, title in NAMES.items():
        real = load(name)
        users, picks = len(real.users), pd.DataFrame({"user": real.user, "item": real.item})
        counts, fakes = picks["item"].value_counts(), max(users // 50, 40)
        cells = [len(set_aside(picks))]
        for number in (1, 5):
            targets = rng.choice(counts.index[counts.between(5, 20)], number, replace=False)
            filler = rng.choice(counts.index, (fakes, max(len(picks) // users, 6)))
            item = np.c_[np.tile(targets, (fakes, 1)), filler]
            added = {"user": users + np.arange(fakes).repeat(item.shape[1]), "item": item.ravel()}
            found = set_aside(pd.concat([picks, pd.DataFrame(added)]))
            cells.append(f"{np.sum(found >= users) / fakes:.0%}, {np.sum(found < users)}")
        rows.append([title, fakes, *cells])
    columns = ["Data", "Fakes", "No attack", "One target", "Five targets"]
    publish("attacks-events", pd.DataFrame(rows, columns=columns))


def set_aside(picks: pd.DataFrame) -> pd.Index:
    data = bt.Dataset(picks, implicit=True)
    return data.users.labels[EventSuspects.of(data).set_aside_users]


if __name__ == "__main__":
    warnings.simplefilter("ignore", bt.ConvergenceWarning)
    runs = {"classic": classic, "mimics": mimics, "coverage": coverage, "events": events}
    for name in sys.argv[1:] or runs:
        runs[name]()
