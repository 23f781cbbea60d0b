"""When two spellings of a column's name, or of a category, mean the same."""

import re
import unicodedata


def tidy(text: str) -> str:
    """The text as it is shown: composed accents, single spaces, none at the ends."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, width, or spaces for underscores."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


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
    return name_key(text).rstrip(".")
