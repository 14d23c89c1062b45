"""The saved results that every version must open: how each is made, and what it is asked.

    python tests/saved/results.py tests/saved/format2

writes NAME.nc for each result that the folder lacks, and NAME.json for each file without answers.
It never overwrites, because a released format's files must stay as they are. A name starts with
its area, so that `pytest -k causal` selects by it. All data is simulated.
"""

import copy
import datetime as dt
import json
import math
import re
import sys
import warnings
from decimal import Decimal
from functools import cache, partial, singledispatch
from pathlib import Path
from uuid import UUID

import networkx as nx
import numpy as np
import pandas as pd

import bayestrust as bt

ROWS = 10  # of a longer table, this many are recorded, with the mean size of each numeric column
TABLE = [[14, 6], [5, 15]]
ODD_IDS = ["é/1", "007", 7, 2.5, ("a", 1), "<b>$x$\n", b"raw", UUID(int=1), Decimal("1.25")]


# How the results are made.


def community(users=10, items=12, ratings=60, links=14, **options):
    return bt.datasets.simulate(
        0, users=users, items=items, ratings=ratings, links=links, **options
    )


def dated(**options):
    world = community(**options)
    return bt.Dataset(world.ratings, world.trust)


def undated(**options):
    world = community(**options)
    return bt.Dataset(world.ratings.drop(columns="time"), world.trust)


def odd_ids():
    """Ids of many types, dated links, and rows that are merged or dropped."""
    world = community()
    people = dict(zip(world.users.labels, ODD_IDS, strict=False))
    days = {item: dt.date(2020, 1, 1 + n) for n, item in enumerate(world.items.labels)}

    def renamed(column):
        return pd.Series([people.get(id, id) for id in column], dtype=object)

    ratings = pd.concat([world.ratings, world.ratings[:2]], ignore_index=True)
    ratings = ratings.assign(user=renamed(ratings["user"]), item=ratings["item"].map(days))
    trust = pd.concat([world.trust, world.trust[:2]], ignore_index=True)
    trust.loc[len(trust) - 1, "target"] = trust["source"].iloc[-1]
    trust = trust.assign(source=renamed(trust["source"]), target=renamed(trust["target"]))
    return bt.Dataset(ratings, trust.assign(time=ratings["time"][: len(trust)]))


def with_unrated():
    ratings = community().ratings
    return bt.Dataset(ratings.assign(rating=ratings["rating"].replace(3, -1)), unrated=[-1, 99])


