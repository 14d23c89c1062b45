"""Options that commands share, and the decorators that add whole groups of them."""

import inspect
import re
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayestrust.cli.signatures import Command, keyword_parameters, with_signature
from bayestrust.core.checks import check_prob
from bayestrust.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from bayestrust.data import Dataset


class Formats(StrEnum):
    """The values of --format."""

    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"


def _checked_prob(prob: float) -> float:
    check_prob(prob, "--prob")
    return prob


def option(metavar: str, help: str, *names: str) -> Any:
    """An option that takes a value, and whose help shows no default."""
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Ratings = Annotated[Path, typer.Argument(help="File of user, item, rating and optionally time.")]
Trust = Annotated[
    Path | None, typer.Option("--trust", help="File of source, target and optionally weight.")
]
Format = Annotated[
    Formats | None, typer.Option("--format", help="By default a table, or what --output ends in.")
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write to this .csv, .json or .parquet file.")
]
Plot = Annotated[Path | None, option("FILE", "Also draw it, as .png, .svg or .pdf.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same result.")]
Prob = Annotated[
    float, typer.Option("--prob", callback=_checked_prob, help="Probability that intervals hold.")
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", help="Cores to use; -1 means all.")]
_Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")
]


@dataclass(frozen=True)
class Reader:
    """How to read the input files. Each field becomes an option."""

    columns: Annotated[
        str | None,
        option("LIST", "Columns by name (user=who,item=film) or in order (user,item,-,rating)."),
    ] = None
    trust_columns: Annotated[str | None, option("LIST", "The same, for the trust file.")] = None
    scale: Annotated[str | None, option("LOW,HIGH", "The scale's ends, or every level.")] = None
    unrated: Annotated[str | None, option("CODES", "Ratings that mean 'not rated', as -1.")] = None
    implicit: Annotated[
        bool, typer.Option("--implicit", help="The rows are events, such as clicks, not ratings.")
    ] = False
    user_features: Annotated[Path | None, option("FILE", "A column user, and any others.")] = None
    item_features: Annotated[Path | None, option("FILE", "A column item, and any others.")] = None
    max_weight: Annotated[float | None, option("W", "Link weights are divided by this.")] = None
    sep: Annotated[str | None, option("TEXT", "Field separator, or 'tab' or 'space'.")] = None
    decimal: Annotated[str | None, option("MARK", "Decimal mark: a point or a comma.")] = None
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether the columns have names.")
    ] = None
    date_format: Annotated[str | None, option("FORMAT", "Such as %d/%m/%Y.")] = None
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Such as cp1252.")] = "utf-8"

    @property
    def divisor(self) -> float:
        return 1.0 if self.max_weight is None else self.max_weight

    def dataset(self, ratings: Path, trust: Path | None = None) -> "Dataset":
        """A file of ratings, and perhaps one of links."""
        from bayestrust.data import read

        return read(
            ratings,
            trust,
            scale=_numbers(self.scale, "--scale", "1,5"),
            unrated=self.unrated_codes(),
            implicit=self.implicit,
            user_features=self.user_features,
            item_features=self.item_features,
            max_weight=self.divisor,
            columns=_columns(self.columns),
            trust_columns=_columns(self.trust_columns),
            **self._layout(),
        )

    def features(self, data: "Dataset") -> dict[str, "pd.DataFrame"]:
        """The files of features that were named, as the arguments that add them to `data`."""
        from bayestrust.data.io.read import read_features

        found = {}
        for side in ("user", "item"):
            if (path := getattr(self, name := f"{side}_features")) is not None:
                labels = known.label_columns if (known := getattr(data, name)) else ()
                found[name] = read_features(path, side, labels, **self._layout())
        return found

    def links(self, path: Path) -> "pd.DataFrame":
        """A file of links. Beside a ratings file, its columns are those of --trust-columns."""
        from bayestrust.data import read_links

        columns = _columns(self.trust_columns)
        return read_links(path, max_weight=self.divisor, columns=columns, **self._layout())

    def links_alone(self, path: Path) -> "pd.DataFrame":
        """A file of links with no ratings beside it, so that --columns applies to it."""
        for name in ("scale", "unrated"):
            if getattr(self, name) is not None:
                raise InputError(f"--{name} is for ratings, and {path} holds links")
        return replace(self, trust_columns=self.columns or self.trust_columns).links(path)

    def table(
        self,
        path: Path,
        required: Mapping[str, str] | None = None,
        optional: Mapping[str, str] | None = None,
        **others: Any,
    ) -> "pd.DataFrame":
        """Any other file; see `read_table`."""
        from bayestrust.data import read_table

        columns = _columns(self.columns)
        return read_table(path, required, optional, columns=columns, **others, **self._layout())

    def column_names(self, path: Path) -> list[str]:
        """The names in a file's header, if it has one."""
        from bayestrust.data.io.read import column_names

        return column_names(path, **self._layout())

    def unrated_codes(self) -> list[float] | None:
        """The value of --unrated, as numbers."""
        return _numbers(self.unrated, "--unrated", "-1")

    def side_table(
        self, path: Path, *ids: str, optional: Mapping[str, str] | None = None
    ) -> "pd.DataFrame":
        """A small file beside the main one, whose encoding and form of dates it shares."""
        reader = Reader(encoding=self.encoding, date_format=self.date_format)
        try:
            return reader.table(path, dict.fromkeys(ids, "id"), optional)
        except InputError as error:
            cause, *advice = re.split(r"; (?=[^;]*\(--(?!encoding|date-format))", str(error))
            if not advice:
                raise
            raise InputError(f"{cause}; save it as CSV with the header {','.join(ids)}") from error

    def _layout(self) -> dict[str, Any]:
        names = ("sep", "decimal", "header", "date_format", "encoding")
        return {name: getattr(self, name) for name in names}


