"""Rival social graphs against no graph, as hypotheses about the same ratings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayestrust.core.checks import check_choice, check_count
from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.evaluate.metrics import clustered_error
from bayestrust.evaluate.networks import evidence as measures
from bayestrust.evaluate.networks.evidence import FOLDS, Evidence, Graph, Study
from bayestrust.evaluate.networks.rewiring import rewire
from bayestrust.evaluate.networks.shift import Intervals
from bayestrust.evaluate.splits import COLD, deal

NONE = "none"
_STRONG = 3.0  # a Bayes factor of 20
_ERRORS = 2.0
_LEAST_RATINGS = 20
_STRENGTHS = ["outgoing", "incoming", "generosity"]


@dataclass(frozen=True, eq=False, repr=False)
class NetworkComparison(Result, Saveable):
    """What `compare_networks` returns. In `table`, each graph stands against the row "none".

    `elpd_diff` is the gain in the total log score of held-out ratings, and `se` its standard error
    over users. `spread` is how much the log Bayes factor varies with the draw of the baseline, and
    `reach` the share of ratings that follow a linked person's. `strengths` says how much of linked
    people's excess carries over, and `by_user` has each user's part of each gain.
    """

    table: pd.DataFrame
    strengths: pd.DataFrame
    by_user: pd.DataFrame
    log_score: float  # of all held-out ratings, without a graph
    ratings: int
    tastes: int

    @property
    def verdict(self) -> str:
        """The answer, in one sentence."""
        graphs = self.table.drop(NONE).sort_values("elpd_diff", ascending=False)
        better, unclear = (
            graphs.index[graphs["verdict"] == word] for word in ("better", "unclear")
        )
        if len(better):
            gain = 100 * graphs["elpd_diff"][better[0]] / -self.log_score
            told = f"{better[0]!r} is better than no graph, by {gain:.2g}% of the log loss"
            if len(better) == 1:
                return f"{told}."
            lead, error = self.difference(better[0], better[1])
            how = "clearly" if lead > _ERRORS * error else "not clearly"
            return f"{told}, and {how} better than {better[1]!r}, which also helps."
        if len(unclear):
            return f"There are signs that {unclear[0]!r} helps, but too few to be sure."
        if len(graphs) == 1:
            return f"{graphs.index[0]!r} is not shown to be better than no graph."
        return "None of these graphs is shown to be better than no graph."

    def difference(self, name: str, other: str) -> tuple[float, float]:
        """One graph's held-out log score less another's, and its paired standard error."""
        for given in (name, other):
            check_choice(given, list(self.table.index), "the graph")
        lead = (self.by_user[name] - self.by_user[other]).to_numpy()
        return float(lead.sum()), clustered_error(lead, np.arange(len(lead)))

    def summary(self) -> Summary:
        knows = "user and item effects" + (f" and {counted(self.tastes, 'taste')}") * bool(
            self.tastes
        )
        return Summary(
            self.verdict,
            self.table.drop(columns=["spread", "cold_log_bayes_factor"]),
            (
                f"The baseline knows {knows}. elpd_diff is the gain in log score on "
                f"{self.ratings:,} held-out ratings; cold users have under {COLD} to learn from.",
                f"Better means a log Bayes factor above {_STRONG:g} and a gain above {_ERRORS:g} "
                "standard errors. Shared taste and influence cannot be told apart.",
            ),
        )


def compare_networks(
    data: Dataset,
    networks: Mapping[str, Any] | None = None,
    *,
    tastes: int = 0,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> NetworkComparison:
    """Ask whether each graph explains and predicts the ratings better than no graph.

    `networks` maps names to links (a table or a networkx graph); by default it holds the data's
    own links and a rewiring of them. Give a graph that is learned from the ratings as a function
    of a Dataset, such as `bt.trust.discover_trust`: it never sees the ratings it is judged on.
    With `tastes`, say 10, a graph gets credit only for what so many latent tastes miss.

    >>> import bayestrust as bt
    >>> compare_networks(bt.datasets.simulate(seed=0)).table["verdict"].to_dict()
    {'none': '', 'declared': 'better', 'rewired': 'no better'}
    """
    check_data(data)
    check_count(tastes, "tastes", 0)
    check_count(seed, "seed", 0)
    if len(data) < _LEAST_RATINGS:
        raise InputError(f"a comparison needs {_LEAST_RATINGS} ratings; the data has {len(data)}")
    study = Study.of(data, _graphs(data, networks, seed), tastes, seed)
    fold = deal(len(data), FOLDS, seed)
    folds = [np.flatnonzero(fold == number) for number in range(FOLDS)]
    evidence, *forecasts = map_tasks(
        _measure,
        [None, *folds],
        shared=(study,),
        n_jobs=n_jobs,
        progress="Comparing graphs" if progress else None,
        steps=len(study.graphs),
    )
    user, item = data.user[np.concatenate(folds)], data.item[np.concatenate(folds)]
    counts = np.bincount(data.user)
    cold = (
        np.concatenate(
            [
                (counts - np.bincount(data.user[r], minlength=len(counts)))[data.user[r]]
                for r in folds
            ]
        )
        < COLD
    )
    rows, strengths, by_user = {}, {}, {NONE: np.zeros(len(counts))}
    for name in study.graphs:
        held = Intervals(*map(np.concatenate, zip(*(f.pop(name) for f in forecasts), strict=True)))
        gain, strengths[name] = measures.gains(held, item, seed)
        rows[name], by_user[name] = _row(evidence[name], gain, user, cold), np.bincount(user, gain)
    nothing = dict.fromkeys(rows[name], 0.0) | {"verdict": ""}
    return NetworkComparison(
        pd.DataFrame.from_dict({NONE: nothing, **rows}, "index").rename_axis("graph"),
        pd.DataFrame.from_dict(strengths, "index", columns=_STRENGTHS).rename_axis("graph"),
        pd.DataFrame(by_user, data.users.labels[: len(counts)].rename("user"))[counts > 0],
        float(held.log_scores(np.zeros(len(_STRENGTHS))).sum()),
        len(data),
        tastes,
    )


def _measure(rows: np.ndarray | None, study: Study) -> Any:
    return measures.evidence(study) if rows is None else measures.held_out(rows, study)


def _row(
    evidence: Evidence, gain: np.ndarray, user: np.ndarray, cold: np.ndarray
) -> dict[str, Any]:
    # The Bayes factor is the mean, over the baseline's posterior, of the one given each draw.
    factor, cold_factor = (float(logsumexp(logs) - np.log(len(logs))) for logs in evidence[:2])
    total, error = gain.sum(), clustered_error(gain, user)
    signs = int(factor > _STRONG) + int(total > _ERRORS * error)
    return {
        "log_bayes_factor": factor,
        "spread": evidence.everyone.std(ddof=1),
        "elpd_diff": total,
        "se": error,
        "cold_log_bayes_factor": cold_factor,
        "cold_elpd_diff": gain[cold].sum(),
        "cold_se": clustered_error(gain[cold], user[cold]),
        "reach": evidence.reach,
        "verdict": ("no better", "unclear", "better")[signs],
    }


def _graphs(data: Dataset, networks: Mapping[str, Any] | None, seed: int) -> dict[str, Graph]:
    if networks is None:
        if not len(data.links):
            raise InputError("the data has no links; give the graphs, as {'friends': links}")
        networks = {"declared": data.links, "rewired": rewire(data, seed)}
    if not isinstance(networks, Mapping) or not networks:
        raise InputError("networks must map names to graphs, as {'friends': links}")
    graphs: dict[str, Graph] = {}
    for name, network in networks.items():
        if not isinstance(name, str) or name == NONE:
            raise InputError(f"a graph's name must be text other than {NONE!r}; got {name!r}")
        try:
            graphs[name] = network if callable(network) else _declared(network, data)
        except InputError as error:
            raise type(error)(f"graph {name!r}: {error}") from error
    return graphs


def _declared(network: Any, data: Dataset) -> Graph:
    if network is None:
        raise InputError(f"it is None; no graph is always compared, as the row {NONE!r}")
    links = data.with_trust(network).links
    links.refuse_learned("Give the function that learns it, such as bt.trust.discover_trust")
    return measures.among_users(links, data)