def continuous():
    """Whole numbers as ids and times, a continuous scale, and no links."""
    rng, cell = np.random.default_rng(0), np.arange(60)
    columns = {"user": cell % 10, "item": cell // 10, "rating": rng.uniform(-10, 10, 60)}
    return bt.Dataset(pd.DataFrame(columns | {"time": cell}), scale=(-10, 10))


def fitted(data, algorithm=None, **options):
    priors = bt.Priors(rank=2, features=2) if algorithm is None else None
    return bt.fit(data, algorithm, priors=priors, draws=8, thin=5, progress=False, **options)


def updated(algorithm=None):
    data = dated()
    fit = fitted(bt.Dataset(data.ratings[:-4], data.trust[:-2]), algorithm)
    fit = fit.update(data.ratings[-4:-2], data.trust[-2:])
    return fit.update(data.ratings[-2:].assign(user=["Ann", fit.users[0]], item="A new film"))


def clicked():
    """A fit to dated events, with links and a catalogue."""
    data = community(30, 20, 120, trends=0.5)
    events = pd.concat([data.ratings, data.ratings[::7]]).drop(columns="rating")
    catalogue = pd.DataFrame({"item": [*data.items.labels, "A new film"]})
    catalogue["shelf"] = ["top" if n % 3 else "bottom" for n in catalogue.index]
    return bt.fit(bt.Dataset(events, data.trust, implicit=True, item_features=catalogue))


def with_features():
    """Features of both sides, a column of context, and a formula on them."""
    world = community(30, 20, 120)
    people = pd.DataFrame({"user": world.users.labels, "age": range(20, 50)})
    films = pd.DataFrame({"item": world.items.labels, "tags": ["a|b", "b", "c", None] * 5})
    ratings = world.ratings.assign(weekend=[0, 1] * 60)
    data = bt.Dataset(ratings, user_features=people, item_features=films)
    return fitted(data, formula="weekend + age")


def listed():
    """A fit that has learned its ranker, on a community that drifts and has trends."""
    fit = fitted(community(30, 20, 120, drift=0.5, trends=0.5, newcomers=0.3))
    fit.recommend(fit.users[0])
    return fit


def screened():
    data = undated(users=60, items=60, ratings=700, links=300)
    worst = data.ratings.groupby("item")["rating"].mean().nsmallest(3).index
    fit = fitted(bt.evaluate.inject(data, "average", list(worst), profiles=25, filler=6))
    assert len(fit.set_aside)
    return fit


def discovered(data, method="support"):
    return bt.trust.discover_trust(
        data, method=method, fdr=0.5, min_common=5, neighbours=1, progress=False
    )


def like_minded():
    return undated(users=8, items=30, ratings=110, links=4, taste=5)


def inferred(data, **options):
    return bt.infer_trust(data, draws=4, progress=False, **options)


def topical():
    data = community(topical=0.3)
    return inferred(data, categories=data.categories)


def link_fit(weights, count=150, **columns):
    rng = np.random.default_rng(0)
    source, target = rng.integers(20, size=(2, count))
    weight = rng.choice(weights, count)
    trades = pd.DataFrame({"source": source, "target": target, "weight": weight, **columns})
    return bt.fit_links(trades, max_weight=10, draws=8, progress=False)


def trials():
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, 120)) < 0.5
    effect = rng.random(120) < (0.2 + 0.6 * a) * (1 - 0.5 * b)
    return pd.DataFrame({"a": a, "b": b, "c": c, "é": effect})


def comparison(**options):
    graphs = {
        "one": nx.DiGraph([("a", "é")]),
        "reversed": nx.DiGraph([("é", "a")]),
        ("two", 2): nx.DiGraph([("a", "é"), ("b", "é", {"sign": -1})]),
        3: nx.DiGraph([("a", "é"), ("b", "é", {"sign": -1}), ("c", "é")]),
    }
    return bt.compare_graphs(trials(), graphs, draws=2000, progress=False, **options)


def pymc_model(slope):
    import pymc as pm

    with pm.Model() as model:
        log_odds = pm.Normal("slope", 0, slope) * (trials()["a"].to_numpy(float) - 0.5)
        pm.Bernoulli("é", logit_p=log_odds, observed=trials()["é"])
    return model


def one_cause(**options):
    graphs = {"edge": nx.DiGraph([("a", "é")]), "none": nx.empty_graph(["a"], nx.DiGraph)}
    return bt.compare_graphs(trials(), graphs, progress=False, **options)


def measurements():
    """Each client's response time from each provider on each day."""
    levels = [pd.date_range("2024-03-01", periods=6), ["shop", "é/1", 7], ["north", "south", 3]]
    log = pd.MultiIndex.from_product(levels, names=["time", "client", "provider"])
    seconds = np.random.default_rng(0).lognormal(np.tile([-1, 1, 0], 18))
    return log.to_frame(index=False).assign(value=seconds)


def ledger():
    result = bt.reputation.Ledger(
        measurements(), thresholds=(5, 1, 0.3), acquaintances=[("shop", 7)]
    )
    result.record("app", "north", 0.25)
    result.add_providers(["east"])
    return result


def cross_validation(**options):
    models = {
        "posterior": bt.evaluate.WithPosterior(draws=8, thin=2),
        "baseline": "baseline",
        "tuned": bt.evaluate.Grid("trust-weighted", depth=[1, 2]),
    }
    return bt.cross_validate(dated(), models, folds=2, n=3, progress=False, **options)


