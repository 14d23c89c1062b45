"""The rating model bound to its data: the entry point of this layer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.ordinal.draws import RatingDraws, join_chains
from bayestrust.ordinal.features import FeatureMap, who_rated
from bayestrust.ordinal.gibbs.chain import run_chain
from bayestrust.ordinal.observed import ObservedRatings
from bayestrust.ordinal.priors import Priors
from bayestrust.ordinal.sampling import Sampling

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class RatingModel:
    """Bayesian ordered-probit matrix factorisation, bound to its data.

    A rating is the level whose two cutpoints enclose a normal latent score. The score's mean is the
    user's bias, plus the item's bias, plus the dot product of their latent factors. Its precision
    is the product of the user's and the item's. Each side has one entity more than the data: the
    cold-start row, without ratings, which the code -1 reaches. Build one with `of`.

    Attributes
    ----------
    observed : ObservedRatings
        The ratings and the implicit features, as codes and arrays.
    priors : Priors
    feature_maps : tuple of FeatureMap
        What gives a user, and an item, its implicit features.

    References
    ----------
    Albert and Chib (1993), Bayesian analysis of binary and polychotomous response data.
    Salakhutdinov and Mnih (2008), Bayesian probabilistic matrix factorization using Markov chain
    Monte Carlo.
    """

    observed: ObservedRatings
    priors: Priors
    feature_maps: tuple[FeatureMap, FeatureMap]

    @classmethod
    def of(cls, data: Dataset, priors: Priors, *, seed: int = 0, n_jobs: int = -1) -> RatingModel:
        """The model of a data set.

        Parameters
        ----------
        data : Dataset
            The ratings. Links play no part.
        priors : Priors
            The rank and the priors.
        seed : int, default 0
            Seed of the random numbers.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        RatingModel

        Examples
        --------
        >>> import bayestrust as bt
        >>> from bayestrust.ordinal import RatingModel, Sampling
        >>> model = RatingModel.of(bt.datasets.simulate(users=30), bt.Priors(rank=2))
        >>> model.observed.n_levels
        5
        """
        shape = len(data.users), len(data.items), len(data.scale)
        return cls.of_codes(
            data.user, data.item, data.level, shape, priors, seed=seed, n_jobs=n_jobs
        )

    @classmethod
    def of_codes(
        cls,
        user: np.ndarray,
        item: np.ndarray,
        level: np.ndarray,
        shape: tuple[int, int, int],
        priors: Priors,
        *,
        covariates: np.ndarray | None = None,
        seed: int = 0,
        n_jobs: int = -1,
    ) -> RatingModel:
        """The model of ratings that are given as integer codes.

        Parameters
        ----------
        user, item, level : ndarray of int
            The codes of each rating, from 0.
        shape : tuple of int
            The numbers of users, items and levels.
        priors : Priors
            The rank and the priors.
        covariates : ndarray of shape (ratings, covariates), optional
            Each gets a slope on the latent score.
        seed : int, default 0
            Seed of the random numbers.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        RatingModel

        Examples
        --------
        >>> codes = np.array([[0, 0, 1], [0, 1, 1], [2, 0, 1]])
        >>> model = RatingModel.of_codes(*codes, (2, 2, 3), Priors(rank=0, features=0))
        >>> sorted(model.observed.level.tolist())
        [0, 1, 2]
        """
        rng = np.random.default_rng(seed)
        by_user = who_rated(user, item, (shape[0] + 1, shape[1] + 1))
        sides = [by_user, by_user.T.tocsr()]
        feature_maps, features = zip(
            *map_tasks(_learn_features, sides, shared=(priors.features, seed), n_jobs=n_jobs),
            strict=True,
        )
        # Sums per user stall on consecutive ratings by one user, and miss the cache on ratings in
        # random order. So shuffle within blocks of users.
        order = rng.permutation(len(user))
        order = order[np.argsort((user[order] >> 11).astype(np.uint16), kind="stable")]
        covariates = np.empty((len(user), 0)) if covariates is None else covariates
        observed = ObservedRatings(
            user[order].astype(np.uint32),
            item[order].astype(np.uint32),
            level[order].astype(np.uint8),
            shape[2],
            features[0],
            features[1],
            np.ascontiguousarray(covariates[order].T, dtype=np.float32),
        )
        return cls(observed, priors, (feature_maps[0], feature_maps[1]))

    def sample(
        self,
        sampling: Sampling,
        *,
        seed: int = 0,
        n_jobs: int = -1,
        progress: bool = False,
        label: str = "Sampling",
    ) -> RatingDraws:
        """Draw from the posterior by Gibbs sampling.

        Parameters
        ----------
        sampling : Sampling
            How long to sample.
        seed : int, default 0
            Seed of the random numbers.
        n_jobs : int, default -1
            Number of cores to use; -1 means all. Results do not depend on it.
        progress : bool, default False
            Whether to show a progress bar during long work.
        label : str, default "Sampling"
            The text beside the bar.

        Returns
        -------
        RatingDraws

        Examples
        --------
        >>> import bayestrust as bt
        >>> from bayestrust.ordinal import RatingModel, Sampling
        >>> model = RatingModel.of(bt.datasets.simulate(users=30), bt.Priors(rank=2))
        >>> draws = model.sample(Sampling(chains=2, draws=10, thin=1))
        >>> draws.cutpoints.shape
        (4, 20)
        """
        sampling = sampling.sized_for(self.observed, self.priors)
        chains = map_tasks(
            run_chain,
            np.random.SeedSequence(seed).spawn(sampling.chains),
            shared=(self.observed, self.priors, sampling),
            n_jobs=n_jobs,
            progress=label if progress else None,
            steps=sampling.sweeps,
        )
        return join_chains(list(chains), self.priors, sampling, self.feature_maps)

    def to_pymc(self) -> pm.Model:
        """The same model in PyMC, to inspect, extend or sample.

        Returns
        -------
        pymc.Model

        Examples
        --------
        >>> import bayestrust as bt
        >>> from bayestrust.ordinal import RatingModel, Sampling
        >>> model = RatingModel.of(bt.datasets.simulate(users=30), bt.Priors(rank=2))
        >>> model.to_pymc().observed_RVs
        [level]
        """
        from bayestrust.ordinal.pymc_model import rating_model

        return rating_model(self.observed, self.priors)


def _learn_features(
    rated: sparse.csr_array, components: int, seed: int
) -> tuple[FeatureMap, np.ndarray]:
    feature_map = FeatureMap.learn(rated, components, np.random.default_rng(seed))
    return feature_map, feature_map.features(rated)
