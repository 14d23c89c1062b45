"""A fit that knows more than the chains saw."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_n_jobs
from bayestrust.core.errors import DataWarning, InputError
from bayestrust.data.dataset import Dataset
from bayestrust.data.ratings import rating_table
from bayestrust.ordinal.effects.checks import checked_context
from bayestrust.posterior.methods.state import FitState
from bayestrust.posterior.model import PredictiveModel
from bayestrust.posterior.ranking.ranker import still_regressed
from bayestrust.posterior.shilling.doubt import revise, with_doubt, withdraw
from bayestrust.posterior.updating import revised_model, update_draws


class Updates(FitState):
    """The methods of `Fit` that take in new data."""

    def update(
        self,
        ratings: pd.DataFrame | None = None,
        trust: Any = None,
        *,
        max_weight: float | None = None,
        user_features: Any = None,
        item_features: Any = None,
        n_jobs: int = -1,
    ) -> Self:
        """A new fit that also knows these ratings and links, and any new users and items in them.

        The draws are moved by an ensemble filter, and resampled where much is new. What was learned
        from everyone together, such as the cutpoints and the stacking weights, stays as it was.

        Parameters
        ----------
        ratings : DataFrame, optional
            With the columns user, item and rating, and perhaps time, which moves the clock on. A
            repeated pair replaces the earlier one.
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
        Fit

        Warns
        -----
        DataWarning
            Once the changes outnumber half of the ratings that the chains saw.

        Examples
        --------
        >>> import bayestrust as bt
        >>> fit = bt.fit(bt.datasets.simulate(users=30))
        >>> rated = pd.DataFrame({"user": "new", "item": fit.items[:3], "rating": 5})
        >>> fit.predict(rated)["basis"][0], fit.update(rated).predict(rated)["basis"][0]
        ('unknown user', 'ratings')
        """
        check_n_jobs(n_jobs)
        features = {"user_features": user_features, "item_features": item_features}
        only_ratings = all(given is None for given in (trust, *features.values()))
        if only_ratings and ratings is None:
            raise InputError("update needs ratings, trust or features")
        ratings = None if ratings is None else rating_table(ratings)
        data = self.data.extend(ratings, trust, max_weight=max_weight, **features)
        options, rated = self.options, [np.empty(0, np.int32)] * 2
        if not (options.learned_trust or self.data.links.learned):
            data.links.refuse_learned("Pass the function that learns it, as refit(learn_trust=)")
        if ratings is not None:
            checked_context(self.draws.effects, ratings, "ratings")
            rated = [np.unique(code[code >= 0]) for code in data.encode(ratings)]
        draws, screening, screened_rows = self.draws, None, None
        if options.screen:
            new_links = trust is not None and not options.learned_trust
            screening, revision = revise(self.screening, data, rated, new_links=new_links)
            screened_rows = screening.set_aside_rows(data)
            draws = withdraw(self.model, revision.exposed)
        users, used = self._counted(
            data, screened_rows, rated[0], ratings if only_ratings else None
        )
        updated = update_draws(draws, self.updates, self.model.data, used, users, options.seed)
        updates = updated.state
        if updates.needs_refit and not (self.updates and self.updates.needs_refit):
            warnings.warn(str(updates), DataWarning, stacklevel=2)
        # A fit without a graph has learned nothing about links that a first graph should inherit.
        is_first_graph = len(data.links) > 0 and len(self.data.links) == 0
        is_due = updates.renewals > (self.updates.renewals if self.updates else 0)
        # The ranker's regressions must not go on knowing the ratings of an exposed account.
        is_small = only_ratings and not is_due and not (screening and len(revision.exposed))
        if only_ratings and self.algorithm is None and not is_due:
            model = revised_model(self.model, used, updated, users)
        else:
            link_prior = None if is_first_graph else self.links.prior
            stacking = self.model.stacking
            model = PredictiveModel.of(
                used, updated.draws, options, stacking, link_prior=link_prior, n_jobs=n_jobs
            )
        return replace(
            self,
            data=data,
            model=model if screening is None else with_doubt(model, data, screening, revision),
            screening=screening,
            screened_rows=screened_rows,
            updates=updates,
            ranker_or_data=used if is_first_graph else self.ranker_or_data,
            regressed=still_regressed(self.regressed, self.model.data, used) if is_small else None,
        )

    def _counted(
        self, data: Dataset, screened_rows: np.ndarray | None, users: np.ndarray, ratings: Any
    ) -> tuple[np.ndarray, Dataset]:
        """The users whose counted ratings may have changed, and the counted ratings of `data`.

        `users` have rated. If `ratings` are given, they are all that `data` has gained.
        """
        before, after = (
            of.user[np.empty(0, int) if rows is None else rows]
            for of, rows in ((self.data, self.screened_rows), (data, screened_rows))
        )
        if not np.array_equal(before, after) or np.isin(users, after).any():
            users = np.unique(np.r_[users, before, after])
        elif len(after) and ratings is not None:
            # Extending the counted ratings keeps their indexes, and selecting them anew does not.
            return users, self.model.data.extend(ratings)
        return users, data.without(screened_rows)