@cache
def recipes():
    causal, recommend = bt.causal, bt.recommend
    algorithms = {
        "user-cf": recommend.UserCF(neighbours=None, similarity="msd"),
        "distrust-filtered": recommend.DistrustFiltered(eta=0.1, weighted=True),
        "trust-weighted": recommend.TrustWeighted(depth=3, sigma=0.1),
        "random-propagation": recommend.RandomPropagation(gamma=0.2),
        "random-walk": bt.posterior.RandomWalk(seed=3),
        "combinatorial": recommend.Combinatorial(neighbours=5),
        "composite": recommend.Composite(min_common=2),
    }
    return {
        "data-community": lambda: community(turning=0.2, topical=0.2),
        "data-undated": undated,
        "data-unrated": with_unrated,
        "data-odd-ids": odd_ids,
        "data-continuous": continuous,
        "data-learned-links": lambda: dated().with_trust(inferred(dated())),
        "fit-community": lambda: fitted(community()),
        "fit-odd-ids": lambda: fitted(odd_ids(), screen=False, seed=1),
        "fit-continuous": lambda: fitted(continuous()),
        "fit-listed": listed,
        "fit-features": with_features,
        "implicit-fit": clicked,
        "fit-screened": screened,
        "fit-updated": updated,
        "fit-learned-links": lambda: fitted(like_minded(), learn_trust=discovered),
        **{
            f"fit-{name}": partial(
                fitted, undated(users=8, items=8, ratings=30, links=20), algorithm
            )
            for name, algorithm in algorithms.items()
        },
        "trust-inferred-undated": lambda: inferred(undated(), tastes=2, prob=0.8),
        "trust-inferred-half-life": lambda: inferred(odd_ids(), half_life="365D"),
        "trust-inferred-categories": topical,
        "trust-inferred-one-category": lambda: topical().in_category("drama"),
        "trust-discovered-support": lambda: discovered(like_minded()),
        "trust-discovered-opinions": lambda: discovered(like_minded(), "opinions"),
        "trust-indirect": lambda: inferred(dated()).propagate(depth=3, draws=32, progress=False),
        "trust-opinions": lambda: bt.trust.rating_opinions(dated(), min_common=4, progress=False),
        "trust-signed-weights": lambda: link_fit([-10, -2, 1, 3, 10]),
        "trust-signed-signs": lambda: link_fit([-10, 10, 10]),
        "trust-signed-dated": lambda: link_fit([-10, 10, 10], 400, time=np.arange(400)),
        "causal-estimate-sparse": lambda: causal.estimate_cause(TABLE, prior=causal.SparseStrong()),
        "causal-estimate-beta": lambda: causal.estimate_cause(
            TABLE[::-1], "preventive", prior=causal.Beta(2, 3, (1, 2)), edge_prior=0.3, prob=0.8
        ),
        "causal-comparison": comparison,
        "causal-comparison-interventions": lambda: comparison(
            interventions={"a": np.arange(120) < 60},
            prior=causal.Beta(2, 2),
            graph_prior={"one": 2, "reversed": 1, ("two", 2): 1, 3: 0.5},
        ),
        "causal-comparison-sparse": lambda: one_cause(prior=causal.SparseStrong(4, 10)),
        "causal-comparison-mixed": lambda: bt.compare_graphs(
            trials(),
            {"noisy-OR": nx.DiGraph([("a", "é")]), "logistic": pymc_model(2.5)},
            particles=500,
            chains=2,
            progress=False,
        ),
        "causal-comparison-models": lambda: causal.compare_models(
            {"wide": pymc_model(2.5), "narrow": pymc_model(0.2)}, particles=500, chains=2
        ),
        "causal-comparison-gaps": lambda: bt.compare_graphs(
            trials().assign(a=trials()["a"].where(np.arange(120) % 9 > 0), c=np.sin(range(120))),
            {"none": [("c", "b")], "edge": [("a", "é"), ("c", "b")]},
            table_prior=causal.Dirichlet(3, 0.5),
            particles=500,
            progress=False,
        ),
        "causal-learned": lambda: bt.learn_graph(trials(), draws=400, progress=False),
        "causal-search": lambda: causal.find_causes(trials(), "é", draws=1000, progress=False),
        "causal-sensitivity-estimate": lambda: causal.prior_sensitivity(TABLE),
        "causal-sensitivity-comparison": lambda: causal.prior_sensitivity(
            comparison(), [causal.Beta(1, 4)]
        ),
        "reputation-ledger": ledger,
        "reputation-ledger-undated": lambda: bt.reputation.Ledger(
            pd.DataFrame({"provider": list("xyxyx"), "level": ["H", "VL", "M", "L", "H"]})
        ),
        "reputation-ledger-upgraded": lambda: bt.load(
            Path(__file__).parent / "format1" / "reputation-ledger.nc"
        ),
        "reputation-ledger-empty": lambda: bt.reputation.Ledger(),
        "reputation-simulation": lambda: bt.reputation.simulate(
            "liars", policy=["bayes", "model2-own"], clients=6, rounds=5, repeats=2, progress=False
        ),
        "reputation-replay": lambda: bt.reputation.replay(
            measurements(), thresholds=(5, 1, 0.3), repeats=2, progress=False
        ),
        "evaluate-cross-validation": cross_validation,
        "evaluate-cross-validation-time": lambda: cross_validation(by="time", max_folds=1),
        "evaluate-attacks": lambda: bt.evaluate.simulate_attacks(
            dated(), ["user-cf"], attacks="average", links=(0, 3), profiles=3, n=3, progress=False
        ),
        "evaluate-networks": lambda: bt.compare_networks(dated(), progress=False),
    }


