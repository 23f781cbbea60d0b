"""Arithmetic typed by a user, parsed into a program of NumPy calls. Nothing is run as Python."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

MAX_LENGTH = 20_000
MAX_NESTING = 100
CONSTANTS = {"pi": np.pi, "e": np.e}


def _special(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return function


_NUMPY_NAMES = (
    "abs sign sqrt cbrt square exp expm1 log log1p log2 log10 sin cos tan arcsin arccos arctan "
    "sinh cosh tanh arcsinh arccosh arctanh"
)
# A name's function and its number of arguments; None is two or more.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    **{name: (getattr(np, name), 1) for name in _NUMPY_NAMES.split()},
    **{f"a{name}": (getattr(np, f"arc{name}"), 1) for name in ("sin", "cos", "tan")},
    **{name: (_special(name), 1) for name in ("erf", "erfc", "gammaln")},
    **{name: (getattr(np, name), 2) for name in ("hypot", "arctan2", "logaddexp")},
    "ln": (np.log, 1),
    "sigmoid": (lambda x: np.exp(-np.logaddexp(0.0, np.negative(x))), 1),
    "pow": (np.power, 2),
    "min": (lambda *values: reduce(np.minimum, values), None),
    "max": (lambda *values: reduce(np.maximum, values), None),
}
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_TOKEN = re.compile(
    r"""(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)
      | (?P<name>[^\W\d]\w*|`[^`]+`)
      | (?P<sign>\*\*|\S)""",
    re.VERBOSE,
)
_SPELLINGS = {"**": "^", "−": "-", "×": "*", "·": "*", "÷": "/"}


class Indexed(NamedTuple):
    """`a[site]`: the parameter's entry for the level that the column has."""

    parameter: str
    column: str


# A number or a name pushes a value; a function pops its arguments and pushes its result.
Step = float | str | Indexed | tuple[Callable[..., Any], int]


@dataclass(frozen=True)
class Expression:
    """A parsed expression. Call it with a value for each name; `pi` and `e` may be left out."""

    text: str
    steps: tuple[Step, ...]

    @property
    def names(self) -> list[str]:
        """The names used, in order of first appearance."""
        parts = (step if isinstance(step, Indexed) else [step] for step in self.steps)
        return list(dict.fromkeys(one for part in parts for one in part if isinstance(one, str)))

    @property
    def indexed(self) -> list[Indexed]:
        return list(dict.fromkeys(step for step in self.steps if isinstance(step, Indexed)))

    def __call__(self, values: Mapping[str, Any]) -> Any:
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, float):
                stack.append(step)
            elif isinstance(step, str):
                stack.append(values[step] if step in values else CONSTANTS[step])
            elif isinstance(step, Indexed):
                stack.append(values[step.parameter][values[step.column].astype(np.intp)])
            else:
                function, count = step
                stack[-count:] = [function(*stack[-count:])]
        return stack[0]


def parse(text: str) -> Expression:
    """Parse `text`, or raise a ValueError that points at the first thing wrong with it."""
    return _Parser(text).rest()


def parse_formula(text: str) -> tuple[str, Expression]:
    """Parse `target = expression` into the target's text and the expression."""
    parser = _Parser(text)
    first = parser.ahead[-1]
    if not any(token.text in ("=", "~") for token in parser.ahead):
        parser.refuse(first, "a formula starts with a column and '=', as in y = a*x + b")
    parser.sum()
    target = text[: parser.ahead[-1].position].strip()
    if not parser.accept("=", "~"):
        parser.unexpected(parser.ahead[-1], "an operator or '='")
    if len(parser.steps) == 1:
        target = target.strip("`")
    parser.steps, parser.takes_indices = [], True
    expression = parser.rest()
    for parameter, column in expression.indexed:
        roles = [name for pair in expression.indexed for name in pair]
        if roles.count(parameter) > 1 or {parameter, column} & set(expression.steps):
            raise ValueError(
                f"The formula has {parameter}[{column}], so {parameter} can have no other use, and "
                f"{column} none outside brackets."
            )
    return target, expression


class _Token(NamedTuple):
    kind: str | None
    text: str
    position: int


