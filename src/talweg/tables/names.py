"""Names and labels: how they are shown, and when two spellings mean the same."""

import re
import unicodedata
from collections.abc import Iterable


def tidy(text: str) -> str:
    """The text as it is shown: composed accents, single spaces, none at the ends."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def name_key(name: str) -> str:
    """Equal for names that differ only in a leading '#', or as labels may."""
    return _folded(name).lstrip("# ") or _folded(name)


def _folded(text: str) -> str:
    """Equal for texts that differ only in letter case, width, or spaces for underscores."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())


def label(text: str) -> str:
    """The category that a cell stands for. Formats disagree on True or TRUE, and on 3 or 3.0."""
    text = tidy(text)
    if quoted := re.fullmatch(r'"([^"]*)"', text):
        text = quoted[1]
    if text.lower() in ("true", "false"):
        return text.lower()
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)\.0+", text)) else text


def label_key(text: str) -> str:
    """Equal for labels of which one may be a slip for the other."""
    return _folded(text).rstrip(".")


def excerpt(cells: Iterable[str]) -> str:
    """The start of a row, for a message."""
    text = ", ".join(filter(None, map(tidy, cells)))
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


def span(first: int, last: int) -> str:
    return f"row {first}" if first == last else f"rows {first} to {last}"