# What they are asked.


def attributes(result, names):
    return {name: getattr(result, name) for name in names.split()}


def grid(first, second, names=("user", "item")):
    """Pairs of known ids, and of strangers."""
    rows = [(a, b) for a in [*first[:2], "stranger"] for b in [*second[-2:], "unknown"]]
    return pd.DataFrame(rows, columns=list(names), dtype=object)


def draws(tree):
    """The shape, mean and spread of each numeric variable of each group."""
    return {
        f"{group}/{name}": [values.shape, float(values.mean()), float(values.std())]
        for group, node in tree.children.items()
        for name, values in node.data_vars.items()
        if values.dtype.kind in "fiu"
    }


def density(model):
    """Each variable's log density at the initial point."""
    variables = model.basic_RVs
    terms = model.compile_fn(
        [term.sum() for term in model.logp(variables, sum=False)],
        inputs=model.value_vars,
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )
    return dict(zip([v.name for v in variables], terms(model.initial_point()), strict=True))


@singledispatch
def questions(result):
    raise TypeError(f"no questions for a {type(result).__name__}")


@questions.register
def _(data: bt.Dataset):
    found = attributes(data, "ratings trust") | {
        "users": data.users.labels,
        "items": data.items.labels,
        "scale": attributes(data.scale, "levels low high continuous"),
        "extend": data.extend(data.ratings[:1].assign(user="new")).ratings[-2:],
    }
    if data.unrated is not None:
        found |= attributes(data, "unrated unrated_codes")
    if hasattr(data, "truth"):
        found["categories"] = data.categories
        found["truth.links"] = data.truth.links
        found["truth.expected_rating"] = data.truth.expected_rating(data.ratings)
        found["truth.probabilities"] = data.truth.probabilities(data.ratings[:3])
    return found


