"""A result as a table, in text and in HTML, from one list of cells."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from talweg.results.covariance import Covariance

MOST_ROWS = 200
_STRONG, _MOST_PAIRS = 0.8, 8  # the correlations that a summary lists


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
        covariance: Covariance | None,
        kind: str | None,
        level: float,
    ) -> Summary:
        shown, below = estimates[:MOST_ROWS], list[str]()
        if len(estimates) > MOST_ROWS:
            below.append(f"and {len(estimates) - MOST_ROWS:,} more parameters")
        if covariance is None:
            header, cells = ["estimate"], [[f"{estimate:.6g}"] for estimate in shown]
        else:
            header, ends = columns(kind, level), covariance.intervals(estimates, level)
            cells = [*map(with_interval, shown, covariance.errors, *ends)]
            below += remarks(covariance.measures, correlations(covariance, name))
        rows = [["parameter", *header], *([name(k), *row] for k, row in enumerate(cells))]
        return cls.table(above, rows, below + [f"note: {note}" for note in notes])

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


def columns(kind: str | None, level: float) -> list[str]:
    """The headers of `with_interval`."""
    return ["estimate", f"std. error ({kind})", f"{100 * level:g}% low", f"{100 * level:g}% high"]


def with_interval(estimate: float, error: float, low: float, high: float) -> list[str]:
    ends = [rounded(end, error)[0] for end in (low, high)]
    return [*rounded(estimate, error), *(ends if error > 0 else ["", ""])]


def correlations(
    covariance: Covariance, name: Callable[[int], str]
) -> list[tuple[str, str, float]]:
    """The strongest among the parameters that a summary shows."""
    which = np.flatnonzero(covariance.errors[:MOST_ROWS] > 0)
    errors = covariance.errors[which]
    matrix = np.triu(covariance.among(which) / errors / errors[:, None], 1)
    pairs = sorted(np.argwhere(abs(matrix) >= _STRONG), key=lambda pair: -abs(matrix[*pair]))
    return [(name(which[i]), name(which[j]), float(matrix[i, j])) for i, j in pairs[:_MOST_PAIRS]]


def remarks(measures: Mapping[str, float], pairs: list[tuple[str, str, float]]) -> list[str]:
    """The lines under a table."""
    lines = [", ".join(f"{name} {value:.7g}" for name, value in measures.items())]
    if pairs:
        listed = "; ".join(f"{one} and {other} {value:.3f}" for one, other, value in pairs)
        lines.append(f"strong correlations: {listed}")
    return [*filter(None, lines)]
