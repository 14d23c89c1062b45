"""Joint posterior draws of pairs, and their export to ArviZ."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayestrust.core.errors import LimitError
from bayestrust.data import tables
from bayestrust.data.ids import IdIndex, spell
from bayestrust.data.search import find_entries
from bayestrust.ordinal.likelihood import Latent
from bayestrust.ordinal.online.resample import draw_from_prior, select_entities
from bayestrust.posterior.predictor import Outlook, Predictor

if TYPE_CHECKING:
    import xarray as xr

MAX_VALUES = 100_000_000


def joint_outlook(predictor: Predictor, pairs: pd.DataFrame) -> tuple[Latent, Outlook]:
    """The baseline and the outlook, with each unknown id drawn apart from the others."""
    ratings, codes = predictor.stages.ratings, predictor.data.encode(pairs)
    if len(pairs) * ratings.count > MAX_VALUES:
        raise LimitError(
            f"{len(pairs):,} pairs times {ratings.count} draws would take about "
            f"{len(pairs) * ratings.count * 50 / 1e9:,.0f} GB, and the limit is {MAX_VALUES:,} "
            "values; ask for the pairs in parts"
        )
    places = [IdIndex.empty(name).extend(pairs[name])[1] for name in ("user", "item")]
    members = [
        code[np.unique(place, return_index=True)[1]]
        for code, place in zip(codes, places, strict=True)
    ]
    ratings, nobody = select_entities(ratings, *members), np.empty(0, np.int32)
    rng = np.random.default_rng(predictor.calibration.seed)
    for side, code in enumerate(members):
        draw_from_prior(ratings, side, np.flatnonzero(code < 0), (nobody, nobody), rng)
    baseline = ratings.latent(*places)
    named = [
        np.where(code < 0, -1 - place, code) for code, place in zip(codes, places, strict=True)
    ]
    return baseline, predictor.outlook(*codes, baseline, named)


def datatree(predictor: Predictor, pairs: pd.DataFrame) -> xr.DataTree:
    import xarray as xr

    scale, chains = predictor.data.scale, predictor.stages.ratings.sampling.chains
    baseline, outlook = joint_outlook(predictor, pairs)
    ids = {name: ("pair", spell(pd.Index(pairs[name])).to_numpy()) for name in ("user", "item")}
    coords = {"pair": np.arange(len(pairs)), **ids}

    def group(name: str, values: np.ndarray) -> xr.Dataset:
        cube = values.T.reshape(chains, values.shape[1] // chains, len(pairs))
        sample = {"chain": np.arange(chains), "draw": np.arange(cube.shape[1])}
        return xr.Dataset({name: (("chain", "draw", "pair"), cube)}, {**sample, **coords})

    rng = np.random.default_rng(predictor.calibration.seed)
    groups = {
        "posterior": group("expected_rating", outlook.forecast(scale.levels)[1]),
        "posterior_predictive": group("rating", scale.levels[_drawn_levels(outlook, rng)]),
    }
    if "rating" in pairs.columns:
        rating = tables.numbers(pairs, "rating", "pairs")
        if not (held := scale.holds(rating)).all():
            tables.refuse(pairs, "rating", ~held, "pairs", f"is off the scale of {scale}")
        groups["observed_data"] = xr.Dataset({"rating": ("pair", rating)}, coords)
        data, level = predictor.data, scale.level_of(rating)
        user, item = data.encode(pairs)
        row = find_entries(data.by_user, user.clip(0), np.where(user < 0, -1, item))
        # Leave-one-out assumes that the draws are the posterior given these very ratings.
        if ((row >= 0) & (data.level[row] == level)).all():
            groups["log_likelihood"] = group("rating", baseline.log_likelihood(level).astype(float))
            groups["log_likelihood"].attrs["model"] = "the rating model, before trust and habits"
    return xr.DataTree.from_dict(groups)


def _drawn_levels(outlook: Outlook, rng: np.random.Generator) -> np.ndarray:
    """One level per pair and draw."""
    levels, unit = np.empty(outlook.latent.mean.shape, int), np.arange(outlook.habits.shape[1])
    for draw in range(levels.shape[1]):
        one = Latent(*(part[:, draw : draw + 1].copy() for part in outlook.latent))
        below = one.forecast(unit, outlook.habits)[0].cumsum(axis=1)[:, :-1]
        levels[:, draw] = (below < rng.random((len(levels), 1))).sum(axis=1)
    return levels
