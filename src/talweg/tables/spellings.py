"""The ways in which one row may spell the names of the columns.

A header is written for people, so it may start with a mark or a label that is no name, and may be
split otherwise than its data. All ways are listed here, and `headers` takes one that fits.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MARK = re.compile(r"\s*(?:[#%!;@*]+|//)\s*")  # That of a comment.
_LABEL = re.compile(r"\s*[#%!;@*/\s]*\w[\w ]*[:=]\s*")  # "Data:", "# VARIABLES ="
_KEYWORD = re.compile(r"\s*(?:[#~][A-Z]|(?:#!|[A-Z]+:)\s*[A-Z]+)\s+")  # "#L", "#! FIELDS"
_SEPARATORS = [re.compile(pattern) for pattern in (r"\t+", ",", ";", r"\|", r"\s\s+")]
_WORD_AND_UNIT = re.compile(r'"[^"]*"|\S+(?:\s+(?:\([^)]*\)|\[[^\]]*\]))?')


class Spelling(NamedTuple):
    names: list[str]
    split_as_data: bool = True


def spellings(cells: list[str], line: str, in_comment: bool) -> Iterator[Spelling]:
    """Likelier ones come first. `in_comment` says that the line above starts as this one does."""
    if not cells:
        return
    first, *rest = cells
    mark = _MARK.match(first)
    bare = first[mark.end() :] if mark else first
    # "% fat" is a name, unless the lines above show that "%" starts a comment.
    if mark and bare and bare not in rest and ("#" in mark[0] or in_comment):
        yield Spelling([bare, *rest])
    yield Spelling(cells)
    if mark and not bare:
        yield Spelling(rest)
    if (label := _LABEL.match(first) or _KEYWORD.match(first)) and first[label.end() :]:
        yield Spelling([first[label.end() :], *rest])
    if rest and not any(rest):  # Padding shows that the row is split as the data is.
        return
    starts = [found.end() for prefix in (_MARK, _LABEL, _KEYWORD) if (found := prefix.match(line))]
    for start in [*starts, 0]:
        for names in _splits(line[start:].strip().strip("|").strip()):
            yield Spelling(names, split_as_data=False)


def _splits(text: str) -> Iterator[list[str]]:
    for separator in _SEPARATORS:
        if len(names := separator.split(text)) > 1:
            yield [name.strip(' "') for name in names]
    yield [name.strip('"') for name in _WORD_AND_UNIT.findall(text)]
