"""From the text of options to their values."""

import math
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from talweg.cli.commands import Optimising, Reading, Values

if TYPE_CHECKING:
    from talweg.tables import Dialect


def runs(given: Optimising, **further: Any) -> dict[str, dict[str, Any]]:
    """The arguments for `talweg.minimize` that the user has set, for each rate asked for."""
    names = "method", "max_iter", "max_time", "tol", "starts", "seed", "checkpoint", "dtype"
    stated = {name: getattr(given, name) for name in names} | further
    shared = {name: value for name, value in stated.items() if value is not None}
    rates = [rate.strip() for rate in (given.learning_rate or "auto").split(",")]
    if len(rates) > 1 and given.checkpoint:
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


def dialect(given: Reading, also_missing: Collection[str] = ()) -> "Dialect":
    from talweg.tables import Dialect

    missing = (*also_missing, *split(given.missing))
    return Dialect(given.encoding, given.decimal, given.dates, given.sheet, missing)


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
    if "" in found:
        found = dict.fromkeys(names, found[""]) | found
    return {name: found[name] for name in names if name in found}


def by_level(entries: Values, names: Collection[str]) -> tuple[list[str], list[str]]:
    """The entries for whole parameters, and those for one level of these, such as a[Gentoo]=2."""
    items, starts = split(entries), tuple(f"{name}[" for name in names)
    single = [item for item in items if item.startswith(starts)]
    return [item for item in items if item not in single], single


def bounds(given: Optimising, names: list[str]) -> dict[str, dict[str, float]]:
    sides = {"lower": given.lower, "upper": given.upper}
    return {side: values(f"--{side}", entries, names) for side, entries in sides.items() if entries}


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
