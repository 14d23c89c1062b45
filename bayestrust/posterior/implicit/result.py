"""`ImplicitFit`: a recommender that was fitted to clicks, plays or purchases."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_n_jobs, check_seed
from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import DataWarning, InputError
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data.dataset import Dataset
from bayestrust.data.removal import remove
from bayestrust.posterior.implicit.questions import PickQuestions
from bayestrust.posterior.ranking.ranker import Ranker, still_regressed
from bayestrust.posterior.ranking.timeline import NO_CLOCK
from bayestrust.posterior.result import Fit
from bayestrust.posterior.shilling.events import EventSuspects

_FEW_PICKS = 100  # never a reason to fit again
_FROM_OTHER_DATA = "Learn it from other data than these events"


class NoRatingsError(InputError, AttributeError):
    """A question about ratings. As an `AttributeError`, it lets `hasattr` say no."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImplicitFit(PickQuestions, Result, Saveable):
    """A recommender for events, as `bayestrust.fit` returns it for data with `implicit=True`.

    A *pick* is a user's first event on an item. An id that the fit does not know is answered as a
    newcomer, and the column `basis` says so. No method changes the fit's answers.

    Attributes
    ----------
    data : Dataset
        All events, links and features.
    ranker : Ranker
        The model of which item a user picks next.
    screen : bool
        Whether fake accounts are looked for.
    seed : int
        The seed that it was learned with.
    learned_from : int
        The number of picks that it was learned from. `update` adds others.
    """

    seed: int
    learned_from: int

    @property
    def users(self) -> pd.Index:
        """Everyone who has an event, a link or features."""
        return self.data.users.labels

    @property
    def items(self) -> pd.Index:
        """Every item that has an event or features."""
        return self.data.items.labels

    def update(
        self,
        events: pd.DataFrame | None = None,
        trust: Any = None,
        *,
        max_weight: float | None = None,
        user_features: Any = None,
        item_features: Any = None,
        n_jobs: int = -1,
    ) -> ImplicitFit:
        """A new fit that also knows these events, links and features, and any new ids in them.

        The ranker's weights stay, and score the longer data. A first graph, or the first features
        of users or of items, make it learn them again.

        Parameters
        ----------
        events : DataFrame, optional
            With the columns user and item, and perhaps count and time, which moves the clock on.
            They add to the earlier ones.
        trust : DataFrame or networkx graph, optional
            New or changed links.
        max_weight : float, optional
            The weight in `trust` that means full trust, as in `Dataset.extend`.
        user_features, item_features : table, optional
            Features of new ids, or new values for known ones, as in `Dataset.extend`.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        ImplicitFit

        Warns
        -----
        DataWarning
            Once the new picks outnumber half of those that the weights were learned from.

        Examples
        --------
        >>> import bayestrust as bt
        >>> plays = pd.DataFrame({"user": list("aabbc"), "item": list("xyxyz")})
        >>> fit = bt.fit(bt.Dataset(plays, implicit=True))
        >>> fit.update(pd.DataFrame({"user": ["d"], "item": "x"})).recommend("d")["item"][0]
        'y'
        """
        check_n_jobs(n_jobs)
        features = {"user_features": user_features, "item_features": item_features}
        if all(given is None for given in (events, trust, *features.values())):
            raise InputError("update needs events, trust or features")
        data = self.data.extend(events, trust, max_weight=max_weight, **features)
        data.links.refuse_learned(_FROM_OTHER_DATA)
        if not self.ranker.suits(data) or (len(data.links) and not len(self.data.links)):
            return fit_implicit(data, self.seed, n_jobs, self.screen)
        only_events = all(given is None for given in (trust, *features.values()))
        suspects, regressed = EventSuspects.of(data, self.screen), None
        used = suspects.counted(data)
        if only_events and np.array_equal(suspects.set_aside_users, self._suspects.set_aside_users):
            regressed = still_regressed(self.ranker.regressed, self._counted, used)
        updated = replace(self, data=data, ranker=replace(self.ranker, regressed=regressed))
        vars(updated).update(_suspects=suspects, _counted=used)  # or they would be found again
        if updated._needs_refit and not self._needs_refit:
            warnings.warn(updated._update_note(), DataWarning, stacklevel=2)
        return updated

    def forget(
        self,
        users: Any = None,
        items: Any = None,
        events: Any = None,
        links: Any = None,
        *,
        n_jobs: int = -1,
    ) -> ImplicitFit:
        """A new fit that holds neither these ids nor their rows. Its weights are learned again.

        Parameters
        ----------
        users, items : id or list of ids, optional
            They go with their events, links and features.
        events : table or list of (user, item), optional
            Single pairs, with all their events.
        links : table or list of (source, target), optional
            Single links, each in the one direction.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        ImplicitFit
            An id that is left with no event, link or feature is forgotten too.

        Examples
        --------
        >>> import bayestrust as bt
        >>> plays = pd.DataFrame({"user": list("aabbc"), "item": list("xyxyz")})
        >>> bt.fit(bt.Dataset(plays, implicit=True)).forget(users="c").items.tolist()
        ['x', 'y']
        """
        if all(named is None for named in (users, items, events, links)):
            raise InputError("forget needs users, items, events or links")
        left = remove(self.data, users, items, events, links).data
        return fit_implicit(left, self.seed, n_jobs, self.screen)

    def refit(self, **changes: Any) -> ImplicitFit:
        """Learn the ranker's weights again, from all the data.

        Parameters
        ----------
        **changes
            Arguments of `bayestrust.fit` that are to differ: `screen`, `seed` or `n_jobs`.

        Returns
        -------
        ImplicitFit

        Examples
        --------
        >>> import bayestrust as bt
        >>> plays = pd.DataFrame({"user": list("aabbc"), "item": list("xyxyz")})
        >>> fit = bt.fit(bt.Dataset(plays, implicit=True))
        >>> fit.update(plays.assign(user="d")).refit().learned_from
        8
        """
        options: dict[str, Any] = {"screen": self.screen, "seed": self.seed, "n_jobs": -1}
        given = {k: v for k, v in changes.items() if v is not None and k != "progress"}
        for name in given:
            check_choice(name, tuple(options), "with no ratings, an argument of refit")
        return fit_implicit(self.data, **options | given)

    def summary(self) -> Summary:
        """What the display shows.

        Returns
        -------
        Summary
            The data, and what the ranker was learned from.
        """
        of_data = self.data.summary()
        notes = [*of_data.notes, "It learned to predict later picks from earlier ones."]
        if self.ranker.clock == NO_CLOCK:
            cause = "" if self.data.time is None else "Too few picks are later than others. "
            notes[-1] = f"{cause}It learned to predict some picks from the others, without times."
        if aside := len(self._suspects.set_aside_users):
            notes.append(
                f"{counted(aside, 'account')} may be fake, and were not used for anyone else: see "
                ".set_aside and .suspects, or pass screen=False (--no-screen)."
            )
        if len(self.data) != self.learned_from:
            notes.append(self._update_note())
        return Summary(f"The ranker, fitted to {of_data.headline}", notes=tuple(notes))

    @property
    def _needs_refit(self) -> bool:
        return len(self.data) - self.learned_from > max(self.learned_from / 2, _FEW_PICKS)

    def _update_note(self) -> str:
        advice = " They may be out of date: call refit()." if self._needs_refit else ""
        return (
            f"Updated, with {counted(len(self.data) - self.learned_from, 'pick')} beside the "
            f"{self.learned_from:,} that its weights were learned from.{advice}"
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_") and (
                hasattr(Fit, name) or name in Fit.__dataclass_fields__
            ):
                raise NoRatingsError(
                    f"{name} belongs to a fit to ratings, and this one was made from events "
                    "(implicit=True); ask it recommend, predict or explain"
                )
            raise AttributeError(f"'ImplicitFit' object has no attribute {name!r}")


def fit_implicit(
    data: Dataset, seed: int, n_jobs: int, screen: bool, **of_ratings: Any
) -> ImplicitFit:
    """`bayestrust.fit` for events. `of_ratings` are its arguments that must then be left out."""
    check_seed(seed)
    check_n_jobs(n_jobs)
    for name, value in of_ratings.items():
        if value is not None:
            raise InputError(f"{name} needs ratings, and the data holds events (implicit=True)")
    if len(data) < 2:
        raise InputError(f"a fit needs at least 2 picks; the data has {len(data)}")
    data.links.refuse_learned(_FROM_OTHER_DATA)
    suspects = EventSuspects.of(data, screen)
    ranker = Ranker.fit(used := suspects.counted(data), seed, n_jobs)
    fit = ImplicitFit(
        data=data, ranker=ranker, screen=bool(screen), seed=seed, learned_from=len(data)
    )
    vars(fit).update(_suspects=suspects, _counted=used)  # or they would be found again
    return fit
