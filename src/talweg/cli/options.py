"""The options that several commands share, and the reading of their values."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

if TYPE_CHECKING:
    from talweg.tables import Dialect


def _optimiser(help: str, **settings: Any) -> Any:
    return Option(help=help, rich_help_panel="Optimiser", **settings)


def _file(help: str) -> Any:
    return Option(help=help, rich_help_panel="Reading the file")


def output(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Output")


Values = list[str] | None
Start = Annotated[
    Values, _optimiser("A parameter's start, or a bare number for all.", metavar="NAME=NUMBER")
]
Lower = Annotated[Values, _optimiser("A lower bound, given like --start.", metavar="NAME=NUMBER")]
Upper = Annotated[Values, _optimiser("An upper bound, given like --start.", metavar="NAME=NUMBER")]
Method = Annotated[
    str | None,
    _optimiser("auto, gd, sgd, momentum, nesterov, adagrad, rmsprop, adam, lbfgs or newton."),
]
LearningRate = Annotated[
    str | None,
    _optimiser(
        "A number, auto, shrink, halve, steepest or backtrack; 0.1,0.6,1.2 compares several."
    ),
]
MaxIter = Annotated[int | None, _optimiser("The most iterations, or epochs when batched.")]
MaxTime = Annotated[float | None, _optimiser("The most seconds.")]
Tol = Annotated[float | None, _optimiser("The tolerance; 0 runs the whole budget.")]
Starts = Annotated[int | None, _optimiser("How many starting points to try.")]
Seed = Annotated[int, _optimiser("The same seed gives the same result.", min=0)]
Threads = Annotated[int | None, _optimiser("How many cores to use; all by default.")]
Checkpoint = Annotated[Path | None, _optimiser("A file from which the same command resumes.")]
BatchSize = Annotated[int | None, _optimiser("Rows per step.")]
Shuffle = Annotated[bool, _optimiser("Reshuffle the rows in every epoch.")]
Dtype = Annotated[Literal["float64", "float32"], _optimiser("The arithmetic.")]

Encoding = Annotated[str | None, _file("The encoding of a text file, such as cp1251.")]
Decimal = Annotated[Literal["point", "comma"] | None, _file("The decimal mark.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, _file("How to read 01/02/2024.")]
Sheet = Annotated[str | None, _file("The name of the spreadsheet's sheet.")]
Missing = Annotated[Values, _file("A cell that stands for a missing value, such as -999.")]

Json = Annotated[bool, output("Print JSON instead.", "--json")]
Plot = Annotated[Path | None, output("Draw a picture in this file.")]
Report = Annotated[
    Path | None, output("Write a page with the verdict and pictures to this HTML file.")
]

_PASSED_ON = "method max_iter max_time tol starts seed threads checkpoint batch_size dtype"


def runs(given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The arguments for `talweg.minimize` among a command's options, for each rate asked for."""
    shared = {name: given[name] for name in _PASSED_ON.split() if given.get(name) is not None}
    if not given.get("shuffle", True):
        shared["shuffle"] = False
    rates = [rate.strip() for rate in (given["learning_rate"] or "auto").split(",")]
    if len(rates) > 1 and "checkpoint" in shared:
        raise ValueError("--checkpoint keeps one run, so it takes one --learning-rate.")
    return {
        rate: shared
        | {"learning_rate": rate if rate.isalpha() else _number("--learning-rate", rate)}
        for rate in rates
    }


def _number(option: str, text: str) -> float:
    with suppress(ValueError):
        if not math.isnan(number := float(text.replace("−", "-"))):
            return number
    raise ValueError(f"{option} needs a number, not {text!r}.")


def named(entries: Values) -> list[str]:
    """The names that NAME=NUMBER entries give."""
    return [part.rpartition("=")[0].strip() for part in split(entries) if "=" in part]


def split(entries: Values, whole: Collection[str] = ()) -> list[str]:
    """The items of an option, repeated or joined by commas outside brackets and backticks.

    Those in `whole` are not split.
    """
    items: list[str] = []
    for entry in entries or []:
        parts = [""]
        for piece in [entry] if entry in whole else entry.split(","):
            last = parts[-1]
            if sum(map(last.count, "([")) > sum(map(last.count, ")]")) or last.count("`") % 2:
                parts[-1] += f",{piece}"
            else:
                parts.append(piece)
        items += filter(None, map(str.strip, parts))
    return items


def dialect(given: Mapping[str, Any]) -> "Dialect":
    """What the options state about the file."""
    from talweg.tables import Dialect

    stated = {name: given[name] for name in ("encoding", "decimal", "dates", "sheet")}
    return Dialect(**stated, missing=tuple(split(given["missing"])))


def values(option: str, entries: Values, names: list[str]) -> dict[str, float]:
    """NAME=NUMBER entries as a dict. One bare number stands for all the other names."""
    found: dict[str, float] = {}
    for entry in split(entries):
        name, _, number = (part.strip() for part in entry.rpartition("="))
        if name and name not in names:
            raise ValueError(f"{option} names {name!r}, but the parameters are {', '.join(names)}.")
        if name in found:
            raise ValueError(
                f"{option} gives {name or 'a bare number'} twice. Give each parameter once, as in "
                f"{option} {names[0]}=1.5."
            )
        found[name] = _number(option, number)
    if "" in found and len(found) > len(names):
        raise ValueError(f"{option} has a bare number, but every parameter is named already.")
    return {name: found.get(name, found.get("", 0.0)) for name in names if {name, ""} & set(found)}


def by_level(entries: Values, names: Collection[str]) -> tuple[list[str], list[str]]:
    """The entries for whole parameters, and those for one level of these, such as a[Gentoo]=2."""
    items, starts = split(entries), tuple(f"{name}[" for name in names)
    single = [item for item in items if item.startswith(starts)]
    return [item for item in items if item not in single], single


def bounds(given: Mapping[str, Any], names: list[str]) -> dict[str, dict[str, float]]:
    sides = [side for side in ("lower", "upper") if given[side]]
    return {side: values(f"--{side}", given[side], names) for side in sides}


def check_outputs(inputs: list[Path], *outputs: Path | None) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace one another."""
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        if path.resolve() in taken or any(
            path.exists() and other.exists() and path.samefile(other) for other in inputs
        ):
            raise ValueError(f"{path} is named twice, and writing to it would overwrite it.")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(f"{path} cannot be written: it is a folder, or its folder is missing.")
        taken.append(path.resolve())