@questions.register
def _(fit: bt.Fit):
    ratings, user, (item, other) = fit.data.ratings, fit.users[0], fit.items[:2]
    pairs, people = grid(fit.users, fit.items), [user, fit.users[-1], "stranger"]
    everything = pd.merge(fit.users.to_frame(name="user"), fit.items.to_frame(name="item"), "cross")
    why = fit.explain(user, item)
    # An update samples, so only the form of its answers is recorded.
    later = fit.update(ratings[:1].assign(user="new"))
    after = later.predict(pairs.assign(user="new"))
    return attributes(fit, "users items set_aside") | {
        "data": {"ratings": ratings, "trust": fit.data.trust},
        "algorithm": repr(fit.algorithm),
        "diagnostics": attributes(fit.diagnostics, "rhat ess converged"),
        "predict": fit.predict(pairs),
        "predict all": fit.predict(everything, prob=0.8),
        "predict_proba": fit.predict_proba(pairs[:3]),
        "prob_at_least": fit.prob_at_least(pairs, 4),
        "prob_prefers": fit.prob_prefers(user, item, other),
        "recommend": fit.recommend(people, 3),
        "recommend by mean": fit.recommend(people, 2, by="mean"),
        "explain": attributes(why, "mean lower upper basis parts"),
        "to_datatree": draws(fit.to_datatree()),
        "update": {
            "sizes": [len(later.users), len(later.items), len(later.data)],
            "columns": dict.fromkeys(after, True),
            "ordered": after.eval("lower <= mean <= upper").all(),
            "listed": len(later.recommend("new", 3)),
        },
    }


@questions.register
def _(fit: bt.posterior.ImplicitFit):
    people = [fit.users[0], fit.users[-1], "stranger"]
    return attributes(fit, "users items") | {
        "recommend": fit.recommend(people, 3),
        "predict": fit.predict(grid(fit.users, fit.items), picks=2),
        "similar_items": fit.similar_items(fit.items[0], 3),
    }


@questions.register
def _(result: bt.trust.InferredTrust):
    source, target = result.links.sort_values("common", kind="stable").iloc[-1][:2]
    # The other terms come from chains that run anew, whose paths differ between installations.
    terms = density(result.to_pymc(source, target))
    terms = {name: term for name, term in terms.items() if name not in ("state", "ratings")}
    found = attributes(result, "links prior") | {
        "propagate": result.propagate([source], draws=32, progress=False).table,
        "to_networkx": result.to_networkx().size("weight"),
        "to_datatree": draws(result.to_datatree(draws=40)),
        "to_pymc": terms,
    }
    try:
        return found | {"in_category": result.in_category("comedy").links}
    except bt.InputError:
        return found | {"in_category": None}


@questions.register
def _(result: bt.trust.IndirectTrust):
    return attributes(result, "table links prob depth")


@questions.register
def _(result: bt.trust.RatingOpinions):
    return {"links": result.links, "indirect": result.indirect(result.links)}


@questions.register
def _(fit: bt.trust.LinkFit):
    people = fit.graph.users.labels
    pairs = grid(people, people, ("source", "target"))
    return {
        "people": people,
        "predict": fit.predict(pairs),
        "predict_proba": fit.predict_proba(pairs),
        "reputation": fit.reputation(progress=False),
        "to_pymc": density(fit.to_pymc("sign")),
    }


@questions.register
def _(result: bt.causal.CauseEstimate):
    return attributes(result, "table measures support probability error kind") | {
        "prior": repr(result.prior),
        "to_datatree": draws(result.to_datatree(draws=40)),
        "prior_sensitivity": bt.causal.prior_sensitivity(result, [bt.causal.Beta(1, 4)]).table,
    }


@questions.register
def _(result: bt.causal.Comparison):
    found = attributes(result, "table ranking edges families unresolved equivalent") | {
        "graphs": {name: list(graph.edges(data="sign")) for name, graph in result.graphs.items()},
        "bayes_factor": tuple(result.bayes_factor(*result.ranking[:2])),
    }
    if result.graphs:
        found["with_prior"] = result.with_prior(bt.causal.Beta(1, 4)).table
        found["to_pymc"] = density(result.to_pymc(next(iter(result.graphs))))
    return found


