"""Who and what moved one prediction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.display import Result, Summary, counted
from bayestrust.data.search import find_entries
from bayestrust.ordinal.draws import RatingDraws
from bayestrust.ordinal.likelihood import Latent
from bayestrust.posterior.predictor import Predictor
from bayestrust.posterior.signals.protocol import Voice

_TRUST_DRAWS = 1000
_SMALL_MOVE = 0.01
_IDS = "who", "item", "path"
_NUMBERS = "rating", "trust", "trust_lower", "trust_upper"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """One prediction, taken apart.

    In `parts`, the column `latent` adds up to the mean latent score, and `contribution`, which is
    in rating units, adds up to `mean`. `trust` is the product of the weights along `path`.
    """

    user: Any
    item: Any
    mean: float
    lower: float
    upper: float
    prob: float
    basis: str
    parts: pd.DataFrame
    rated: float | None  # her own rating of the item, if the fit has seen one

    def largest(self, n: int) -> pd.DataFrame:
        """At most `n` rows that still add up: the smallest parts are merged into the last."""
        if len(self.parts) <= n:
            return self.parts
        size = self.parts["contribution"].abs().where(self.parts.index > 0, np.inf)
        kept = self.parts.index.isin(size.nlargest(n - 1).index)
        rest = self.parts.loc[~kept, ["latent", "contribution"]]
        merged = {"part": counted(len(rest), "smaller part"), "mirrored": False, **rest.sum()}
        return pd.concat([self.parts[kept], pd.DataFrame([merged])], ignore_index=True)

    def summary(self) -> Summary:
        shown = pd.DataFrame([self._in_words(part) for part in self.largest(12).itertuples()])
        seen = f"The fit has seen this user's own rating of the item: {self.rated or 0:g}."
        return Summary(
            f"{self.user} is expected to give {self.item} {self.mean:.2f} "
            f"({100 * self.prob:g}% interval {self.lower:.2f} to {self.upper:.2f}; "
            f"basis: {self.basis})",
            shown.loc[:, (shown != "").any()],
            () if self.rated is None else (seen,),
        )

    def _in_words(self, part: Any) -> dict[str, Any]:
        path = part.path if isinstance(part.path, tuple) else ()
        rating = "" if np.isnan(part.rating) else f"{part.rating:g}"
        trust = f"{part.trust:.2f} ({part.trust_lower:.2f} to {part.trust_upper:.2f})"
        return {
            "part": part.part,
            "who": " > ".join(map(str, path[1:] or path)),
            "rated": rating
            + (f" for {part.item}" if part.part == "similar item" else "")
            + (", mirrored" if part.mirrored else ""),
            "trust": "" if np.isnan(part.trust) else trust,
            "contribution": part.contribution,
        }


def explain(predictor: Predictor, predicted: pd.DataFrame, prob: float) -> Explanation:
    """`predicted` is one row of `Fit.predict`."""
    data, stages, row = predictor.data, predictor.stages, predicted.astype(object).iloc[0]
    user, item = data.encode(predicted)
    baseline = stages.ratings.latent(user, item)
    own = _own_parts(stages.ratings, user[0], item[0], baseline)
    weights = predictor.calibration.weights(stages.adviser.signals(user, item, baseline))
    voices = stages.adviser.voices(int(user[0]), int(item[0]), baseline)
    moves = np.array([np.mean(weights[voice.signal][0] * voice.offset) for voice in voices], float)
    order = np.argsort(-np.abs(moves), kind="stable")
    latent = np.r_[list(own.values()), 0, moves[order]]

    scores = predictor.outlook(user, item, baseline).latent
    start, rate = _exchange(scores, float(latent[1:].sum()), data.scale.levels)
    contribution = np.r_[start, rate * latent[1:]]
    # Habits act on the levels' odds, after the latent score.
    contribution[len(own)] = row["mean"] - contribution.sum()

    rows = [{"part": name} for name in (*own, "habit")]
    rows += _described([voices[k] for k in order], predictor, prob)
    columns = {"part": "str", **dict.fromkeys(_IDS, object), **dict.fromkeys(_NUMBERS, float)}
    parts = pd.DataFrame(
        {name: pd.Series([r.get(name) for r in rows], dtype=kind) for name, kind in columns.items()}
    )
    mirrored = [r.get("mirrored", False) for r in rows]
    entry = find_entries(data.by_user, user, item)[0] if min(user[0], item[0]) >= 0 else -1
    return Explanation(
        **row[["user", "item", "mean", "lower", "upper", "basis"]],
        prob=prob,
        parts=parts.assign(mirrored=mirrored, latent=latent, contribution=contribution),
        rated=float(data.rating[entry]) if entry >= 0 else None,
    )


def _own_parts(ratings: RatingDraws, user: int, item: int, baseline: Latent) -> dict[str, float]:
    """Effects are measured from a stranger's, so the baseline is what anyone gives anything."""
    of_user = ratings.users.bias[[user, -1]].mean(axis=1, dtype=float)
    of_item = ratings.items.bias[[item, -1]].mean(axis=1, dtype=float)
    parts = {
        "baseline": of_user[1] + of_item[1],
        "user": of_user[0] - of_user[1],
        "item": of_item[0] - of_item[1],
    }
    if ratings.priors.rank:
        parts["taste"] = baseline.mean.mean(dtype=float) - of_user[0] - of_item[0]
    return parts


def _exchange(scores: Latent, moved: float, levels: np.ndarray) -> tuple[float, float]:
    """The expected rating before the parts moved the score, and rating units per latent unit.

    Every part gets the same rate, the secant over their joint move, so their order plays no role.
    """

    def expected(shift: float) -> float:
        shifted = scores._replace(mean=scores.mean + np.float32(shift))
        return float(shifted.forecast(levels)[1].mean())

    span = max(abs(moved), _SMALL_MOVE)
    rate = (expected((span - moved) / 2) - expected((-span - moved) / 2)) / span
    return expected(0) - rate * moved, rate


def _described(voices: list[Voice], predictor: Predictor, prob: float) -> list[dict[str, Any]]:
    users, items = predictor.data.users.labels, predictor.data.items.labels
    links = predictor.stages.adviser.links
    used = np.unique(np.array([link for voice in voices for link in voice.links], int))
    draws, means = links.draws(_TRUST_DRAWS, predictor.calibration.seed, used), links.mean[used]
    rows = []
    for voice in voices:
        row = {"part": voice.kind, "rating": voice.rating, "mirrored": bool(voice.mirrored)}
        if voice.person >= 0:
            path = tuple(users[voice.path].tolist())
            row |= {"who": path[-1], "item": items[[voice.item]].tolist()[0], "path": path}
        if voice.links:
            steps = np.searchsorted(used, voice.links)
            lower, upper = np.quantile(draws[steps].prod(axis=0), [(1 - prob) / 2, (1 + prob) / 2])
            row |= {"trust": means[steps].prod(), "trust_lower": lower, "trust_upper": upper}
        rows.append(row)
    return rows
