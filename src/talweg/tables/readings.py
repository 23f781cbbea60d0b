"""The ways in which text spells numbers and dates.

A reading turns an array of trimmed, non-empty texts into floats, or raises ValueError if any of
them does not follow it.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.tables.arrays import contains, distinct, flags, floats, swap

EPOCH = datetime(1899, 12, 30)  # So a date is the number that spreadsheets store for it.
MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# These can be real categories, so they are missing only among numbers and dates.
MISSING_NUMBER = MISSING | {"none", "nil", "missing", "-", "--", "–", "—", "."}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.?[- ]{_MONTH}[-, ]+\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
)
_MOMENT = rf"(?i)^(?P<day>{_DAY})(?:(?:T|,? +)(?P<time>\d\d?:\d\d.*))?$"
# A number, perhaps with a currency before it or a unit after it, but no rank or band: 2nd, 50+.
_QUANTITY = (
    r"(?i)[-+−(~≈$€£¥₹ ]*(?:(?:usd|eur|gbp|chf|us\$|r\$|rs|about|approx|ca)\.? ?)?"
    r"[.,]?\d(?:[\d.,' ]*\d)?(?:e[-+]?\d+)?"
    r"(?!st$|nd$|rd$|th$|[+_])(?:\D{1,15}(?<=m)[23]|\D{1,15})?"
)


def kind_of(counts: dict[str, int]) -> str:
    """Whether texts with these counts are meant as "number", "date" or "category".

    Half of the cells, or of the distinct texts, decide: the others are then mistakes to report.
    """
    counts = {text: count for text, count in counts.items() if text.lower() not in MISSING_NUMBER}
    for kind, pattern in (("date", _MOMENT), ("number", _QUANTITY)):
        alike = [count for text, count in counts.items() if re.fullmatch(pattern, text)]
        if alike and (2 * sum(alike) >= sum(counts.values()) or 2 * len(alike) >= len(counts)):
            return kind
    return "category"


def days(moments: pa.Array) -> np.ndarray:
    """Arrow dates or timestamps as days since the epoch, in UTC if they have a zone."""
    zone = getattr(moments.type, "tz", None)
    microseconds = floats(moments.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64()))
    return microseconds / 86_400e6 + (datetime(1970, 1, 1) - EPOCH).days


def _numbers(cells: pa.Array, decimal: str, thousands: str) -> np.ndarray:
    if not contains(cells, thousands):
        with suppress(ValueError):
            return floats(cells if decimal == "." else swap(cells, decimal, "."))
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    groups = f"[{thousands} '’]"
    whole = rf"(\d*|[1-9]\d?\d?({groups}\d\d\d)+)"
    pattern = rf"^[-+]?{whole}([{decimal}]\d*)?([eE][-+]?\d+)?$"
    if not flags(pc.match_substring_regex(cells, pattern)).all():
        raise ValueError("not a number")
    return floats(swap(pc.replace_substring_regex(cells, groups, ""), decimal, "."))


@lru_cache(maxsize=1 << 16)
def _day(text: str, order: str) -> int:
    words = " ".join(word[:3] if word.isalpha() else word for word in re.findall(r"\w+", text))
    for layout in ("%Y %m %d", f"{order} %Y", f"{order} %y", "%d %b %Y", "%d %b %y", "%b %d %Y"):
        with suppress(ValueError):
            return (datetime.strptime(words, layout) - EPOCH).days
    raise ValueError("not a date")


@lru_cache(maxsize=1 << 17)
def _share_of_day(text: str) -> float:
    text = unicodedata.normalize("NFKC", text).upper().replace(" ", "").replace("UTC", "Z")
    if text.endswith(("AM", "PM")):
        clock = datetime.strptime(text, "%I:%M:%S%p" if text.count(":") > 1 else "%I:%M%p").time()
    else:
        clock = time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", text or "00:00"))
    seconds = 3600 * clock.hour + 60 * clock.minute + clock.second + clock.microsecond / 1e6
    offset = clock.utcoffset()
    return (seconds - (offset.total_seconds() if offset else 0)) / 86_400


def _dates(cells: pa.Array, order: str) -> np.ndarray:
    for zone in (None, "UTC"):
        with suppress(ValueError):
            cells[:1].cast(pa.timestamp("us", zone))  # A cast that fails on every cell is slow.
            return days(cells.cast(pa.timestamp("us", zone)))
    parts = pc.extract_regex(cells, _MOMENT)
    if parts.null_count:
        raise ValueError("not a date")
    dates, which_date = distinct(parts.field("day"))
    times, which_time = distinct(parts.field("time"))
    whole_days = np.array([_day(text, order) for text in dates])
    return whole_days[which_date] + np.array([_share_of_day(text) for text in times])[which_time]


# For each kind of column, its readings by the value of the option that chooses between them.
READINGS: dict[str, dict[str, Callable[[pa.Array], np.ndarray]]] = {
    "number": {
        "point": partial(_numbers, decimal=".", thousands=","),
        "comma": partial(_numbers, decimal=",", thousands="."),
    },
    "date": {
        "day-first": partial(_dates, order="%d %m"),
        "month-first": partial(_dates, order="%m %d"),
    },
}
