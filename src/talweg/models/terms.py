"""What a model is made of: columns, expressions of columns, and their interactions."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from talweg.models.expression import CONSTANTS, Expression, parse
from talweg.tables import Source

MAX_FACTORS = 8
_COLON = re.compile(r":(?=(?:[^`]*`[^`]*`)*[^`]*$)")  # Outside backticks.


@dataclass(frozen=True)
class Variable:
    """A column, or an expression with the column that each of its names stands for."""

    text: str
    inputs: tuple[tuple[str, str], ...] = ()
    expression: Expression | None = None

    @property
    def columns(self) -> list[str]:
        return [column for _, column in self.inputs] if self.expression else [self.text]

    def __call__(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        if self.expression is None:
            return columns[self.text]
        with np.errstate(all="ignore"):
            return self.expression({name: columns[column] for name, column in self.inputs})


@dataclass(frozen=True)
class Term:
    """The product of some variables. If `full`, a category's first level has a coefficient too."""

    factors: tuple[Variable, ...]
    full: bool = False


def plain(column: str) -> Term:
    return Term((Variable(column),))


def columns_of(terms: list[Term]) -> list[str]:
    """The columns used, in order of first appearance."""
    used = (column for term in terms for factor in term.factors for column in factor.columns)
    return list(dict.fromkeys(used))


def mentioned(text: str) -> list[str]:
    """Every name that this text may mean, before the table's columns are known."""
    names = [text]
    for part in _COLON.split(text):
        names.append(part)
        with suppress(ValueError):
            names += parse(part).names
    return list(dict.fromkeys(names))


def variable(text: str, source: Source) -> Variable:
    """The column of this name or, if there is none, the expression."""
    text = text.strip()
    if source.has(text) or not re.search(r"[-+*/^(`]", text):
        return Variable(source.column(text))
    try:
        expression = parse(text)
    except ValueError as error:
        is_name = re.fullmatch(r"[^()]* \([^()]*\)", text)  # Such as "Time (s)".
        raise ValueError(source.lack(text) + ("" if is_name else f"\n{error}")) from None
    names = [name for name in expression.names if source.has(name) or name not in CONSTANTS]
    if not any(map(source.has, names)) and "`" not in text:
        raise ValueError(source.lack(text))
    inputs = tuple((name, source.column(name)) for name in names)
    if len(expression.steps) == 1 and inputs:
        return Variable(inputs[0][1])
    return Variable(text, inputs, expression)


def term(text: str, source: Source) -> Term:
    """A variable, or an interaction such as age:sex."""
    parts = [text] if source.has(text) else _COLON.split(text)
    if len(parts) > MAX_FACTORS:
        raise ValueError(f"{text!r} has over {MAX_FACTORS} factors, which is the limit.")
    factors = tuple(variable(part, source) for part in parts)
    if len(set(factors)) < len(factors):
        raise ValueError(f"{text!r} has a factor twice. A square is written as in x^2.")
    return Term(factors)


def identified(terms: list[Term], categories: Collection[str]) -> list[Term]:
    """Terms that give each combination of levels its own effect, and none twice.

    A category's coefficients are differences from its first level, which need the term without
    that category. Where that term is lacking, `age:sex` gives every sex a slope. With several
    categories, the lacking terms are added.
    """

    def split(one: Term) -> tuple[list[Variable], frozenset[Variable]]:
        levelled = [factor for factor in one.factors if factor.text in categories]
        return levelled, frozenset(one.factors).difference(levelled)

    spanned = {frozenset[Variable](), *(frozenset(one.factors) for one in terms)}
    found: dict[frozenset[Variable], Term] = {}
    for one in terms:
        levelled, numeric = split(one)
        full = len(levelled) == 1 and numeric not in spanned
        for size in range(len(levelled)):
            for some in combinations(levelled, size):
                if (lower := numeric.union(some)) not in spanned and not full:
                    found[lower] = Term(tuple(each for each in one.factors if each in lower))
                spanned.add(lower)
        found.setdefault(frozenset(one.factors), Term(one.factors, full))
    return list(found.values())
