"""The commands that ask what people will like. Each takes ratings, events or a saved fit."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import bayestrust as bt
from bayestrust.cli import options as opt
from bayestrust.cli import output
from bayestrust.cli.fits import (
    UNKNOWN_REMEDY,
    FitArgument,
    RatingsOrFit,
    SaveOption,
    SourceArgument,
    UnknownOption,
    context_columns,
    context_options,
    known_ids,
    load_fit,
    save_and_show,
)
from bayestrust.core.errors import InputError
from bayestrust.core.specs import spec_names

_ModelOption = Annotated[
    str | None,
    opt.option(
        "NAME|FILE", f"A TOML file, or one of: default, {', '.join(spec_names('recommenders'))}."
    ),
]
_PicksOption = Annotated[
    int | None,
    opt.option("N", "With events: score the chance within so many picks; by default 10."),
]
_TitlesOption = Annotated[Path | None, opt.option("FILE", "A file of item and title, to show.")]
_EVENT_COLUMNS = {"user": "id", "item": "id"}, {"count": "number", "time": "time"}
_RATING_COLUMNS = {"user": "id", "item": "id", "rating": "number"}, {"time": "time"}


@opt.distributed
@opt.reads_all
def fit(
    ratings: opt.Ratings,
    *,
    save: SaveOption,
    reader: opt.Reader,
    trust: opt.Trust = None,
    model: _ModelOption = None,
    formula: Annotated[
        str | None, opt.option("TERMS", "Fixed effects, as 'weekend + a:b'.")
    ] = None,
    chains: Annotated[int, typer.Option(min=1, help="Chains of the sampler.")] = 2,
    draws: Annotated[int, typer.Option(min=8, help="Draws that each chain keeps.")] = 100,
    thin: Annotated[int | None, opt.option("N", "Sweeps per draw; by default, by size.")] = None,
    screen: Annotated[
        bool, typer.Option(help="Allow for ratings that may be part of an attack.")
    ] = True,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
) -> None:
    """Fit a recommender and save it, for recommend, predict, explain and update."""
    source = RatingsOrFit(ratings, reader, trust, model, seed, jobs)
    if source.saved is not None:
        raise InputError(f"{ratings} is a fit already; fit takes a file of ratings")
    fitted = source.fit(formula=formula, chains=chains, draws=draws, thin=thin, screen=screen)
    save_and_show(fitted, save)


@opt.distributed
@opt.reads_all
def recommend(
    source: SourceArgument,
    *,
    reader: opt.Reader,
    trust: opt.Trust = None,
    model: _ModelOption = None,
    user: Annotated[list[str] | None, opt.option("ID", "For whom; may be repeated.")] = None,
    users: Annotated[Path | None, opt.option("FILE", "For the users in this file.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="For every user.")] = False,
    n: Annotated[int, typer.Option("-n", "--top", min=1, help="Items per user.")] = 10,
    by: Annotated[
        Literal["chance", "mean", "lower", "draw", "algorithm"] | None,
        typer.Option(help="The score: by default the chance of a liked pick, or --model's value."),
    ] = None,
    liked: Annotated[float | None, opt.option("RATING", "The least rating that is a like.")] = None,
    picks: _PicksOption = None,
    candidates: Annotated[
        Path | None, opt.option("FILE", "Offer only its items; with a column user, to that user.")
    ] = None,
    exclude: Annotated[
        list[str] | None, opt.option("ID", "Never offer it; may be repeated.")
    ] = None,
    exclusions: Annotated[
        Path | None, opt.option("FILE", "Never offer its items; with a column user, to that user.")
    ] = None,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Offer the user's own items too.")
    ] = False,
    titles: _TitlesOption = None,
    allow_unknown: UnknownOption = False,
    plot: opt.Plot = None,
    prob: opt.Prob = 0.9,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """List the best unseen items, with intervals.

    mean is the expected rating, which lower and upper bound. rating_lower and rating_upper bound
    the rating that will be given. Lists are written as they are made, so --all needs little memory.
    """
    if bool(user) + (users is not None) + everyone != 1:
        raise InputError("say for whom, with one of --user ID, --users FILE and --all")
    if plot is not None and len(user or ()) != 1:
        raise InputError("--plot needs one --user")
    if exclude and exclusions is not None:
        raise InputError("give --exclude or --exclusions, not both")
    side_file = users or candidates or exclusions or titles
    given = RatingsOrFit(source, reader, trust, model, seed, jobs, side_file)
    data, offered = given.data, None
    asked: Any = data.users.labels
    if not everyone:
        asked = user if users is None else given.side_table(users, "user")
        asked = known_ids(data.users, asked, None if allow_unknown else UNKNOWN_REMEDY)
    if candidates is not None:
        offered = given.side_table(candidates, "item", user="id")
        known_ids(data.items, offered, None)
    excluded: Any = exclude and known_ids(data.items, exclude, "leave it out")
    if exclusions is not None:
        excluded = given.side_table(exclusions, "item", user="id")
    settings = {"by": by, "liked": liked, "titles": given.titles(titles), **given.picks(picks)}
    settings = {name: value for name, value in settings.items() if value is not None}
    if data.implicit and liked is not None:
        raise InputError("--liked is a rating, and the data holds events")
    fitted = given.fit()
    lists: Any = fitted.recommend_blocks(
        asked,
        n,
        candidates=offered,
        exclude=excluded,
        include_seen=include_seen,
        prob=prob,
        seed=seed,
        n_jobs=jobs,
        progress=not user,
        **settings,
    )
    if plot is not None:
        lists = list(lists)
        output.draw(plot, bt.plots.recommendations, lists[0])
    if output.chosen_format(format, output_path) == "table" and not data.implicit:
        lists = (block.drop(columns=["score_lower", "score_upper"]) for block in lists)
    output.emit(fitted, format, output_path, table=lists)


@opt.distributed
@opt.reads_all
def predict(
    source: SourceArgument,
    *,
    reader: opt.Reader,
    trust: opt.Trust = None,
    model: _ModelOption = None,
    pairs: Annotated[
        Path | None, opt.option("FILE", "File of user, item and perhaps time.")
    ] = None,
    user: Annotated[list[str] | None, opt.option("ID", "Or these users; may be repeated.")] = None,
    item: Annotated[
        list[str] | None, opt.option("ID", "Each with these items; may be repeated.")
    ] = None,
    picks: _PicksOption = None,
    allow_unknown: UnknownOption = False,
    prob: opt.Prob = 0.9,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Predict the ratings of pairs or, from events, the chances of picks, with intervals.

    Unknown ids in --pairs are answered as newcomers: basis marks them, and a warning counts them.
    """
    import pandas as pd

    if not (bool(user) == bool(item) == (pairs is None)):
        raise InputError("give either --pairs FILE, or both --user ID and --item ID")
    given = RatingsOrFit(source, reader, trust, model, seed, jobs, pairs)
    asked: Any = {"user": user, "item": item}
    if pairs is not None:
        asked = given.side_table(pairs, "user", "item", rating="number", time="time")
    remedy = None if allow_unknown or pairs is not None else UNKNOWN_REMEDY
    ids = {
        index.name: known_ids(index, asked[index.name], remedy).array
        for index in (given.data.users, given.data.items)
    }
    if pairs is None:
        table = pd.DataFrame({"user": ids["user"]}).merge(
            pd.Series(ids["item"], name="item"), "cross"
        )
    else:
        others = asked.filter(["time", *context_columns(given.saved)])
        table = pd.DataFrame(ids | {name: others[name].array for name in others}, copy=False)
    settings, fitted = given.picks(picks), given.fit()
    if given.data.implicit:
        rows: Any = fitted.predict(table, prob, n_jobs=jobs, **settings)
    else:
        rows = fitted.predict_blocks(table, prob, n_jobs=jobs, progress=pairs is not None)
    output.emit(fitted, format, output_path, table=rows)


