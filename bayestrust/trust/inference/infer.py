"""Which declared links are real, judged by the ratings at their two ends."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_count, check_prob
from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data import tables
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.trust.inference.categories import Topics, item_categories, pool_topics
from bayestrust.trust.inference.likelihood import Crowd, PairBlock, Sources, common_items, context
from bayestrust.trust.inference.liking import fit_baseline, likings
from bayestrust.trust.inference.mean_field import explain_away
from bayestrust.trust.inference.posterior import LinkPosterior, link_posterior
from bayestrust.trust.inference.prior import CLAIMS, kind_shares

if TYPE_CHECKING:
    import networkx as nx
    import pymc as pm
    import xarray as xr

    from bayestrust.trust.inference.indirect import IndirectTrust

MAX_VALUES = 1_000_000_000
_SHOWN_LINKS, _CHAINS = 100, 4
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True, eq=False, repr=False)
class InferredTrust(Result, Saveable):
    """The posterior of every link. It can stand wherever a trust graph is asked for."""

    data: Dataset
    posterior: LinkPosterior
    liking: np.ndarray
    prob: float
    freshness: np.ndarray | None = None
    crowd: Crowd | None = None
    topics: Topics | None = None
    category: int | None = None

    @cached_property
    def links(self) -> pd.DataFrame:
        """One row per link, in the data's order.

        `support` is the log Bayes factor of an edge of either sign against none. `mean`, `lower`
        and `upper` describe the weight, which is 0 where there is no edge. `common` counts the
        items that are evidence, and `declared` is the weight that was given.
        """
        posterior, links, labels = self._shown_posterior, self.data.links, self.data.users.labels
        lower, upper = posterior.interval(self.prob)
        return pd.DataFrame(
            {
                "source": labels.take(links.source),
                "target": labels.take(links.target),
                "support": posterior.support,
                "p_trust": posterior.p_trust,
                "p_distrust": posterior.p_distrust,
                "mean": posterior.mean,
                "lower": lower,
                "upper": upper,
                "common": posterior.common,
                **self._last_columns(),
            }
        )

    @property
    def prior(self) -> pd.DataFrame:
        """What was learned from all links: the prior of a link, by its declared weight."""
        posterior = self._shown_posterior
        claim, count = np.unique(posterior.claim, return_counts=True)
        distrust, trust, _ = kind_shares(posterior.prior.table[claim]).T
        return pd.DataFrame(
            {"links": count, "p_trust": trust, "p_distrust": distrust},
            index=pd.Index(CLAIMS[claim], name="declared"),
        ).assign(mean=posterior.prior.mean[claim])

    def in_category(self, category: Any) -> InferredTrust:
        """The same links, as they act on the items of one category."""
        if self.topics is None:
            raise InputError("no categories were given; call infer_trust with categories=")
        return replace(self, category=self.topics.names.code(category))

    def propagate(
        self,
        source: Any = None,
        target: Any = None,
        *,
        depth: int = 2,
        rule: str = "gao",
        sigma: float = 0.1,
        tau: float = 0.05,
        draws: int = 512,
        seed: int = 0,
        n_jobs: int = -1,
        progress: bool = True,
    ) -> IndirectTrust:
        """`bayestrust.trust.propagate`, run on joint draws of the links.

        `p_opinion` is the probability that the rule gives an opinion; a draw without one counts
        as the weight 0. `p_path` is the probability that at most `depth` links of trust, each of
        at least `sigma`, lead from the source to the target.
        """
        from bayestrust.trust.inference.indirect import propagate_draws
        from bayestrust.trust.propagation.driver import Settings

        check_count(draws, "draws")
        check_count(seed, "seed", 0)
        settings = Settings.checked(depth, rule, sigma, tau)
        return propagate_draws(
            self.data.links,
            self._shown_posterior,
            source,
            target,
            settings,
            draws=draws,
            prob=self.prob,
            seed=seed,
            n_jobs=n_jobs,
            progress=progress,
        )

    def to_networkx(self) -> nx.DiGraph:
        """The links with their columns. `weight` is what the result means as a trust graph."""
        import networkx as nx

        links = self.links.assign(weight=self.links.get("weight", self.links["mean"]))
        return nx.from_pandas_edgelist(links, edge_attr=True, create_using=nx.DiGraph)

    def to_datatree(
        self, pairs: pd.DataFrame | None = None, *, draws: int = 1000, seed: int = 0
    ) -> xr.DataTree:
        """Independent draws of `weight` for ArviZ, laid out as four chains.

        `pairs` names links by source and target; by default, the 100 with most common items.
        """
        import xarray as xr

        check_count(draws, "draws", _CHAINS)
        check_count(seed, "seed", 0)
        posterior, links, each = self._shown_posterior, self.data.links, draws // _CHAINS
        if pairs is None:
            rows = np.argsort(-posterior.common, kind="stable")[:_SHOWN_LINKS]
        else:
            rows = self._positions(pairs)
        _check_size(len(rows), "links", draws)
        # A link that is asked for twice gets the same draws.
        distinct, place = np.unique(rows, return_inverse=True)
        weight = posterior.draws(_CHAINS * each, seed, distinct)[place]
        coords = {"chain": np.arange(_CHAINS), "draw": np.arange(each), "link": rows}
        for end, code in {"source": links.source, "target": links.target}.items():
            coords[end] = ("link", np.array(links.users.labels[code[rows]].map(str), str))  # type: ignore[assignment]
        values = {"weight": (("chain", "draw", "link"), weight.T.reshape(_CHAINS, each, len(rows)))}
        return xr.DataTree.from_dict({"posterior": xr.Dataset(values, coords)})

    def to_pymc(self, source: Any, target: Any) -> pm.Model:
        """The model of one link, given the learned prior and the draws of the baseline.

        `kind` is 0 for distrust, 1 for no edge and 2 for trust; `weight` is the signed strength.
        """
        from bayestrust.trust.inference.pymc_model import link_model

        row = self._positions(pd.DataFrame({"source": [source], "target": [target]}))
        data, prior = self.data, self.posterior.prior
        block = PairBlock(row.astype(np.int32), data.links.source[row], data.links.target[row])
        sources = Sources.of(data, self.liking, prior.ordered, self.freshness, self.crowd)
        overlap = common_items(block, sources)
        return link_model(
            prior,
            self.posterior.claim[row[0]],
            (self.liking[overlap.source_row], self.liking[overlap.target_row]),
            context(overlap, sources),
            data.item[overlap.source_row],
            self.topics,
        )

    def summary(self) -> Summary:
        links, posterior = self.links, self._shown_posterior
        trust, distrust = links["p_trust"].sum(), links["p_distrust"].sum()
        where = ""
        if self.topics is not None and self.category is not None:
            where = f" in {self.topics.names.labels[self.category]}"
        notes = [f"lower and upper bound the weight with probability {self.prob:g}."]
        if silent := len(links) - len(posterior.evidence.link):
            notes.append(
                f"Still at the prior, with no item as evidence: {counted(silent, 'link')}."
            )
        if posterior.prior.ordered:
            notes.append(
                "Items that the source rated first do not count, nor does what her other links "
                "explain."
            )
        if self.topics is not None:
            notes.append(
                f"A link departs from its overall weight in {self.topics.exceptions:.0%} of the "
                "categories; in_category(name) gives each."
            )
        return Summary(
            f"{counted(len(links), 'link')}{where}: about {trust:,.0f} of trust, "
            f"{distrust:,.0f} of distrust and {len(links) - trust - distrust:,.0f} with no edge",
            links.sort_values("support", ascending=False, kind="stable"),
            tuple(notes),
        )

    @cached_property
    def _shown_posterior(self) -> LinkPosterior:
        if self.topics is None or self.category is None:
            return self.posterior
        return self.topics.within(self.posterior, self.category)

    def _last_columns(self) -> dict[str, np.ndarray]:
        return {"declared": self.data.links.weight}

    def _positions(self, pairs: pd.DataFrame) -> np.ndarray:
        from bayestrust.trust.propagation.driver import pair_keys
        from bayestrust.trust.propagation.propagate import encode_pairs

        links = self.data.links
        asked = pair_keys(*encode_pairs(links.users, pairs))
        rows = pd.Index(pair_keys(links.source, links.target)).get_indexer(asked)
        if (rows < 0).any():
            source = pairs["source"].tolist()[rows.argmin()]
            tables.refuse(pairs, "target", rows < 0, "pairs", f"has no link from {source!r}")
        return rows


def infer_trust(
    data: Dataset,
    seed: int = 0,
    *,
    half_life: Any = None,
    categories: Any = None,
    tastes: int = 0,
    prob: float = 0.9,
    draws: int = 16,
    n_jobs: int = -1,
    progress: bool = True,
) -> InferredTrust:
    """For each declared link, compare trust, distrust and no edge.

    Trust means that when the target likes an item more than a baseline of user and item effects
    expects, so does the source. The prior, given a link's declared sign and strength, is learned
    from all links. The evidence is averaged over `draws` draws of the baseline. Shared taste counts
    as trust, unless the baseline is given that many `tastes` to explain it.

    With `half_life` (such as "180D", or a number where times are numbers), an item's evidence
    halves with that age. With `categories` (each item's category, as a dict or a Series), a link
    may differ by category: see `InferredTrust.in_category`.

    >>> from bayestrust.data.community import simulate
    >>> links = infer_trust(simulate(seed=0)).links
    >>> links.columns.tolist()[:8]
    ['source', 'target', 'support', 'p_trust', 'p_distrust', 'mean', 'lower', 'upper']
    """
    check_inputs(data, seed, prob)
    check_count(draws, "draws")
    check_count(tastes, "tastes", 0)
    if not len(data.links):
        raise InputError(
            "the data has no links; pass trust= to Dataset, or find links from the ratings alone "
            "with bayestrust.trust.discover_trust"
        )
    _check_size(len(data), "ratings", draws)
    freshness = None if half_life is None else _freshness(data.time, half_life)
    coded = None if categories is None else item_categories(data, categories)
    liking = likings(fit_baseline(data, tastes, draws, seed, n_jobs, progress), data)
    posterior, topics = link_posterior(data, liking, freshness=freshness, n_jobs=n_jobs), None
    sources = Sources.of(data, liking, posterior.prior.ordered, freshness)
    if posterior.prior.ordered:
        posterior, sources = explain_away(data.links, sources, posterior, n_jobs)
    if coded is not None:
        posterior, topics = pool_topics(data, sources, posterior, coded, n_jobs)
    return InferredTrust(data, posterior, liking, prob, freshness, sources.crowd, topics)


def check_inputs(data: Dataset, seed: int, prob: float) -> None:
    check_data(data)
    check_count(seed, "seed", 0)
    check_prob(prob)


def _check_size(count: int, what: str, draws: int) -> None:
    if count * draws > MAX_VALUES:
        raise LimitError(
            f"{draws:,} draws of {count:,} {what} need {count * draws * 4e-9:,.0f} GB, and the "
            f"limit is {MAX_VALUES:,} values; lower draws"
        )


def _freshness(time: np.ndarray | None, half_life: Any) -> np.ndarray:
    """2 to the power of minus each rating's age in half-lives, counted from the latest rating."""
    if time is None:
        raise InputError("half_life needs a time column in the ratings")
    dated = time.dtype.kind == "M"
    kind = "a duration such as '180D', since times are dates"
    kind = kind if dated else "a positive number, in the unit of the time column"
    refusal = InputError(f"half_life must be {kind}; got {half_life!r}")
    # Pandas would read a bare number, also one in text, as nanoseconds.
    if dated == bool(_NUMBER.fullmatch(str(half_life).strip())):
        raise refusal
    try:
        span = pd.Timedelta(half_life).to_timedelta64() if dated else float(half_life)
    except (ValueError, OverflowError):
        raise refusal from None
    if not span > 0 * span:
        raise refusal
    return np.exp2((time - time.max()) / span).astype(np.float32)
