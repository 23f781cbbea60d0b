"""A result as a table, in text and in HTML, from one list of cells."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

MOST_ROWS = 200


class Summary(str):
    """The text of the table. It shows unquoted at a prompt, and as HTML in a notebook."""

    _html: str

    @classmethod
    def of(
        cls,
        above: list[str],
        notes: list[str],
        name: Callable[[int], str],
        estimates: np.ndarray,
        errors: np.ndarray | None,
        kind: str | None,
    ) -> Summary:
        rows = [["parameter", "estimate"] + ([] if errors is None else [f"std. error ({kind})"])]
        for index, estimate in enumerate(estimates[:MOST_ROWS]):
            cells = [f"{estimate:.6g}"] if errors is None else rounded(estimate, errors[index])
            rows.append([name(index), *cells])
        below = [f"note: {note}" for note in notes]
        if len(estimates) > MOST_ROWS:
            below.insert(0, f"and {len(estimates) - MOST_ROWS:,} more parameters")
        return cls.table(above, rows, below)

    @classmethod
    def table(cls, above: list[str], rows: list[list[str]], below: list[str]) -> Summary:
        """The first of `rows` is the header."""
        from html import escape

        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
        summary = cls("\n\n".join("\n".join(part) for part in (above, lines, below) if part))

        def tagged(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows[1:])
        table = (
            f"<table><thead><tr>{tagged('th', rows[0])}</tr></thead><tbody>{body}</tbody></table>"
        )
        summary._html = tagged("p", above) + table + tagged("p", below)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def rounded(estimate: float, error: float) -> list[str]:
    """The error to three digits, and the estimate to the same decimal place."""
    if not (0 < error < math.inf and estimate):
        return [f"{estimate:.6g}", f"{error:.3g}"]
    place, lead = (math.floor(math.log10(abs(value))) for value in (error, estimate))
    if -6 <= place <= 6 and lead - place <= 9:
        return [f"{value:.{max(2 - place, 0)}f}" for value in (estimate, error)]
    return [f"{estimate:.{min(max(lead - place + 3, 2), 12)}g}", f"{error:.3g}"]