@opt.distributed
@opt.reads_all
def explain(
    source: SourceArgument,
    *,
    user: Annotated[str, opt.option("ID", "Whose rating.")],
    item: Annotated[str, opt.option("ID", "Of which item.")],
    reader: opt.Reader,
    trust: opt.Trust = None,
    model: _ModelOption = None,
    reasons: Annotated[
        bool, typer.Option("--reasons", help="Give why it is listed, not the rating's parts.")
    ] = False,
    picks: _PicksOption = None,
    titles: _TitlesOption = None,
    allow_unknown: UnknownOption = False,
    plot: opt.Plot = None,
    prob: opt.Prob = 0.9,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Say why an item is listed, and who and what moved its predicted rating."""
    given = RatingsOrFit(source, reader, trust, model, seed, jobs, titles)
    who, what = (
        known_ids(index, [id], None if allow_unknown else UNKNOWN_REMEDY).iloc[0]
        for index, id in ((given.data.users, user), (given.data.items, item))
    )
    settings = {"titles": given.titles(titles), **given.picks(picks)}
    found = given.fit().explain(who, what, prob, **settings)
    if plot is not None:
        output.draw(plot, bt.plots.reasons if reasons else bt.plots.explanation, found)
    if reasons or given.data.implicit:
        is_own = given.data.implicit and output.chosen_format(format, output_path) == "table"
        return output.emit(found, format, output_path, table=None if is_own else found.reasons)
    chosen, parts = output.chosen_format(format, output_path), found.parts
    if chosen != "json":
        parts = parts.assign(path=parts["path"].map(_path_text, na_action="ignore"))
    output.emit(found, format, output_path, table=None if chosen == "table" else parts)


@opt.distributed
@opt.reads_all
def update(
    saved: FitArgument,
    save: SaveOption,
    reader: opt.Reader,
    ratings: Annotated[
        Path | None, opt.option("FILE", "New or changed ratings, or new events.")
    ] = None,
    trust: Annotated[Path | None, opt.option("FILE", "New or changed links.")] = None,
    jobs: opt.Jobs = -1,
) -> None:
    """Save a new fit that also knows more ratings, links and features, without fitting again."""
    if not any((ratings, trust, reader.user_features, reader.item_features)):
        raise InputError("give --ratings FILE, --trust FILE, or a file of features")
    if reader.scale is not None:
        raise InputError("--scale cannot change in an update")
    fitted = load_fit(saved)
    if reader.implicit and not fitted.data.implicit:
        raise InputError(f"{saved} was fitted to ratings, so --implicit does not apply")
    if set(reader.unrated_codes() or ()) - set(fitted.data.unrated_codes):
        raise InputError(f"{saved} was fitted without that --unrated; leave those rows out")
    columns = _EVENT_COLUMNS if fitted.data.implicit else _RATING_COLUMNS
    rated = ratings and reader.table(ratings, *columns, **context_options(fitted))
    links = trust and reader.links(trust)
    divisor = None if reader.max_weight is None else 1  # the reader has divided by it
    features = reader.features(fitted.data)
    save_and_show(fitted.update(rated, links, max_weight=divisor, **features, n_jobs=jobs), save)


def _path_text(path: Iterable[Any]) -> str:
    return " > ".join(map(str, path))
