"""The ways in which text spells numbers, dates and times.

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

from talweg.tables.arrays import contains, distinct, floats, matches, swap

EPOCH = datetime(1899, 12, 30)  # So a date is the number that spreadsheets store for it.
MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# These can be real categories, so they are missing only among numbers and dates.
MISSING_NUMBER = (
    MISSING
    | {"none", "nil", "missing", "-nan", "–", "—", "…", ":"}
    | {mark * count for mark in "-.*" for count in range(1, 25)}
)
DECIMAL_MARKS = {"point": ".", "comma": ","}
PADDING = ' \t\xa0"\0\x1a'  # Around a cell, these do not count.
SIGN = r"(?:(?:US|R|A|C|NZ|HK)?\$|[€£¥₹₩%]|USD|EUR|GBP|CHF)"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.?[-/ ]{_MONTH}[-/, ]+\d\d(?:\d\d)?|\d\d{_MONTH}\d{{4}}"
    rf"|{_MONTH}[- ]\d\d?,?[- ]\d{{4}}|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?)"
)
_PERIOD = (  # A month or a quarter.
    rf"(?:[12]\d{{3}}(?:[-/m](?:0[1-9]|1[0-2])|m[1-9]|[- ]?q[1-4]|[- ]{_MONTH})"
    rf"|(?:(?:0?[1-9]|1[0-2])/|{_MONTH}[- ]|q[1-4][- ])[12]\d{{3}})"
)
# 20240131, also as pandas and NumPy write it among floats.
_BASIC_DAY = r"^(\d)\.?(\d{3})(\d\d)(\d\d)(?:\.0*|0*[eE]\+?0?7)?$"
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? +)?"
MOMENT = rf"{_WEEKDAY}(?P<day>{_DAY}|{_PERIOD})(?:(?:T|,? +)(?P<time>\d\d?:\d\d.*))?"
TIME = r"\d+:[0-5]\d(?::[0-5]\d)?(?:[.,]\d+)?(?:\s?[ap]m)?"
# Fortran's D comes with a point or a sign, unlike that of a code such as 1D2.
EXPONENT = r"(?:(?:e|\.\d*d)[-+]?\d+|d[-+]\d+)?"
# A number, perhaps with a currency, an uncertainty or a unit, but no rank or band: 2nd, 50+.
_QUANTITY = (
    rf"(?:[-+−(~≈ ]|{SIGN})*(?:(?:rs|about|approx|ca)\.? ?)?"
    rf"[.,]?\d(?:[\d.,'’ ]*\d)?{EXPONENT}(?: ?(?:±|\+/?-) ?[\d.,]+)?"
    r"(?!st$|nd$|rd$|th$|[+_])(?:\D{1,15}(?<=m)[23]|\D{1,15})?"
)
# The characters that show a spelling, its pattern, and its plain form.
_RESPELLINGS = (
    ("#", r"\s+#.*", ""),  # A remark.
    ("(", r"^\(\s*([\d.,].*?)\s*\)$", r"-\1"),  # Accountants' brackets.
    ("-", r"^(\d.*[.,]\d+)-$", r"-\1"),  # A ledger's minus. Without decimals, 2- is a grade.
    ("dD", r"[dD]([-+]?\d+)$", r"e\1"),  # Fortran's exponent.
)


def kind_of(counts: dict[str, int]) -> str:
    """Whether texts with these counts are meant as "number", "date", "time" or "category".

    Half of the cells, or of the distinct texts, decide: the others are then mistakes to report.
    """
    counts = {text: count for text, count in counts.items() if text.lower() not in MISSING_NUMBER}
    if _are_times(counts):
        return "time"
    if all(map(_is_season, counts)):
        return "category"
    for kind, pattern in (("date", MOMENT), ("number", _QUANTITY)):
        alike = [count for text, count in counts.items() if re.fullmatch(pattern, text, re.I)]
        if alike and (2 * sum(alike) >= sum(counts.values()) or 2 * len(alike) >= len(counts)):
            return kind
    return "category"


def are_unique(counts: dict[str, int]) -> bool:
    """Whether texts with these counts repeat too seldom to be categories."""
    cells = sum(counts.values())
    return cells >= 5 and len(counts) > 0.9 * cells


def _are_times(counts: dict[str, int]) -> bool:
    """Scores and ratios look like times, so one must be written as only times are: not 1:10."""
    times = [text for text in counts if re.fullmatch(TIME, text, re.I)]
    clocked = not all(re.fullmatch(r"[1-9]\d*:[1-9]\d", text) for text in times)
    return len(times) > 0.8 * len(counts) and (clocked or are_unique(counts))


def _is_season(text: str) -> bool:
    """Whether it may be a year and the next, as 2010-11 is."""
    found = re.fullmatch(r"(\d{4})[-/](\d\d)", text)
    return bool(found and (int(found[1]) + 1) % 100 == int(found[2]))


def days(moments: pa.Array) -> np.ndarray:
    """Arrow dates or timestamps as days since the epoch, in UTC if they have a zone."""
    zone = getattr(moments.type, "tz", None)
    microseconds = floats(moments.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64()))
    return microseconds / 86_400e6 + (datetime(1970, 1, 1) - EPOCH).days


def sign_of(text: str) -> str:
    """The cell's currency sign or percent sign, if it has one."""
    return found[0] if (found := re.search(SIGN, text.partition("#")[0])) else ""


