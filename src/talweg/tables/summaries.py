"""Rows that sum up a table and are no observations, known by their labels or by their values."""

import re
from collections.abc import Callable, Sequence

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
FORMULAS: dict[str, Callable[[np.ndarray], float]] = {
    "sum": np.sum,
    "mean": np.mean,
    "standard deviation": lambda values: values.std(ddof=1),
    "median": np.median,
    "standard error": lambda values: values.std(ddof=1) / len(values) ** 0.5,
}


def statistic_in(label: str) -> str:
    """The word for a statistic, such as "average" in "Class average"; empty if there is none."""
    found = _STATISTIC.fullmatch(label)
    return (found[1] or found[2]).lower() if found else ""


def misses(statistic: str, lines: Sequence[np.ndarray], row: int) -> dict[int, float]:
    """By column, how many standard deviations a row lies from a statistic of the rows above it.

    Empty unless the row holds that statistic, to the digits that it shows, in each column that
    varies. `lines` has one array for each column.
    """
    found = {}
    for at, line in enumerate(lines):
        above, value = line[:row][~np.isnan(line[:row])], line[row]
        if np.isnan(value) or not len(above) or not np.ptp(above):
            continue
        digits = len(np.format_float_positional(value, 12, trim="-").partition(".")[2])
        if (miss := abs(FORMULAS[statistic](above) - value)) > 0.51 * 10.0**-digits:
            return {}
        found[at] = miss / above.std()
    return found
