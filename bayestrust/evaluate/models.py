"""What can be evaluated, and the one shape that all of it takes once trained."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from itertools import product
from math import prod
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entries
from bayestrust.evaluate.metrics import checked_array
from bayestrust.posterior.fitting import fit
from bayestrust.posterior.result import Fit
from bayestrust.recommend.base import Algorithm
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.specs import from_spec

MAX_SETTINGS = 10_000
_SUFFIX = "+posterior"
_RANKED_PAIRS = 500_000
_FIT_OPTIONS = ("priors", "chains", "draws", "thin", "screen", "seed")


class WithPosterior:
    """The model `bt.fit(train, algorithm, **options)`; without an algorithm, the default model."""

    def __init__(self, algorithm: Algorithm | str | None = None, **options: Any) -> None:
        for name in options:
            check_choice(name, _FIT_OPTIONS, "an option of the fit")
        self.algorithm = from_spec(algorithm) if isinstance(algorithm, str) else algorithm
        self.options = options

    def __repr__(self) -> str:
        name = "default" if self.algorithm is None else f"{_name(self.algorithm)}{_SUFFIX}"
        return f"{name}({spelled(self.options)})" if self.options else name


class Grid:
    """A model with several values for some settings. Inner splits choose one combination.

    The settings are an algorithm's fields, options of `bt.fit`, or a function's keyword arguments.

    >>> Grid("trust-weighted", depth=[1, 2], sigma=[0.0, 0.5]).settings[1]
    {'depth': 1, 'sigma': 0.5}
    """

    def __init__(self, model: Any, /, **values: Iterable[Any]) -> None:
        self.model = resolved(model)
        if isinstance(self.model, Grid) or not values:
            raise InputError("a Grid takes one model and its settings, such as depth=[1, 2]")
        lists = {}
        for name, given in values.items():
            lists[name] = list(given) if pd.api.types.is_list_like(given) else []
            if not lists[name]:
                raise InputError(f"{name} must be a list of values to try; got {given!r}")
        if (count := prod(map(len, lists.values()))) > MAX_SETTINGS:
            raise LimitError(
                f"the grid has {count:,} combinations and the limit is {MAX_SETTINGS:,}; "
                "try a coarse grid first"
            )
        self.settings = [dict(zip(lists, row, strict=True)) for row in product(*lists.values())]
        self.candidates = [_configured(self.model, setting) for setting in self.settings]

    def __repr__(self) -> str:
        return f"tuned {_name(self.model)}"


@dataclass(frozen=True, eq=False)
class Trained:
    """A model that has seen `data`. `source` is a Fit, or a function of a table of pairs."""

    data: Dataset
    source: Fit | Callable[[pd.DataFrame], Any]

    def forecast(self, pairs: pd.DataFrame) -> tuple[np.ndarray, Any]:
        """The predicted means, and the probabilities of the levels or None."""
        pairs = pairs[["user", "item"]]
        if isinstance(self.source, Fit):
            chances = self.source.predict_proba(pairs).to_numpy()
            return chances @ self.source.data.scale.levels, chances
        answer = self.source(pairs)
        mean, chances = answer if isinstance(answer, tuple) else (answer, None)
        return checked_array(mean, (len(pairs),), "the predicted means"), chances

    def lists(self, users: np.ndarray, n: int, liked: float) -> pd.DataFrame:
        """The top `n` of these user codes, among the items that have training ratings."""
        data = self.data
        counts = np.bincount(data.item)
        items = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        if isinstance(self.source, Fit):
            known = self.source.data.items.codes(data.items.labels[items]) >= 0
            candidates = data.items.labels[items[known]]
            return self.source.recommend(
                data.users.labels[users], n, candidates=candidates, liked=liked
            )
        parts = blocks(len(users), max(1, _RANKED_PAIRS // len(items))) or [slice(0, 0)]
        return pd.concat(self._by_mean(users[part], items, n) for part in parts)

    def _by_mean(self, users: np.ndarray, items: np.ndarray, n: int) -> pd.DataFrame:
        """`items` come by falling popularity, which so breaks ties."""
        checkpoint(0)
        user, item = users.repeat(len(items)), np.tile(items, len(users))
        unseen = find_entries(self.data.by_user, user, item) < 0
        mean = np.full(len(user), np.nan)
        if unseen.any():
            mean[unseen] = self.forecast(pairs_of(self.data, user[unseen], item[unseen]))[0]
        best = np.argsort(-mean.reshape(len(users), len(items)), axis=1, kind="stable")[:, :n]
        best = (best + len(items) * np.arange(len(users))[:, None]).ravel()
        best = best[~np.isnan(mean[best])]
        return pairs_of(self.data, user[best], item[best])


def train(model: Any, data: Dataset, seed: int) -> Trained:
    """Any model but a Grid."""
    if isinstance(model, WithPosterior):
        options = {"seed": seed, **model.options}
        return Trained(data, fit(data, model.algorithm, **options, progress=False))
    made = model if isinstance(model, Algorithm) else model(data)
    if isinstance(made, Algorithm):
        return Trained(data, partial(made.predict, data))
    if not isinstance(made, Fit) and not callable(made):
        raise InputError(
            "a model's function must return a Fit, an algorithm or a function of pairs; "
            f"{_name(model)} returned {type(made).__name__}"
        )
    return Trained(data, made)


def baseline(data: Dataset) -> Callable[[pd.DataFrame], np.ndarray]:
    """The plain algorithms' shrunken user and item means, which answer every pair."""
    inputs = Inputs.plain(data)
    by_user = np.r_[inputs.user_baseline[:, 0], 0]
    by_item = np.r_[inputs.item_baseline[:, 0], data.rating.mean()]

    def predict(pairs: pd.DataFrame) -> np.ndarray:
        user, item = data.encode(pairs)
        return (by_user[user] + by_item[item]).clip(data.scale.low, data.scale.high)

    return predict