def time_of(text: str | None) -> float | str | None:
    """The value of --at: a number if it is one, and otherwise a date as it was written."""
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _numbers(text: str | None, option: str, example: str) -> list[float] | None:
    try:
        return None if text is None else [float(mark) for mark in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers such as {example}; got {text!r}") from None


def _columns(text: str | None) -> dict[str, str] | list[str] | None:
    """The value of --columns as `read` takes it: "a=b,c=d" is a dict, and "a,b" a list."""
    if text is None:
        return None
    parts = [[side.strip() for side in part.split("=", 1)] for part in text.split(",")]
    if len({len(part) for part in parts}) > 1:
        raise InputError(f"give columns all as field=name or all in order; got {text!r}")
    return {part[0]: part[1] for part in parts} if "=" in text else [part[0] for part in parts]


_FOR_RECOMMENDERS = ("implicit", "user_features", "item_features")


def reads_all(command: Command) -> Command:
    """Replace the parameter `reader` with the options for ratings or events, links and features."""
    return _with_reader(command, ())


def reads(command: Command) -> Command:
    """As `reads_all`, for a command that takes only ratings and links."""
    return _with_reader(command, _FOR_RECOMMENDERS)


def reads_table(command: Command) -> Command:
    """As `reads`, for a command that reads neither ratings nor links."""
    return _with_reader(
        command, ("trust_columns", "scale", "unrated", "max_weight", *_FOR_RECOMMENDERS)
    )


def _with_reader(command: Command, unused: Collection[str]) -> Any:
    """Replace the parameter `reader` with one option for each field of `Reader` but `unused`."""
    added = [p for p in keyword_parameters(Reader) if p.name not in unused]

    def run(**values: Any) -> Any:
        given = {parameter.name: values.pop(parameter.name) for parameter in added}
        return command(**values, reader=Reader(**given))

    return with_signature(
        command, run, [p for p in keyword_parameters(command) if p.name != "reader"] + added
    )


def distributed(command: Command) -> Command:
    """Add --scheduler, which sends the command's parallel work to a Dask cluster."""

    def run(scheduler: str | None = None, **values: Any) -> Any:
        import bayestrust

        with nullcontext() if scheduler is None else bayestrust.cluster(scheduler):
            return command(**values)

    added = inspect.Parameter(
        "scheduler", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_Scheduler
    )
    return with_signature(command, run, [*keyword_parameters(command), added])