def without_sign(cells: pa.Array, sign: str) -> pa.Array:
    """The cells without this sign. One that lacks it becomes empty, which no reading takes."""
    cells = pc.replace_substring_regex(cells, f"^[^{sign[-1]}]*$", "")
    cells = pc.replace_substring_regex(
        cells, rf"[\s\pZ]*\Q{sign}\E[\s\pZ]*", "", max_replacements=1
    )
    return pc.replace_substring_regex(cells, "^-$", "0")  # Accountants write no money as "$ -".


def _numbers(cells: pa.Array, decimal: str) -> np.ndarray:
    thousands = "," if decimal == "." else "."
    if not contains(cells, thousands):
        with suppress(ValueError):
            return floats(cells if decimal == "." else swap(cells, decimal, "."))
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    for marks, written, plain in _RESPELLINGS:
        if any(contains(cells, mark) for mark in marks):
            cells = pc.replace_substring_regex(cells, written, plain)
    groups = f"[{thousands} '’]"
    whole = rf"(\d*|[1-9]\d?\d?({groups}\d\d\d)+)"
    pattern = rf"^[-+]?{whole}([{decimal}]\d*)?([eE][-+]?\d+)?$"
    if not matches(cells, pattern).all():
        raise ValueError("not a number")
    return floats(swap(pc.replace_substring_regex(cells, groups, ""), decimal, "."))


@lru_cache(maxsize=1 << 16)
def _day(text: str, order: str) -> int:
    """The date as words and numbers alone, with a quarter as its first month, for `strptime`."""
    text = re.sub(r"(?i)q([1-4])", lambda quarter: f" {3 * int(quarter[1]) - 2}", text)
    words = " ".join(re.findall(r"\d+|(?<![^\W\d])[^\W\d]{3}", text))
    months = "%Y %m", "%m %Y", "%Y %b", "%b %Y"
    named = "%d %b %Y", "%d %b %y", "%b %d %Y", "%Y %b %d"
    dates = "%Y %m %d", f"{order} %Y", f"{order} %y", *named
    for layout in months if words.count(" ") == 1 else dates:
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


@lru_cache(maxsize=1 << 17)
def _time(text: str) -> float:
    """A time of day, or a time elapsed, in days. 12:30 is hours, but 12:30.5 is minutes."""
    if not re.fullmatch(TIME, text, re.I):
        raise ValueError("not a time")
    if text[-1].isalpha():
        return _share_of_day(text)
    parts = text.replace(",", ".").split(":")
    units = (60, 1) if len(parts) == 2 and "." in parts[1] else (3600, 60, 1)
    return sum(unit * float(part) for unit, part in zip(units, parts, strict=False)) / 86_400


def _times(cells: pa.Array) -> np.ndarray:
    texts, which = distinct(cells)
    return np.array([_time(text) for text in texts])[which]


def has_short_year(text: str) -> bool:
    return not re.search(r"\d{4}", re.split(r"\d:", text)[0])


def years(values: np.ndarray) -> list[int]:
    """The year of each count of days."""
    dates = np.datetime64(EPOCH, "D") + values.astype(int)
    return (dates.astype("datetime64[Y]").astype(int) + 1970).tolist()


def _dates(cells: pa.Array, order: str) -> np.ndarray:
    for zone in (None, "UTC"):
        with suppress(ValueError):
            cells[:1].cast(pa.timestamp("us", zone))  # A cast that fails on every cell is slow.
            return days(cells.cast(pa.timestamp("us", zone)))
    cells = pc.replace_substring_regex(cells, _BASIC_DAY, r"\1\2-\3-\4")
    parts = pc.extract_regex(cells, f"(?i)^{MOMENT}$")  # Arrow itself reads only ISO 8601.
    if parts.null_count:
        raise ValueError("not a date")
    dates, which_date = distinct(parts.field("day"))
    times, which_time = distinct(parts.field("time"))
    whole_days = np.array([_day(text, order) for text in dates])
    return whole_days[which_date] + np.array([_share_of_day(text) for text in times])[which_time]


# For each kind of column, its readings by the value of the option that chooses between them.
READINGS: dict[str, dict[str, Callable[[pa.Array], np.ndarray]]] = {
    "number": {name: partial(_numbers, decimal=mark) for name, mark in DECIMAL_MARKS.items()},
    "date": {
        "day-first": partial(_dates, order="%d %m"),
        "month-first": partial(_dates, order="%m %d"),
    },
    "time": {"clock": _times},
}