def pairs_of(data: Dataset, user: np.ndarray, item: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"user": data.users.labels[user], "item": data.items.labels[item]})


def named(models: Any) -> dict[str, Any]:
    """One model, a list or a mapping, as resolved models under distinct names."""
    if not isinstance(models, Mapping | list | tuple):
        models = [models]
    names = [*map(str, models)] if isinstance(models, Mapping) else [*map(_name, models)]
    if not names:
        raise InputError("models is empty; give at least one, such as 'default'")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"two models are called {twice!r}; name them in a dict")
    given = models.values() if isinstance(models, Mapping) else models
    return dict(zip(names, map(resolved, given), strict=True))


def resolved(model: Any) -> Any:
    """A name or a TOML file as the model that it stands for."""
    if model is None or (isinstance(model, str) and model == "default"):
        return WithPosterior()
    if isinstance(model, str) and model.endswith(_SUFFIX):
        return WithPosterior(model.removesuffix(_SUFFIX))
    if isinstance(model, str | PathLike):
        return baseline if model == "baseline" else from_spec(model)
    if isinstance(model, Fit):
        raise InputError(
            "a Fit has already seen the ratings; give 'default', WithPosterior(algorithm), or a "
            "function that fits the Dataset it is given"
        )
    if isinstance(model, type) and issubclass(model, Algorithm):
        raise InputError(f"give an instance, as {model.__name__}(), and not the class")
    if not isinstance(model, Algorithm | WithPosterior | Grid) and not callable(model):
        raise InputError(
            "a model is a name, an algorithm, a WithPosterior, a Grid or a function of a Dataset; "
            f"got {type(model).__name__}"
        )
    return model


def spelled(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _name(model: Any) -> str:
    if model is None or isinstance(model, str | PathLike | WithPosterior | Grid):
        return "default" if model is None else str(model)
    if isinstance(model, Algorithm) and is_dataclass(model):
        changed = (f.name for f in fields(model) if getattr(model, f.name) != f.default)
        settings = spelled({name: getattr(model, name) for name in changed})
        return type(model).__name__ + (f"({settings})" if settings else "")
    return getattr(getattr(model, "func", model), "__name__", type(model).__name__)


def _configured(model: Any, setting: dict[str, Any]) -> Any:
    if isinstance(model, WithPosterior):
        options = {name: value for name, value in setting.items() if name in _FIT_OPTIONS}
        own = {name: value for name, value in setting.items() if name not in options}
        if model.algorithm is None or not own:
            return WithPosterior(model.algorithm, **(model.options | setting))
        return WithPosterior(_configured(model.algorithm, own), **(model.options | options))
    if not isinstance(model, Algorithm):
        return partial(model, **setting)
    if not is_dataclass(model):
        raise InputError(f"to tune {_name(model)}, make it a dataclass of its settings")
    for name in setting:
        check_choice(name, [f.name for f in fields(model)], f"a setting of {type(model).__name__}")
    return replace(model, **setting)
