"""The commands that work on links alone: a model of them, and everyone's global trust."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from bayestrust.cli import options as opt
from bayestrust.cli import output
from bayestrust.core.errors import InputError

_Seeds = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="A user who is known to be honest; may be repeated."),
]


@opt.distributed
@opt.reads
def links(
    file: Annotated[Path, typer.Argument(help="Signed links, or a saved fit.", metavar="FILE")],
    *,
    reader: opt.Reader,
    add: Annotated[
        Path | None, opt.option("FILE", "New or changed links, to update the fit with.")
    ] = None,
    save: Annotated[
        Path | None, opt.option("FILE", "Where the fit goes, such as links.nc.")
    ] = None,
    pairs: Annotated[
        Path | None, opt.option("FILE", "Sources, targets and optionally times.")
    ] = None,
    explain: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="SOURCE TARGET", help="Give the reasons for one pair's prediction."),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --explain: when the link is given.")
    ] = None,
    seeds: _Seeds = None,
    prob: opt.Prob = 0.9,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Model signed links: give reputations, predict --pairs, or --explain one pair."""
    import bayestrust as bt
    from bayestrust.core.storage.netcdf import looks_saved

    if sum(asked is not None for asked in (pairs, explain, seeds)) > 1:
        raise InputError("give one of --pairs, --explain and --seeds, which is for reputations")
    if at is not None and explain is None:
        raise InputError("--at goes with --explain; give --pairs a column time instead")
    asked = pairs and reader.side_table(pairs, "source", "target", optional={"time": "time"})
    if not looks_saved(file):
        fit = bt.fit_links(reader.links_alone(file), seed=seed, n_jobs=jobs)
        fit = replace(fit, max_weight=reader.divisor)  # the reader has divided by it
    elif not isinstance(fit := bt.load(file), bt.trust.LinkFit):
        raise InputError(f"{file} holds a saved {type(fit).__name__}, not a fit of links")
    if add is not None:
        divisor = (fit.max_weight or 1) if reader.max_weight is None else reader.max_weight
        new = replace(reader, max_weight=divisor).links_alone(add)
        kept = fit.max_weight or divisor
        fit = replace(fit.update(new, max_weight=1, n_jobs=jobs), max_weight=kept)
    if save is not None:
        fit.save(save)
    result: Any
    if asked is not None:
        result = fit.predict(asked, prob, n_jobs=jobs)
    elif explain is not None:
        result = fit.explain(*explain, time=opt.time_of(at), prob=prob)
    else:
        result = fit.reputation(prob, seeds=seeds, n_jobs=jobs)
    output.emit(result, format, output_path)


@opt.distributed
@opt.reads
def global_trust(
    file: Annotated[Path, typer.Argument(help="Links, signed or not.", metavar="FILE")],
    *,
    reader: opt.Reader,
    seeds: _Seeds = None,
    damping: Annotated[float, typer.Option(help="The share of trust that is passed on.")] = 0.85,
    draws: Annotated[int, typer.Option(help="Draws for the intervals; 0 for none.")] = 200,
    rings: Annotated[bool, typer.Option("--rings", help="List only the members of rings.")] = False,
    prob: opt.Prob = 0.9,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Score everyone by the trust that reaches them from seed accounts, and find rings."""
    import bayestrust as bt

    graph = reader.links_alone(file)
    found = bt.trust.global_trust(
        graph, seeds, damping=damping, prob=prob, draws=draws, seed=seed, n_jobs=jobs
    )
    if rings:
        found = found[found["ring"] > 0].sort_values("ring", kind="stable")
    output.emit(found, format, output_path)
