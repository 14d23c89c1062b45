"""The commands that test models and graphs."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayestrust.cli import options as opt
from bayestrust.cli import output
from bayestrust.core.errors import InputError
from bayestrust.data.yes_no import NO, YES

if TYPE_CHECKING:
    import pandas as pd

    from bayestrust.data.dataset import Dataset


class By(StrEnum):
    random = "random"
    time = "time"
    latest = "latest"
    users = "users"
    items = "items"


_Models = Annotated[
    list[str] | None,
    opt.option(
        "NAME",
        "default, baseline, recent-popularity, or a configuration's name or TOML file: plain, as "
        "user-cf, or as user-cf+posterior. May be repeated.",
        "--model",
    ),
]
_Top = Annotated[int, typer.Option("-n", min=1, help="The length of top lists.")]


@opt.distributed
@opt.reads_all
def evaluate(
    ratings: opt.Ratings,
    *,
    reader: opt.Reader,
    trust: opt.Trust = None,
    models: _Models = None,
    tune: Annotated[
        list[str] | None,
        opt.option("NAME=A,B", "Choose this setting of each algorithm; may be repeated."),
    ] = None,
    by: Annotated[By, typer.Option(help="What is held out.")] = By.random,
    folds: Annotated[int | None, opt.option("N", "The number of folds: 5, or 1 by latest.")] = None,
    test_size: Annotated[
        float | None,
        opt.option("SIZE", "By time, a period's share; by latest, a count or a share."),
    ] = None,
    given: Annotated[
        int, typer.Option(min=0, help="By users or items, the ratings of each that stay known.")
    ] = 0,
    test: Annotated[
        Path | None, opt.option("FILE", "Train on all of RATINGS, and test on this.")
    ] = None,
    max_folds: Annotated[int | None, opt.option("N", "Run only so many.")] = None,
    n: _Top = 10,
    list_users: Annotated[int, typer.Option(min=0, help="Top lists scored per fold.")] = 200,
    liked: Annotated[
        float | None, opt.option("RATING", "The least rating that counts as a hit.")
    ] = None,
    plot: opt.Plot = None,
    prob: opt.Prob = 0.9,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Cross-validate models: accuracy, calibration and top lists.

    Differences are from the first model. CSV, JSON and Parquet have a row per model, group of
    users and metric, with standard errors. --plot shows the calibration of the intervals or, with
    --implicit, of the scores.
    """
    import bayestrust as bt
    from bayestrust.evaluate.cross_validation import DEFAULT_MODELS

    candidates = _with_grids(models or list(DEFAULT_MODELS), tune)
    if plot and not any(name == "default" or name.endswith("+posterior") for name in candidates):
        raise InputError("--plot needs intervals: add --model default, or NAME+posterior")
    if test is not None and (by, folds, test_size, given) != (By.random, None, None, 0):
        raise InputError("--test is the split, so leave out --by, --folds, --test-size and --given")
    data, splits = reader.dataset(ratings, trust), None
    if test is not None:
        held_out = replace(reader, user_features=None, item_features=None).dataset(test).ratings
        data, splits = _with_test_ratings(data, held_out, test), [held_out]
    result = bt.cross_validate(
        data,
        candidates if models else DEFAULT_MODELS,
        by=str(by),
        folds=folds,
        test_size=int(test_size) if test_size and test_size.is_integer() else test_size,
        given=given,
        splits=splits,
        max_folds=max_folds,
        prob=prob,
        n=n,
        liked=liked,
        list_users=list_users,
        seed=seed,
        n_jobs=jobs,
    )
    if plot is not None:
        output.draw(plot, bt.plots.calibration, result)
    _emit(result, format, output_path)


