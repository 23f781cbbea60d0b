"""Rows that sum up a table and are no observations, known by their labels or by their values."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap

import numpy as np

_TOTALS = r"totals?|totale|totaal|sum|summe|gesamt|insgesamt|mean|mittelwert|moyenne"
_AVERAGES = r"average|avg|median|(?:std?|standard)[. _]*(?:dev|deviation|err|error)"

# These are too doubtful to take for a category where they stand alone.
TOTAL = re.compile(rf"(?i)((grand|sub|overall|column)[- ]?)?({_TOTALS})(\W*|\s*[(±].*)")
SUBTOTAL = re.compile(r"(?i)sub[- ]?totals?\b.*")
# These may be names or grades, so it takes more than the label to leave their row out.
_STATISTIC = re.compile(
    r"(?i)\W*(s\.?d|std|s\.?e\.?m?|rsd|cv|var|variance|min|max|minimum|maximum|range|n|count)\W*"
    rf"|(?:.*\W|sub|grand)?({_TOTALS}|{_AVERAGES})(?:\W.*)?"
)
_FORMULAS: dict[str, Callable[[np.ndarray], float]] = {
    "sum": np.sum,
    "mean": np.mean,
    "standard deviation": lambda values: values.std(ddof=1),
    "standard error": lambda values: values.std(ddof=1) / len(values) ** 0.5,
    "median": np.median,
    "minimum": np.min,
    "maximum": np.max,
    "count": len,
}
_NEIGHBOURS = 3  # So many of the nearest values give a column's density at a value.


def statistic_in(label: str) -> str:
    """The word for a statistic, such as "average" in "Class average"; empty if there is none."""
    found = _STATISTIC.fullmatch(label)
    return (found[1] or found[2]).lower() if found else ""


def held(lines: Sequence[np.ndarray], row: int, end: int) -> dict[str, float]:
    """The statistics of the rows before `end` that a row holds, to the digits that it shows, in
    each column that varies; each with the chance that an observation would agree so well.

    `lines` has one array for each column.
    """

    def varied() -> Iterator[tuple[np.ndarray, float]]:
        for line in lines:
            above = line[:end][~np.isnan(line[:end])]
            if not np.isnan(line[row]) and len(above) and np.ptp(above):
                yield above, line[row]

    return {
        name: math.prod(starmap(_chance, varied()))
        for name, formula in (_FORMULAS if any(varied()) else {}).items()
        if all(
            abs(formula(above) - value) <= 0.51 * _last_digit(value) for above, value in varied()
        )
    }


def _last_digit(value: float) -> float:
    return 10.0 ** -len(np.format_float_positional(value, 12, trim="-").partition(".")[2])


def _chance(values: np.ndarray, value: float) -> float:
    """That one more of these values rounds to this one, by the nearest-neighbour density.

    One more point of an even grid is a setting like the others, and shows nothing.
    """
    steps = np.diff(np.unique([*values, value]))
    if np.isclose(steps.min(), np.median(steps), atol=0) and values.min() <= value <= values.max():
        return 1.0
    distances, half = np.sort(np.abs(values - value)), _last_digit(value) / 2
    reach = max(distances[:_NEIGHBOURS][-1], half)
    return float(np.mean(distances <= reach) * half / reach)
