"""What the commands print. The user's text is never read as markup or as terminal codes."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from talweg.files import replacing

if TYPE_CHECKING:
    from talweg import Result

NOT_CONVERGED, BAD_INPUT = 1, 2
Block = str | list[list[str]]  # A line of text, or a table whose first row is its header.
# The library's names for its options, and for parameters as in weights[0, 1].
_TERMS = re.compile(
    r"\b(?:(?P<option>max_iter|max_time|batch_size|learning_rate|(?:l1|l2|tol|method|starts)(?==))=?"
    r"|\w+\[[\d, ]+\]|bias\b)"
)


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def inert(label: Any) -> Any:
    """A label as CSV text that no spreadsheet takes for a formula, and no terminal for a code."""
    if not isinstance(label, str):
        return label
    is_number = label.startswith("-") and label[1:].replace(".", "", 1).isdecimal()
    is_formula = label.startswith(tuple("=+-@＝＋－＠")) and not is_number
    return printable(f"'{label}" if is_formula else label)


@contextmanager
def opened(path: Path | None) -> Iterator[TextIO]:
    """Standard output; or else this file, which is replaced only once all is written."""
    if path is None:
        yield sys.stdout
        return
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        yield file


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print a header and rows. No cell is ever cut short to fit the window."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    header, *body = [[Text(printable(cell)) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, cell in enumerate(header):
        table.add_column(cell, justify="right" if position else "left")
    for row in body:
        table.add_row(*row)
    Console(width=100_000, file=sys.stdout).print(table)
    print()


def print_json(content: Any) -> None:
    """Print strict JSON, in which a number that is not finite is null."""

    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(content), indent=2))


def translated(text: str, params: Container[str], names: Mapping[str, str] | None) -> str:
    """A message in the command's terms: its options, and these `names` for parameters."""

    def translate(match: re.Match[str]) -> str:
        if match["option"] and match["option"] not in params:
            return "--" + match[0].replace("_", "-").replace("=", " ")
        return (names or {}).get(match[0], match[0])

    return _TERMS.sub(translate, text)


def verdict(result: Result, names: Mapping[str, str] | None = None) -> dict[str, Any]:
    """How a run ended."""
    texts = result.message, *result.notes
    message, *notes = (translated(text, result.params, names) for text in texts)
    return {
        "status": str(result.status),
        "converged": result.converged,
        "message": message,
        "cost": float(result.cost),
        "iterations": int(result.iterations),
        "evaluations": int(result.evaluations),
        "notes": notes,
    }


def notes(content: Mapping[str, Any]) -> list[str]:
    return [f"note: {note}" for note in content["notes"]]


def print_notes(texts: Iterable[str]) -> None:
    """On standard error, where standard output is for a program to read."""
    for text in texts:
        print(f"note: {printable(text)}", file=sys.stderr)


def show(content: Mapping[str, Any], blocks: list[Block], as_json: bool) -> None:
    """Print the content as JSON, or else the blocks and then its verdict."""
    if as_json:
        print_json(content)
        return
    for block in [*blocks, content["message"], *notes(content)]:
        if isinstance(block, str):
            print(printable(block))
        else:
            _print_table(block)


def best(results: Mapping[str, Result]) -> str:
    """The rate of the run to report: the quickest that converged, or else the lowest."""

    def rank(rate: str) -> tuple[bool, bool, float]:
        result = results[rate]
        measure = result.iterations if result.converged else result.cost
        return not result.converged, result.status == "diverged", measure

    return min(results, key=rank)


def comparison(results: Mapping[str, Result]) -> dict[str, Any]:
    """The JSON fields that compare several rates; none for one."""
    runs = [{"learning_rate": rate} | verdict(result) for rate, result in results.items()]
    return {"learning_rate": best(results), "runs": runs} if len(runs) > 1 else {}


def comparison_blocks(content: Mapping[str, Any]) -> list[Block]:
    if "runs" not in content:
        return []
    rows = [
        [run["learning_rate"], run["status"], f"{run['iterations']:,}", f"{run['cost']:.6g}"]
        for run in content["runs"]
    ]
    header = ["learning rate", "status", "iterations", "cost"]
    return [[header, *rows], f"With the learning rate {content['learning_rate']}:"]
