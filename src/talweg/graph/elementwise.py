"""The table of elementwise operations: each one's NumPy meaning and its partial derivatives.

Operands broadcast and promote as in NumPy. A Python number becomes a constant.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.graph.node import (
    OPERATORS,
    Kind,
    Linear,
    Node,
    Operand,
    Operation,
    constant,
    make,
)
from talweg.graph.views import (
    broadcast,
    common_shape,
    long_axis_last,
    reshape,
    unbroadcast,
    uniform,
)

BOOL, INTEGER, REAL = Kind
_FLOAT64 = np.dtype(float)
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B₂, B₄, ...
ASYMPTOTIC = 10  # from here on, the gamma functions' series in those numbers are exact to rounding


class Elementwise(Operation):
    """`partials[k](result, *inputs)` is the derivative by input k. No partials means zero."""

    def __init__(
        self,
        name: str,
        meaning: Callable[..., Any],
        *partials: Callable[..., Operand],
        least: Kind = REAL,  # operands are promoted to at least this kind
        result: Kind | None = None,  # that of the operands, by default
        simplify: Callable[..., Node | None] | None = None,
        linear: Linear = Linear.NONE,
    ) -> None:
        self.name, self.meaning, self.partials = name, meaning, partials
        self.least, self.result, self.simplify, self.linear = least, result, simplify, linear
        OPERATORS[name] = self

    def __call__(self, *operands: Operand) -> Node:
        inputs = _promote(operands, self.least)
        return self._make(inputs, inputs[-1].kind if self.result is None else self.result)

    def _make(self, inputs: Sequence[Node], kind: Kind, detail: Any = None) -> Node:
        shape, operations = inputs[0].shape, set()
        for x in inputs:
            operations.add(x.operation)
            if x.shape != shape:
                shape = common_shape(shape, x.shape)
        if broadcast in operations:  # the shapes imply it, so do the work first and repeat that
            inputs = [x.inputs[0] if x.operation is broadcast else x for x in inputs]
            return broadcast(self._make(inputs, kind, detail), shape)
        if self.simplify and (node := self.simplify(*inputs)):
            return broadcast(node, shape)
        node = make(self, inputs, shape, kind, detail)
        if operations != {constant} or self in (share, total, roundoff):
            return node
        with np.errstate(all="ignore"):  # constant folding
            return constant(self.function(node, _FLOAT64)(*[x.detail for x in inputs]))

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        outer = self in (add, subtract, multiply) and all(x.size < node.size for x in node.inputs)
        if outer and (allocate := long_axis_last(np.empty, node, real)):
            ufunc = getattr(np, self.name)
            return lambda a, b: ufunc(a, b, out=allocate())
        return self.meaning

    def unguarded(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return (multiply if self is chain else self).function(node, real)

    def pull(self, node: Node, adjoint: Node, position: int) -> Node | None:
        part = self.times_slope(node, adjoint, position)
        return None if part is None else unbroadcast(part, node.inputs[position].shape)

    def times_slope(self, node: Node, adjoint: Node, position: int) -> Node | None:
        """An adjoint or a tangent, times the derivative by one input."""
        if not self.partials:
            return None
        slope = self.partials[position](node, *node.inputs)
        if slope == 1:
            return adjoint
        return -adjoint if slope == -1 else chain(adjoint, slope)

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        aligned = [
            reshape(new, (*new.shape, 1)) if new.ndim == old.ndim > 0 else new
            for old, new in zip(node.inputs, inputs, strict=True)
        ]
        return self.rebuild(node, aligned)


def _promote(operands: Sequence[Operand], least: Kind) -> list[Node]:
    nodes = [x if isinstance(x, Node) else constant(x) for x in operands]
    kinds = {x.kind for x in nodes}
    return nodes if kinds == {REAL} else [cast(x, max(least, *kinds)) for x in nodes]


class Cast(Elementwise):
    """Another kind. A real becomes an integer by truncation, and anything but zero is true."""

    def __call__(self, x: Node, kind: Kind) -> Node:  # type: ignore[override]
        if x.kind is kind:
            return x
        return ~equal(x, 0) if kind is BOOL else self._make([x], kind, kind)

    def linear_groups(self, node: Node) -> list[range]:
        return [range(1)] if node.kind is REAL else []

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return operator.methodcaller("astype", node.kind.dtype(real))


class Select(Elementwise):
    """`np.where`. The side that is not chosen gets an adjoint of exactly zero."""

    def __call__(self, condition: Node, yes: Operand, no: Operand) -> Node:  # type: ignore[override]
        sides = _promote((yes, no), BOOL)
        return self._make([cast(condition, BOOL), *sides], sides[0].kind)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return np.where if node.shape else lambda condition, yes, no: yes if condition else no

    def times_slope(self, node: Node, adjoint: Node, position: int) -> Node:
        condition = node.inputs[0]
        return self(condition, adjoint, 0) if position == 1 else self(condition, 0, adjoint)


class Extreme(Elementwise):
    """The larger or the smaller operand. A tie splits the adjoint in half."""

    def times_slope(self, node: Node, adjoint: Node, position: int) -> Node:
        this, other = node.inputs[position], node.inputs[1 - position]
        wins = this > other if self is maximum else this < other
        return select(wins, adjoint, select(equal(this, other), 0.5 * adjoint, 0))


class Marker(Elementwise):
    """An identity that marks where a value enters (`share`) or leaves (`total`) a tile of rows.

    `total(x)` is the sum of x over all tiles, and `share(x)` is x in every tile. So each is the
    other's derivative, and derivatives of a sum over rows are again sums over rows.
    """

    def times_slope(self, node: Node, adjoint: Node, position: int) -> Node:
        return (total if self is share else share)(adjoint)


class Polygamma(Elementwise):
    """The derivative of log Γ of order `order + 1`."""

    def __call__(self, x: Operand, order: int) -> Node:  # type: ignore[override]
        (x,) = _promote([x], REAL)
        return _trigamma(x) if order == 1 else self._make([x], REAL, order)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        if node.detail == 0:
            return from_scipy("psi")
        return lambda x: from_scipy("polygamma")(node.detail, x).astype(real)


def _trigamma(x: Node) -> Node:
    """Composed, as every Hessian of a count model needs it and SciPy's is ten times slower.

    ψ′(x) = Σ 1/(x + j)², whose tail is a series in Bernoulli's numbers. A negative x is reflected:
    ψ′(x) + ψ′(1 − x) = π² / sin²(πx).
    """
    size = select(x < 0, 1.0 - x, x)
    inverse, series = 1.0 / (size + ASYMPTOTIC), constant(0.0)
    for number in reversed(BERNOULLI):
        series = (series + number) * square(inverse)
    tail = inverse * (1.0 + 0.5 * inverse + series)
    value = sum((1.0 / square(size + j) for j in reversed(range(ASYMPTOTIC))), tail)
    return select(x < 0, square(math.pi / sin(math.pi * (x - rint(x)))) - value, value)


def _inverse_mills_ratio(y: Node, x: Node) -> Node:
    """φ(x) / Φ(x), given y = log Φ(x). By its series where the exponent would cancel."""
    far = x < -100.0
    t = 1.0 / square(select(far, x, 1.0))
    series = -x * (1.0 + t * (1.0 - t * (2.0 - 10.0 * t)))
    return select(far, series, exp(_LOG_NORMAL_PEAK - 0.5 * square(x) - y))


def _over_squared_radius(z: Node, a: Node, b: Node) -> Node:
    inverse = 1.0 / hypot(a, b)
    return z * inverse * inverse


def from_scipy(name: str) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        from scipy import special

        return getattr(special, name)(*arguments)

    return function


def _chain(a: Any, b: Any) -> Any:
    return np.where((a == 0) | (b == 0), 0, a * b)[()]


def _absorb(a: Any, b: Any) -> Any:
    return np.where(a == 0, 0, a * b)[()]


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _simplify_add(a: Node, b: Node) -> Node | None:
    if b.operation is negative:
        return a - b.inputs[0]
    if uniform(b) == 0:
        return a
    return b if uniform(a) == 0 else None


def _simplify_subtract(a: Node, b: Node) -> Node | None:
    if uniform(b) == 0:
        return a
    return -b if uniform(a) == 0 else None


def _simplify_multiply(a: Node, b: Node) -> Node | None:
    for x, factor in ((a, uniform(b)), (b, uniform(a))):
        if factor in (1, -1):
            return x if factor == 1 else -x
    return None


def _simplify_chain(a: Node, b: Node) -> Node | None:
    for factor in (uniform(a), uniform(b)):
        if factor is not None and math.isfinite(factor):
            return constant(0.0) if factor == 0 else a * b
    return None


def _simplify_absorb(a: Node, b: Node) -> Node | None:
    if (factor := uniform(a)) is None:
        return None
    return constant(0.0) if factor == 0 else a * b


def _simplify_negative(x: Node) -> Node | None:
    return x.inputs[0] if x.operation is negative else None


def _simplify_power(x: Node, y: Node) -> Node | None:
    """Multiply out small constant exponents. Each product costs half an ulp."""
    exponent = uniform(y)
    if exponent == 0.5:
        return sqrt(x)
    if exponent not in range(-4, 9):
        return None
    if exponent < 0:
        return 1.0 / power(x, -exponent)
    if exponent < 2:
        return x if exponent == 1 else constant(1.0)
    return power(x, exponent - 1) * x if exponent % 2 else square(power(x, exponent // 2))


def _simplify_select(condition: Node, yes: Node, no: Node) -> Node | None:
    if yes is no:
        return yes
    if (known := uniform(condition)) is None:
        return None
    return yes if known else no


def _simplify_marker(x: Node) -> Node | None:
    return x if uniform(x) == 0 else None


def _simplify_logic(neutral: bool) -> Callable[[Node, Node], Node | None]:
    def simplify(a: Node, b: Node) -> Node | None:
        for x, other in ((a, b), (b, a)):
            if (known := uniform(other)) is not None:
                return x if known == neutral else other
        return None

    return simplify


def _constantly(value: float) -> Callable[..., float]:
    return lambda *_: value


_one, _minus_one = _constantly(1.0), _constantly(-1.0)
_factors = (lambda _, a, b: b, lambda _, a, b: a)
_ERF_SLOPE, _LOG_NORMAL_PEAK = 2 / math.sqrt(math.pi), -0.5 * math.log(2 * math.pi)

# fmt: off
cast = Cast("cast", np.asarray)
select = Select("select", np.where, simplify=_simplify_select, linear=Linear.REST)
share = Marker("share", operator.pos, least=BOOL, simplify=_simplify_marker, linear=Linear.ALL)
total = Marker("total", operator.pos, simplify=_simplify_marker, linear=Linear.ALL)

less = Elementwise("less", operator.lt, least=INTEGER, result=BOOL)
less_equal = Elementwise("less_equal", operator.le, least=INTEGER, result=BOOL)
equal = Elementwise("equal", operator.eq, least=INTEGER, result=BOOL)
# These three take operands of kind BOOL only.
logical_and = Elementwise("logical_and", operator.and_, least=BOOL, simplify=_simplify_logic(True))
logical_or = Elementwise("logical_or", operator.or_, least=BOOL, simplify=_simplify_logic(False))
logical_not = Elementwise("logical_not", operator.invert, least=BOOL)

add = Elementwise("add", operator.add, _one, _one, least=INTEGER, simplify=_simplify_add,
                  linear=Linear.ALL)
subtract = Elementwise("subtract", operator.sub, _one, _minus_one, least=INTEGER,
                       simplify=_simplify_subtract, linear=Linear.ALL)
negative = Elementwise("negative", operator.neg, _minus_one, least=INTEGER,
                       simplify=_simplify_negative, linear=Linear.ALL)
multiply = Elementwise("multiply", operator.mul, *_factors, least=INTEGER,
                       simplify=_simplify_multiply, linear=Linear.EACH)
# The product of the chain rule: a zero factor wins over NaN and infinity.
chain = Elementwise("chain", _chain, *_factors, simplify=_simplify_chain, linear=Linear.EACH)
# The product of x·log(y): a zero first factor wins, in values too, and has the second as its slope.
absorb = Elementwise("absorb", _absorb, *_factors, simplify=_simplify_absorb, linear=Linear.EACH)
# x + 0, which `add` would drop. It turns -0 into 0.
plus_zero = Elementwise("plus_zero", lambda x: x + 0.0, _one, linear=Linear.ALL)
divide = Elementwise("divide", operator.truediv, lambda _, a, b: 1.0 / b,
                     lambda y, a, b: -chain(y, 1.0 / b), linear=Linear.FIRST)
floor_divide = Elementwise("floor_divide", operator.floordiv, least=INTEGER)
remainder = Elementwise("remainder", operator.mod, _one, lambda _, a, b: -floor_divide(a, b),
                        least=INTEGER)
maximum = Extreme("maximum", np.maximum, least=INTEGER)
minimum = Extreme("minimum", np.minimum, least=INTEGER)
absolute = Elementwise("absolute", abs, lambda _, x: sign(x), least=INTEGER)
held = Elementwise("held", lambda x: x, least=BOOL)  # derivatives take it for a constant
held.has_derivative = False
sign: Elementwise = Elementwise("sign", np.sign)
floor = Elementwise("floor", np.floor)
rint = Elementwise("rint", np.rint)
to_single = Elementwise("to_single", lambda x: x.astype(np.float32).astype(x.dtype))
# x times the machine epsilon, which is known only when the graph runs, and so is never folded.
roundoff = Elementwise("roundoff", lambda x: x * np.finfo(x.dtype).eps)

square = Elementwise("square", lambda x: x * x, lambda _, x: 2.0 * x, least=INTEGER)
sqrt = Elementwise("sqrt", np.sqrt, lambda y, x: 0.5 / plus_zero(y))
hypot = Elementwise("hypot", np.hypot, lambda y, a, b: chain(a, 1.0 / y),
                    lambda y, a, b: chain(b, 1.0 / y))
cbrt = Elementwise("cbrt", np.cbrt, lambda y, x: 1.0 / (3.0 * square(y)))
power: Elementwise = Elementwise("power", operator.pow,
                                 lambda _, x, n: chain(n, power(x, n - 1.0)),
                                 lambda y, x, n: chain(y, log(x)), simplify=_simplify_power)
exp = Elementwise("exp", np.exp, lambda y, x: y)
expm1 = Elementwise("expm1", np.expm1, lambda _, x: exp(x))
log: Elementwise = Elementwise("log", np.log, lambda _, x: 1.0 / x)
log1p = Elementwise("log1p", np.log1p, lambda _, x: 1.0 / (1.0 + x))
softplus = Elementwise("softplus", _softplus, lambda _, x: sigmoid(x))  # log(1 + exp(x))
sigmoid: Elementwise = Elementwise("sigmoid", _sigmoid, lambda y, x: y * sigmoid(-x))

sin = Elementwise("sin", np.sin, lambda _, x: cos(x))
cos: Elementwise = Elementwise("cos", np.cos, lambda _, x: -sin(x))
tan = Elementwise("tan", np.tan, lambda y, x: 1.0 + square(y))
arcsin = Elementwise("arcsin", np.arcsin, lambda _, x: 1.0 / sqrt((1.0 - x) * (1.0 + x)))
arccos = Elementwise("arccos", np.arccos, lambda _, x: -1.0 / sqrt((1.0 - x) * (1.0 + x)))
arctan = Elementwise("arctan", np.arctan, lambda _, x: 1.0 / (1.0 + square(x)))
arctan2 = Elementwise("arctan2", np.arctan2, lambda _, y, x: _over_squared_radius(x, x, y),
                      lambda _, y, x: _over_squared_radius(-y, x, y))
sinh = Elementwise("sinh", np.sinh, lambda _, x: cosh(x))
cosh: Elementwise = Elementwise("cosh", np.cosh, lambda _, x: sinh(x))
tanh = Elementwise("tanh", np.tanh, lambda y, x: (1.0 - y) * (1.0 + y))
arcsinh = Elementwise("arcsinh", np.arcsinh, lambda _, x: 1.0 / hypot(x, 1.0))
arccosh = Elementwise("arccosh", np.arccosh, lambda _, x: 1.0 / sqrt(x - 1.0) / sqrt(x + 1.0))
arctanh = Elementwise("arctanh", np.arctanh, lambda _, x: 1.0 / ((1.0 - x) * (1.0 + x)))

gammaln = Elementwise("gammaln", from_scipy("gammaln"), lambda _, x: polygamma(x, 0))
polygamma: Polygamma = Polygamma("polygamma", from_scipy("polygamma"),
                                 lambda y, x: polygamma(x, y.detail + 1))
erf = Elementwise("erf", from_scipy("erf"), lambda _, x: _ERF_SLOPE * exp(-square(x)))
erfc = Elementwise("erfc", from_scipy("erfc"), lambda _, x: -_ERF_SLOPE * exp(-square(x)))
log_ndtr = Elementwise("log_ndtr", from_scipy("log_ndtr"), _inverse_mills_ratio)
# fmt: on

CHOICES = (select, maximum, minimum)  # whose result is one of their operands


def isnan(x: Node) -> Node:
    return ~equal(x, x)


def isinf(x: Node) -> Node:
    return equal(absolute(x), math.inf)


def isfinite(x: Node) -> Node:
    return absolute(x) < math.inf