class _Parser:
    """Recursive descent that writes postfix steps, so a long sum needs no deep recursion."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(
                f"The expression is too long: {len(text):,} characters, "
                f"and the limit is {MAX_LENGTH:,}."
            )
        self.text = text
        self.steps: list[Step] = []
        self.depth = 0
        self.takes_indices = False
        self.ahead = [_Token("end", "", len(text))] + [
            _Token(match.lastgroup, _SPELLINGS.get(match[0], match[0]), match.start())
            for match in reversed(list(_TOKEN.finditer(text)))
        ]

    def take(self) -> _Token:
        return self.ahead.pop() if len(self.ahead) > 1 else self.ahead[0]

    def accept(self, *signs: str) -> str | None:
        return self.take().text if self.ahead[-1].text in signs else None

    def refuse(self, token: _Token, problem: str) -> NoReturn:
        first = max(0, token.position - 35)
        excerpt = re.sub(r"\s", " ", self.text[first : token.position + 35])
        raise ValueError(
            f"Cannot read the expression at position {token.position + 1}: {problem}.\n"
            f"  {excerpt}\n  {' ' * (token.position - first)}^"
        )

    def unexpected(self, token: _Token, wanted: str) -> NoReturn:
        found = "the end" if token.kind == "end" else repr(token.text[:30])
        hint = ". Put a name that holds a dot in backticks" if token.text == "." else ""
        self.refuse(token, f"expected {wanted}, found {found}{hint}")

    def rest(self) -> Expression:
        self.sum()
        if self.ahead[-1].kind != "end":
            self.unexpected(self.ahead[-1], "an operator (+ - * / ^)")
        return Expression(self.text, tuple(self.steps))

    def sum(self) -> None:
        self.product()
        while sign := self.accept("+", "-"):
            self.product()
            self.steps.append((_OPERATORS[sign], 2))

    def product(self) -> None:
        self.factor()
        while sign := self.accept("*", "/"):
            self.factor()
            self.steps.append((_OPERATORS[sign], 2))

    def factor(self) -> None:
        """A signed power. Powers group from the right and bind before a sign: -2^2 is -4."""
        if self.depth > MAX_NESTING:
            self.refuse(self.ahead[-1], f"it is nested more than {MAX_NESTING} deep")
        self.depth += 1
        if sign := self.accept("+", "-"):
            self.factor()
            if sign == "-":
                self.negate()
        else:
            self.atom()
            if self.accept("^"):
                self.factor()
                self.steps.append((np.power, 2))
        self.depth -= 1

    def negate(self) -> None:
        if isinstance(last := self.steps[-1], float):
            self.steps[-1] = -last
        else:
            self.steps.append((np.negative, 1))

    def atom(self) -> None:
        token = self.take()
        if token.kind == "number":
            if np.isinf(number := float(token.text)):
                self.refuse(token, "this number is too large")
            self.steps.append(number)
        elif token.kind == "name" and self.accept("("):
            self.call(token)
        elif token.kind == "name" and self.takes_indices and self.accept("["):
            self.index(token)
        elif token.kind == "name":
            self.steps.append(token.text.strip("`"))
        elif token.text == "(":
            self.sum()
            self.close()
        else:
            self.unexpected(token, "a number, a name or '('")

    def index(self, name: _Token) -> None:
        if name.text in FUNCTIONS:
            self.refuse(name, f"a function takes round brackets, as in {name.text}(x)")
        if (column := self.take()).kind != "name":
            self.unexpected(column, "a column of categories")
        if not self.accept("]"):
            self.unexpected(self.ahead[-1], "']'")
        self.steps.append(Indexed(name.text.strip("`"), column.text.strip("`")))

    def call(self, name: _Token) -> None:
        if name.text not in FUNCTIONS:
            similar = get_close_matches(name.text.lower(), FUNCTIONS, n=1)
            hint = f"did you mean {similar[0]}" if similar else "a product needs a '*'"
            self.refuse(name, f"{name.text[:30]!r} is not a known function ({hint})")
        function, wanted = FUNCTIONS[name.text]
        count = 0
        while count == 0 or self.accept(","):
            self.sum()
            count += 1
        self.close()
        if count != (wanted or max(count, 2)):
            self.refuse(name, f"{name.text} takes {wanted or '2 or more'} argument(s), not {count}")
        self.steps.append((function, count))

    def close(self) -> None:
        if not self.accept(")"):
            self.unexpected(self.ahead[-1], "an operator or ')'")
