"""Commands that ask whether this causes that."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from bayestrust.cli import options as opt
from bayestrust.cli import output
from bayestrust.core.errors import ConvergenceWarning, DataWarning, InputError


class Kind(StrEnum):
    generative = "generative"
    preventive = "preventive"


class Show(StrEnum):
    graphs = "graphs"
    edges = "edges"
    families = "families"
    sensitivity = "sensitivity"


class ShowOne(StrEnum):
    measures = "measures"
    strength = "strength"
    sensitivity = "sensitivity"


_Observations = Annotated[Path, typer.Argument(help="File with a 0/1 column for each variable.")]
_Prior = Annotated[
    str, typer.Option(metavar="TEXT", help="uniform, 'beta(A,B)' or sparse-strong, on the weights.")
]
_Count = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="How many trials each row stands for.")
]
_Interventions = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Names the variables that each row set.")
]


@opt.reads_table
def support(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="A B C D | FILE",
            help="Counts of: effect with the cause, none with it, effect without it, none without "
            "it. Or a file of trials.",
        ),
    ],
    *,
    reader: opt.Reader,
    kind: Annotated[Kind, typer.Option(help="What the cause may do.")] = Kind.generative,
    prior: _Prior = "uniform",
    cause: Annotated[str, typer.Option(metavar="COLUMN", help="In a file of trials.")] = "cause",
    effect: Annotated[str, typer.Option(metavar="COLUMN", help="In a file of trials.")] = "effect",
    count: _Count = None,
    show: Annotated[
        ShowOne | None,
        typer.Option(help="By default strength as a table, and measures in other formats."),
    ] = None,
    prob: opt.Prob = 0.9,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Does one cause act on one effect, and how strongly?"""
    from bayestrust import causal
    from bayestrust.causal.priors import parse_prior

    table: Any
    if len(data) == 1:
        trials = reader.table(Path(data[0]))
        table = causal.count_trials(trials, cause, effect, count=count)
    else:
        try:
            a, b, c, d = map(float, data)
        except ValueError:
            raise InputError(f"give four counts or one file; got {' '.join(data)}") from None
        table = [[a, b], [c, d]]
    result = causal.estimate_cause(table, kind.value, prior=parse_prior(prior), prob=prob)
    if show == ShowOne.sensitivity:
        output.emit(causal.prior_sensitivity(result), format, output_path)
    elif show == ShowOne.measures or (
        not show and output.chosen_format(format, output_path) != "table"
    ):
        measures = result.measures.to_frame().T.assign(probability=result.probability)
        output.emit(result, format, output_path, table=measures)
    else:
        output.emit(result, format, output_path)


@opt.distributed
@opt.reads_table
def compare(
    observations: _Observations,
    *,
    graphs: Annotated[
        str,
        typer.Argument(
            help="A TOML file of rival graphs, or one of: one-cause, two-causes, confounding, "
            "mediation, direction."
        ),
    ],
    reader: opt.Reader,
    rename: Annotated[
        str | None,
        typer.Option(
            metavar="LIST", help="The graphs' variables as columns: cause=drug,effect=rash."
        ),
    ] = None,
    prior: _Prior = "uniform",
    interventions: _Interventions = None,
    count: _Count = None,
    show: Annotated[Show, typer.Option(help="Which table to give.")] = Show.graphs,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Which of several causal graphs do the observations favour?"""
    from bayestrust import causal
    from bayestrust.causal.priors import parse_prior

    pairs = [part.partition("=") for part in rename.split(",")] if rename else []
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f"--rename takes variable=column, separated by commas; got {rename!r}")
    rivals = causal.read_graphs(graphs, {old.strip(): new.strip() for old, _, new in pairs})
    rows = reader.table(observations)
    with warnings.catch_warnings():
        if show != Show.sensitivity:  # the result's own notes say the same
            warnings.simplefilter("ignore", DataWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
        result = causal.compare_graphs(
            rows,
            rivals,
            prior=parse_prior(prior),
            interventions=interventions,
            count=count,
            seed=seed,
            n_jobs=jobs,
        )
    if show == Show.sensitivity:
        output.emit(causal.prior_sensitivity(result, n_jobs=jobs), format, output_path)
    else:
        table = None if show == Show.graphs else getattr(result, show.value)
        output.emit(result, format, output_path, table=table)


@opt.distributed
@opt.reads_table
def causes(
    observations: _Observations,
    *,
    effect: Annotated[str, typer.Option(metavar="COLUMN", help="The variable to explain.")],
    reader: opt.Reader,
    among: Annotated[
        str | None, typer.Option(metavar="LIST", help="Candidates; by default all other columns.")
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="By default a cause may be either.")] = None,
    max_causes: Annotated[int | None, typer.Option(help="Leave out larger sets.")] = None,
    prior: _Prior = "uniform",
    interventions: _Interventions = None,
    count: _Count = None,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    format: opt.Format = None,
    output_path: opt.Output = None,
) -> None:
    """Which of several candidates are causes of one effect?"""
    from bayestrust import causal
    from bayestrust.causal.priors import parse_prior

    result = causal.find_causes(
        reader.table(observations),
        effect,
        None if among is None else [name.strip() for name in among.split(",")],
        kind="either" if kind is None else kind.value,
        prior=parse_prior(prior),
        max_causes=max_causes,
        interventions=interventions,
        count=count,
        seed=seed,
        n_jobs=jobs,
    )
    output.emit(result, format, output_path)