@opt.distributed
@opt.reads
def networks(
    ratings: opt.Ratings,
    *,
    reader: opt.Reader,
    graphs: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=]FILE...", help="Files of links.")
    ] = None,
    trust: opt.Trust = None,
    rewired: Annotated[bool, typer.Option(help="Add a rewiring of the first graph.")] = True,
    discover: Annotated[
        bool, typer.Option("--discover", help="Add a graph that is found in the ratings.")
    ] = False,
    tastes: Annotated[
        int, typer.Option(min=0, help="Credit graphs only for what so many tastes miss.")
    ] = 0,
    plot: opt.Plot = None,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Say whether social graphs predict the ratings better than no graph."""
    import bayestrust as bt

    files = [_named_file(text) for text in [*([str(trust)] if trust else []), *(graphs or [])]]
    if not files and not discover:
        raise InputError("give at least one file of links, or --discover")
    data = reader.dataset(ratings)
    candidates: list[tuple[str, Any]] = [(name, reader.links(path)) for name, path in files]
    if rewired and candidates:
        _, first_graph = candidates[0]
        candidates.append(("rewired", bt.evaluate.rewire(first_graph, seed)))
    if discover:
        candidates.append(("discovered", lambda train: bt.trust.discover_trust(train, seed)))
    names = [name for name, _ in candidates]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two graphs are called {twice[0]!r}; name the files, as NAME=FILE")
    result = bt.compare_networks(data, dict(candidates), tastes=tastes, seed=seed, n_jobs=jobs)
    if plot is not None:
        output.draw(plot, bt.plots.social_graphs, result)
    _emit(result, format, output_path)


@opt.distributed
@opt.reads
def attack(
    ratings: opt.Ratings,
    *,
    reader: opt.Reader,
    trust: opt.Trust = None,
    models: _Models = None,
    attacks: Annotated[
        list[str] | None,
        opt.option("KIND", "random, average, bandwagon, segment or love-hate; or all.", "--attack"),
    ] = None,
    targets: Annotated[
        list[str] | None, opt.option("ID", "An item to push or sink; may be repeated.", "--target")
    ] = None,
    links: Annotated[
        list[int] | None, opt.option("N", "Real users who trust a fake; 0 and 10.")
    ] = None,
    profiles: Annotated[
        int | None, opt.option("N", "Fake users; by default 5% of the raters.")
    ] = None,
    filler: Annotated[int | None, opt.option("N", "Other items each fake rates.")] = None,
    ring: Annotated[int, typer.Option(min=0, help="Other fakes that each fake trusts.")] = 0,
    mimic: Annotated[
        str | None, opt.option("HOW", "copy or blend real users' picks and times.")
    ] = None,
    n: _Top = 10,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Add fake profiles to a copy of the ratings, and see how far each model moves.

    The table shows each model's worst case; CSV, JSON and Parquet have every attack.
    """
    import bayestrust as bt

    kinds = None if "all" in (attacks or []) else attacks
    given: dict[str, Any] = {"models": models, "attacks": kinds, "targets": targets, "links": links}
    result = bt.evaluate.simulate_attacks(
        reader.dataset(ratings, trust),
        **{name: value for name, value in given.items() if value},
        profiles=profiles,
        filler=filler,
        ring=ring,
        mimic=mimic,
        n=n,
        seed=seed,
        n_jobs=jobs,
    )
    _emit(result, format, output_path)


def _with_test_ratings(train: "Dataset", test: "pd.DataFrame", path: Path) -> "Dataset":
    """The ratings of both files, which must share no pair."""
    if (train.time is None) == ("time" in test):
        raise InputError(f"either both or neither of the ratings and {path} must have times")
    data = train.extend(test)
    if shared := len(train) + len(test) - len(data):
        raise InputError(
            f"{shared:,} of the pairs in {path} are also in the training ratings; "
            "remove them from one file"
        )
    return data


def _emit(result: Any, format: str | None, path: Path | None) -> None:
    """People get the summary, and programs the whole table."""
    shown = output.chosen_format(format, path) == "table"
    output.emit(result, format, path, table=None if shown else result.table)


def _named_file(text: str) -> tuple[str, Path]:
    """A graph's name and file, from NAME=FILE or from FILE alone."""
    name, equals, path = text.partition("=")
    if equals and not Path(text).exists():
        return name, Path(path)
    return Path(text).stem, Path(text)


def _with_grids(names: list[str], tune: list[str] | None) -> dict[str, Any]:
    """The models by name, with each algorithm in a Grid of the --tune settings, if any."""
    from bayestrust.evaluate import Grid

    values: dict[str, list[Any]] = {}
    for text in tune or []:
        setting, equals, listed = text.partition("=")
        if not equals:
            raise InputError(f"--tune takes a setting and its values, as depth=1,2; got {text!r}")
        values.setdefault(setting.strip(), []).extend(map(_setting_value, listed.split(",")))
    algorithms = set(names) - {"default", "baseline", "recent-popularity"}
    if values and not algorithms:
        raise InputError("--tune needs an algorithm, such as --model trust-weighted")
    return {name: Grid(name, **values) if values and name in algorithms else name for name in names}


def _setting_value(text: str) -> Any:
    """A number, a word for yes or no, "all" for no limit, or a word."""
    word = text.strip().lower()
    if word in YES or word in NO:
        return word in YES
    try:
        return int(word) if word.lstrip("+-").isdecimal() else float(word)
    except ValueError:
        return None if word == "all" else word
