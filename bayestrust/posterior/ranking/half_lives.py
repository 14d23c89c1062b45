"""Learning the half-lives: each is the one under which earlier picks best predict later ones."""

from __future__ import annotations

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.data.sparse import Rows
from bayestrust.posterior.ranking.candidates import (
    RECENT_ITEMS,
    SIMILAR_USERS,
    TRUSTEES,
    TRUSTEES_OF_TRUSTERS,
    SourceCandidates,
    clear_exclusions,
    generate_candidates,
)
from bayestrust.posterior.ranking.features import (
    LOG_POPULARITY,
    ImplicitFeedback,
    implicit_feedback,
)
from bayestrust.posterior.ranking.holdout import PickSplit
from bayestrust.posterior.ranking.settings import RankerSettings
from bayestrust.posterior.ranking.timeline import RankerClock, decayed_counts, pick_ages

# In spans. The longest come first, so that they win where the picks cannot tell.
_TREND_HALF_LIVES = 2.0 ** np.arange(1, -12, -1)
_PERSONAL_HALF_LIVES = 5.0 ** np.arange(1, -4, -1)
_TREND_PART = 0.9  # of a prediction from the trend; popularity supplies the rest
_PERSONAL_PART = 0.3  # of a prediction from a personal source; the trend supplies the rest
_MAX_USERS = 150  # per group and cut
_LINK_SOURCES = range(TRUSTEES, TRUSTEES_OF_TRUSTERS + 1)


def learn_clock(holdouts: list[PickSplit], span: float, settings: RankerSettings) -> RankerClock:
    """The half-lives with the highest likelihood of the hidden picks, each from a grid."""
    of_trend = sum(_trend_likelihoods(holdout, span, settings) for holdout in holdouts)
    clock = RankerClock(span, float(_TREND_HALF_LIVES[np.argmax(of_trend)]), np.inf, np.inf, np.inf)
    by_source = np.sum([_source_likelihoods(holdout, clock, settings) for holdout in holdouts], 0)
    own, similar, linked = (
        float(_PERSONAL_HALF_LIVES[by_source[:, group].sum(1).argmax()])
        for group in ([RECENT_ITEMS], [SIMILAR_USERS], _LINK_SOURCES)
    )
    return clock._replace(own=own, similar=similar, linked=linked)


def _trend_likelihoods(holdout: PickSplit, span: float, settings: RankerSettings) -> np.ndarray:
    """The log likelihood of each half-life. A user weighs the square root of their picks."""
    known, count = holdout.known, np.diff(holdout.hidden.start)
    age, item = pick_ages(known, span, settings), holdout.hidden.column
    popularity = np.diff(known.by_item.start)[item] / len(known)
    counts = (decayed_counts(known, age, half_life) for half_life in _TREND_HALF_LIVES)
    trend = np.array([decayed[item] / decayed.sum() for decayed in counts])
    return (
        np.log(_TREND_PART * trend + (1 - _TREND_PART) * popularity) @ count.repeat(count) ** -0.5
    )


def _source_likelihoods(
    holdout: PickSplit, clock: RankerClock, settings: RankerSettings
) -> np.ndarray:
    """The log likelihood of each half-life (rows) for each source (columns).

    Everyone's recent picks follow the trend, so that alone would favour short half-lives. Each
    source's shares are therefore first brought to the same trend, and only the rest is judged.
    """
    known, hidden = holdout.known, holdout.hidden
    feedback = implicit_feedback(known, settings, clock)
    age, trend = pick_ages(known, clock.span, settings), feedback.evidence / feedback.evidence.sum()
    popularity = np.exp(feedback.item_features[:, LOG_POPULARITY])
    users = np.concatenate([group[:_MAX_USERS] for group in holdout.groups])
    found = np.zeros((len(_PERSONAL_HALF_LIVES), RECENT_ITEMS + 1))
    out = SourceCandidates.empty(feedback)
    for row, half_life in zip(found, _PERSONAL_HALF_LIVES, strict=True):
        trial = feedback._replace(clock=RankerClock(*clock[:2], half_life, half_life, half_life))
        lift = trend / popularity, trend / decayed_counts(known, age, half_life).clip(1e-12)
        row += _log_likelihoods(trial, users, hidden, trend, np.array(lift), out)
    return found


@kernel
def _log_likelihoods(
    feedback: ImplicitFeedback,
    users: np.ndarray,
    hidden: Rows,
    trend: np.ndarray,
    lift: np.ndarray,
    out: SourceCandidates,
) -> np.ndarray:
    """Each source's gain over the trend alone. `lift` is for own picks, then for others'."""
    found, is_hidden = np.zeros(RECENT_ITEMS + 1), np.zeros(len(trend), np.bool_)
    for user in users:
        picks = hidden.column[hidden.start[user] : hidden.start[user + 1]]
        for item in picks:
            is_hidden[item] = True
        generate_candidates(feedback, user, out)
        for source in range(SIMILAR_USERS, len(found)):
            factor, total = lift[0 if source == RECENT_ITEMS else 1], 0.0
            for at in range(out.start[source], out.start[source + 1]):
                total += out.share[at] * factor[out.item[at]]
            for at in range(out.start[source], out.start[source + 1]):
                item = out.item[at]
                if is_hidden[item]:
                    ratio = out.share[at] * factor[item] / (total * trend[item])
                    gain = np.log1p(ratio * _PERSONAL_PART / (1 - _PERSONAL_PART))
                    found[source] += gain / np.sqrt(len(picks))
        clear_exclusions(feedback, user, out)
        for item in picks:
            is_hidden[item] = False
    return found