@questions.register
def _(result: bt.causal.LearnedGraph):
    return attributes(result, "edges ancestors method converged") | {
        "leading": [list(graph.edges) for graph in result.leading(2).values()],
        "query": result.query("é", do={"a": 1}, draws=100),
    }


@questions.register
def _(result: bt.causal.CauseSearch):
    return attributes(result, "effect table sets")


@questions.register
def _(result: bt.causal.Sensitivity):
    return attributes(result, "leader table survives")


@questions.register
def _(ledger: bt.reputation.Ledger):
    found = {"outcomes": ledger.outcomes, "thresholds": ledger.thresholds}
    if ledger.outcomes:
        client, provider = ledger.clients.labels[0], ledger.providers.labels[0]
        found |= {
            "rank": ledger.rank(client).table,
            "rank by model2": ledger.rank(client, policy="model2").table,
            "rank for a newcomer": ledger.rank("stranger").table,
            "choose": ledger.choose(client),
            "advisers": ledger.advisers(client),
            "transitions": ledger.transitions(client, provider),
        }
    later = copy.deepcopy(ledger)
    for client, provider in [("shop", "north"), ("new", "west"), ("shop", "west")]:
        later.record(client, provider, 0.5 if ledger.thresholds else "M")
    return found | {"record": later.rank("shop").table}


@questions.register
def _(result: bt.reputation.Simulation):
    return attributes(result, "table success_rate log") | {"curves": result.curves()}


@questions.register
def _(result: bt.evaluate.CrossValidation):
    return attributes(result, "table calibration tuning predictions") | {"wide": result.wide()}


@questions.register
def _(result: bt.evaluate.AttackReport):
    return attributes(result, "table targets profiles")


@questions.register
def _(result: bt.evaluate.NetworkComparison):
    found = attributes(result, "table strengths by_user")
    return found | {"difference": tuple(result.difference(*result.by_user.columns[-2:]))}


def answers(result):
    """The result's answers as JSON values."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bt.DataWarning)
        warnings.simplefilter("ignore", bt.ConvergenceWarning)
        found = questions(result)
    summary = result.summary()
    # A display may be reworded, but its figures come from the file.
    figures = re.findall(r"\d+(?:\.\d+)?", " ".join([summary.headline, *summary.notes]))
    shown = {"summary": summary.table, "figures": figures, "html": bool(result._repr_html_())}
    return plain({"type": type(result).__name__} | found | shown)


def plain(value):
    """Tables become columns, and what JSON lacks becomes text that shows its type."""
    if isinstance(value, pd.DataFrame):
        labelled = not isinstance(value.index, pd.RangeIndex)
        return plain(({"(index)": value.index} if labelled else {}) | dict(value.items()))
    if isinstance(value, np.ndarray) and value.ndim != 1:
        return plain(value.ravel())
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        values = value.tolist()
        if len(values) <= ROWS:
            return plain(values)
        rows = np.linspace(0, len(values) - 1, ROWS).astype(int)
        found = {"length": len(values), "some": [values[row] for row in rows]}
        if value.dtype.kind in "fiub":
            found["size"] = pd.Series(values, dtype=float).abs().mean()
        return plain(found)
    if isinstance(value, dict):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else str(value)
    if value is None or isinstance(value, int | str):
        return value
    return f"{type(value).__name__}:{value}"


def write(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in recipes().items():
        if not (path := folder / f"{name}.nc").exists():
            make().save(path)
    for path in sorted(folder.glob("*.nc")):
        if not (target := path.with_suffix(".json")).exists():
            lines = [
                f"{json.dumps(question)}:{json.dumps(answer, separators=(',', ':'))}"
                for question, answer in answers(bt.load(path)).items()
            ]
            target.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bt.ConvergenceWarning)  # The chains are short on purpose.
    write(Path(sys.argv[1]))
