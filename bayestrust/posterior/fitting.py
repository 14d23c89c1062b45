"""`fit`: from a Dataset to a posterior for every prediction."""

from __future__ import annotations

from bayestrust.core.checks import check_count
from bayestrust.core.errors import InputError
from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.ordinal import Priors, RatingModel, Sampling
from bayestrust.posterior.predictor import Predictor
from bayestrust.posterior.result import Fit
from bayestrust.posterior.shilling import surges
from bayestrust.posterior.signals.cross_fitting import (
    Learner,
    calibrate,
    held_out_rows,
    rehearse,
    with_learned_trust,
)
from bayestrust.posterior.stages import Stages
from bayestrust.recommend.base import Algorithm


def fit(
    data: Dataset,
    algorithm: Algorithm | None = None,
    *,
    learn_trust: Learner | None = None,
    priors: Priors | None = None,
    chains: int = 2,
    draws: int = 100,
    thin: int | None = None,
    screen: bool = True,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> Fit:
    """Fit the default model, or attach a posterior to a deterministic `algorithm`.

    Each chain keeps `draws` draws, one in `thin` sweeps. Left to itself, a run that fails its
    diagnostics is repeated once, twice as long. With `screen`, the default model sets aside surges
    of ratings from people whom nobody trusts, and reports them. An algorithm's baseline has effects
    only, unless `priors` says otherwise. The result depends on `seed`, and not on `n_jobs`.

    `learn_trust` makes the graph from a Dataset, as `bt.trust.discover_trust` does. It runs again
    without the ratings that calibration holds out, so that the graph is not judged on its own data.

    >>> import bayestrust as bt
    >>> data = bt.datasets.simulate(seed=0, users=60)
    >>> top = bt.fit(data).recommend(data.ratings["user"][0], n=3)
    >>> top["rank"].tolist(), bool((top["lower"] < top["upper"]).all())
    ([1, 2, 3], True)
    """
    _check(data, algorithm, priors, seed)
    if learn_trust is None:
        data.links.refuse_learned("Pass the function that learns it, as learn_trust=")
    elif not callable(learn_trust):
        raise InputError(
            f"learn_trust must be a function of a Dataset; got {type(learn_trust).__name__}"
        )
    priors = priors or (Priors() if algorithm is None else Priors.with_tastes(0))
    sampling = Sampling(chains, draws, thin)
    sampling.check_size(len(data.users) + len(data.items), priors)
    set_aside = surges(data, seed) if screen and algorithm is None else None
    used = data.without(set_aside)
    folds = map_tasks(
        rehearse,
        held_out_rows(len(used), algorithm, seed),
        shared=(used, algorithm, priors, seed, learn_trust),
        n_jobs=n_jobs,
        progress="Calibrating" if progress else None,
    )
    calibration = calibrate(list(folds), algorithm is not None, chains * draws, seed)
    if learn_trust is not None:
        used = with_learned_trust(used, learn_trust)
        data = data.replaced(links=used.links)
    model = RatingModel.of(used, priors, seed=seed, n_jobs=n_jobs)

    def sampled(sampling: Sampling, label: str) -> Predictor:
        ratings = model.sample(
            sampling, seed=seed, n_jobs=n_jobs, progress=label if progress else None
        )
        return Predictor(Stages.on(ratings, used, algorithm, seed, n_jobs=n_jobs), calibration)

    sampling = sampling.sized_for(model.observed, priors)
    predictor = sampled(sampling, "Sampling")
    diagnostics = predictor.diagnose()
    if thin is None and not diagnostics.converged and chains * draws >= 200:
        del predictor  # Its draws are most of the memory.
        sampling = sampling.longer()
        predictor = sampled(sampling, "Not converged yet: sampling for longer")
        diagnostics = predictor.diagnose()
    diagnostics.warn_unless_converged(sampling)
    return Fit(data, algorithm, predictor, diagnostics, set_aside)


def _check(data: Dataset, algorithm: Algorithm | None, priors: Priors | None, seed: int) -> None:
    check_count(seed, "seed", 0)
    check_data(data)
    if len(data) < 2:
        raise InputError(f"a fit needs at least 2 ratings; the data has {len(data)}")
    if not isinstance(algorithm, Algorithm | None):
        raise InputError(
            f"algorithm must be an instance such as bt.recommend.TrustWeighted(); got {algorithm!r}"
        )
    if not isinstance(priors, Priors | None):
        raise InputError(f"priors must be a bt.Priors; got {priors!r}")
