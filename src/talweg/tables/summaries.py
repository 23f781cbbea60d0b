"""Rows that sum up a table and are no observations, known by their labels or by their values."""

import math
import re
from collections.abc import Iterable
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
_NEIGHBOURS = 3  # So many of the nearest values give a column's density at a value.


def statistic_in(label: str) -> str:
    """The word for a statistic, such as "average" in "Class average"; empty if there is none."""
    found = _STATISTIC.fullmatch(label)
    return (found[1] or found[2]).lower() if found else ""


def held(columns: Iterable[np.ndarray], row: int, end: int) -> dict[str, float]:
    """The statistics of the rows before `end` that a row holds in each column that varies; each
    with the chance that an observation would agree so well. Most rows fail in the first column."""
    names: list[str] = []
    varied: list[tuple[np.ndarray, float]] = []
    for values in columns:
        above, value = values[:end], values[row]
        if (gaps := np.isnan(above)).any():
            above = above[~gaps]
        if np.isnan(value) or not len(above) or (above == above[0]).all():
            continue
        names = [name for name in _statistics(above, value) if name in names or not varied]
        if not names:
            return {}
        varied.append((above, value))
    return dict.fromkeys(names, math.prod(starmap(_chance, varied)))


def _statistics(values: np.ndarray, value: float) -> list[str]:
    """The statistics of the values that give this one, to the digits that it shows."""
    count, total, rounding = len(values), values.sum(), 0.51 * _last_digit(value)
    centred = values - total / count
    deviation = math.sqrt(centred @ centred / (count - 1))
    # A median takes long to find, and it has no more than half of the values on either side.
    sides = np.count_nonzero(values < value - rounding), np.count_nonzero(values > value + rounding)
    statistics = {
        "sum": total,
        "mean": total / count,
        "standard deviation": deviation,
        "standard error": deviation / math.sqrt(count),
        "median": np.median(values) if 2 * max(sides) <= count else np.nan,
        "minimum": values.min(),
        "maximum": values.max(),
        "count": count,
    }
    return [name for name, statistic in statistics.items() if abs(statistic - value) <= rounding]


def _last_digit(value: float) -> float:
    return 10.0 ** -len(np.format_float_positional(value, 12, trim="-").partition(".")[2])


def _chance(values: np.ndarray, value: float) -> float:
    """That one more of these values rounds to this one, by the nearest-neighbour density.

    One more point of an even grid is a setting like the others, and shows nothing. Round values,
    such as prices, come again more often than their density says: as often as the others do.
    """
    steps = np.diff(np.unique(np.append(values, value)))
    if np.isclose(steps.min(), np.median(steps), atol=0) and values.min() <= value <= values.max():
        return 1.0
    distances, half = np.sort(np.abs(values - value)), _last_digit(value) / 2
    reach = max(distances[:_NEIGHBOURS][-1], half)
    by_density = float(np.mean(distances <= reach) * half / reach)
    distinct, counts = np.unique(values, return_counts=True)
    if value not in distinct:
        return by_density
    repeats = counts[counts > 1].sum() / len(values)  # Good and Turing's chance of a known value.
    return max(by_density, repeats / len(distinct))
