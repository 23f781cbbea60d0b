"""The ways in which one row may spell the names of the columns."""

import re
from collections.abc import Iterator

# What a header may start with: a comment's mark, a label such as "Data:" or "VARIABLES =", or a
# keyword such as "#L" or "#! FIELDS".
_MARK = re.compile(r"\s*(?:[#%!;@*]+|//)\s*")
_LABEL = re.compile(r"\s*(?:[#%!;@*/\s]*\w[\w ]*[:=]|[#~][A-Z]\s)\s*")
_KEYWORD = re.compile(r"(?:#!|[A-Z]+:)\s*[A-Z]+\s+")
_SEPARATORS = [re.compile(pattern) for pattern in (r"\t+", ",", ";", r"\|", r"\s\s+")]
_WORD_AND_UNIT = re.compile(r'"[^"]*"|\S+(?:\s+(?:\([^)]*\)|\[[^\]]*\]))?')
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-%#1]?|(?:°|deg ?)[CF]?|\S+/\S+"
    r"|[pnuµμmckMG]?(?:s|m|g|V|A|W|J|N|K|L|M|Hz|Pa|Ohm|Ω|mol|bar|eV)|sec|min|h|ppm|rad|dB"
    r"|(?i:(?:second|minute|hour|day|volt|amp|ampere|watt|degree|percent|count)s?)"
)


def spellings(cells: list[str], line: str, in_comment: bool) -> Iterator[tuple[list[str], bool]]:
    """Lists of names, each with whether it is split as the rows are. Likelier ones come first."""
    if not cells:
        return
    first, *rest = cells
    mark = _MARK.match(first)
    bare = first[mark.end() :] if mark else first
    # "% fat" is a name, unless the lines above show that "%" starts a comment.
    if mark and bare and bare not in rest and ("#" in mark[0] or in_comment):
        yield [bare, *rest], True
    yield cells, True
    if mark and not bare:
        yield rest, True
    if (label := _LABEL.match(first)) and first[label.end() :]:
        yield [first[label.end() :], *rest], True
    starts = [found.end() for start in (_MARK, _LABEL, _KEYWORD) if (found := start.match(line))]
    for text in (line[start:].strip().strip("|").strip() for start in starts or [0]):
        yield from _splits(text)
    if starts:
        yield from _splits(line.strip())


def _splits(text: str) -> Iterator[tuple[list[str], bool]]:
    for separator in _SEPARATORS:
        if len(names := separator.split(text)) > 1:
            yield [name.strip(' "') for name in names], False
    yield [name.strip('"') for name in _WORD_AND_UNIT.findall(text)], False


def is_units(cells: list[str]) -> bool:
    """Whether most of the cells are units of measure."""
    return 2 * sum(bool(_UNIT.fullmatch(cell.strip())) for cell in cells) > len(cells)
