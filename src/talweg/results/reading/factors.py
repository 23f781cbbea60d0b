"""The constant factor of a cost, on which the errors of a likelihood and of a χ² depend."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Node
from talweg.graph import elementwise as e
from talweg.results.covariance import Undefined
from talweg.results.reading.normal_form import linear_chain, scaled
from talweg.results.reading.squares import Squares
from talweg.results.reading.terms import Sum, Term
from talweg.results.reading.written import Written

_WHOLES = -1, -0.5, 0.5, 1  # what the weights of a mean add up to
_PIECES = 3  # the most terms that a loop is taken to add for each observation
_CUSTOMARY = 1, 2, 1 / math.log(2), 1 / math.log(10)  # −2 log L, and logarithms to other bases
STRONG = math.log(32)  # Such a ratio of likelihoods misleads at most 0.4% of the time (Royall).
_FAIR = math.log(8)  # and this one 2%
_PROOF = 5**2 / 2  # that of five standard deviations


class Shares(NamedTuple):
    """Of each observation in tr(H⁻¹·meat) / rank. The scores of a likelihood have its Hessian for
    their covariance (the information identity), so these add up to the cost's multiple of one."""

    each: np.ndarray
    freedom: int

    def support(self, multiple: float, other: float) -> float:
        """The log of the likelihood ratio by which they favour one multiple over the other."""
        count, total = len(self.each), self.each.sum()
        variance = max(count * self.each.var() / total**2, 1 / self.freedom)  # of the logarithm
        misses = np.log(total * count / self.freedom / np.array([multiple, other]))
        return float(misses[1] ** 2 - misses[0] ** 2) / (2 * variance)


def averages(written: Written, term: Term, squares: Squares | None) -> bool:
    """Whether the term's elements are divided by their number."""
    nodes = written.sum.weights[term], written.sum.live(term)
    weights, live = map(written.first, nodes)
    if written.sum.is_linear and live.sum() > 2 and np.isclose(weights.sum(), _WHOLES).any():
        return True
    # A length of 2 cannot be told from the halves that formulas are full of.
    count = int(live.sum())
    lengths = [term.size, 2 * term.size, count, *term.shape]
    if squares:  # as in a reduced χ², also of several data sets
        lengths += [squares.residuals, count - written.x.size, squares.residuals - written.x.size]
    counts = [n for n in lengths if n > 2]
    above, below = ([n for n, power in term.factors if power == side] for side in (1, -1))
    is_divided = written.among(below, counts) or written.among(above, [1 / n for n in counts])
    return is_divided and not written.among(above, [term.size, term.size / 2, *counts])


def is_mean(written: Written, squares: Squares | None) -> bool:
    """Whether the cost divides a sum by the number of its elements."""
    if arrays := [term for term in written.terms if term.size > 2]:
        observed = [term for term in arrays if term.is_observed]
        return any(averages(written, term, squares) for term in observed or arrays)
    if (most := len(written.terms)) <= 2:
        return False
    # A Python loop adds them one by one, and then its count divides them all.
    common = frozenset.intersection(*(term.factors for term in written.terms))
    counts = np.arange(most if squares else max(most // _PIECES, 3), most + 1)
    return any(written.among([node], (counts ** -float(power)).tolist()) for node, power in common)


def is_product(written: Written) -> bool:
    """Whether the cost is a likelihood itself: the product of an array, or an exponential."""
    if written.has_rows or len(written.terms) != 1 or not written.terms[0].is_observed:
        return False
    if (node := written.terms[0].node).size > 1 or node.operation is e.exp:
        return node.size == 1
    while node.operation in (e.multiply, graph.slice_):  # A product multiplies halves in turn.
        wholes = [x.inputs[0] for x in node.inputs if x.operation is graph.slice_]
        if len(wholes) == 2 and wholes[0] is wholes[1] and node.size > 1:
            return True
        node = node.inputs[-1]
    return False


def multiples(written: Written) -> set[float]:
    """Of a negative log-likelihood, as the numbers in front of the cost's terms suggest.

    A Gaussian's square has the factor ½ there, and most other terms have 1. Terms that are linear
    in the parameters are left out, since their factor is usually a part of the data.
    """
    return {_multiple(written, term) for term in _curved(written)}


def customary(written: Written) -> float | None:
    """The multiple, if the cost has the customary form of one: −2 times something, or one usual
    factor on all terms, with a minus in front or a term that only a log-density has.

    Otherwise a factor may be a distribution's own, as the 2 of Student's t on 3 degrees is.
    """
    if (outer := _outermost(written)) == -2:
        return 2
    found = {_multiple(written, term) for term in written.terms}
    if len(found) != 1 or not np.isclose(multiple := found.pop(), _CUSTOMARY).any():
        return None
    is_density = outer < 0 or any(_is_of_density(written, term) for term in written.terms)
    return multiple if is_density else None


def _outermost(written: Written) -> float:
    """The factor on the whole cost."""
    factor, _ = scaled(written.sum.cost, written.sum.moving)
    (value,) = evaluate(written.shared([factor]), written.cost.captured) or [1]
    return float(value)


def _is_of_density(written: Written, term: Term) -> bool:
    """A Gaussian's square, minus a logarithm, or the data times a natural parameter."""
    weights = written.sum.weights[term]
    if _is_linear(written, term):
        return not set(written.sources).isdisjoint(graph.walk([weights]))
    if term.node.operation is e.log:
        return bool(next(written.pieces([weights]))[0].sum() < 0)
    return _inner_factors(written.sum, term.node)[1] and len(written.terms) > 1


def is_plain_quadratic(written: Written) -> bool:
    """Whether the cost has only quadratic forms and linear terms, with numbers for weights."""
    curved, total = _curved(written), written.sum
    forms = [t for t in curved if t.is_observed and total.quadratic_base(t.node) is not None]
    if not 0 < len(forms) == len(curved):
        return False
    weights = graph.walk([total.weights[term] for term in curved])
    return total.is_linear and set(written.sources).isdisjoint(weights)


def _curved(written: Written) -> list[Term]:
    moving = written.sum.moving
    return [t for t in written.terms if t.node in moving and not _is_linear(written, t)]


def _is_linear(written: Written, term: Term) -> bool:
    return linear_chain(term.node, written.sum.moving)[-1] in written.cost.formula.parameters


def _multiple(written: Written, term: Term) -> float:
    inside, is_gaussian = _inner_factors(written.sum, term.node)
    shared = set(written.shared({node for node, _ in (*term.factors, *inside)}))
    outside = [(node, power) for node, power in term.factors if node in shared]
    parts = {x for node, _ in outside for x in graph.walk(node.inputs)}
    numbers = [pair for pair in outside if pair[0] not in parts]
    numbers += [pair for pair in inside if pair[0] in shared]
    values = evaluate([node for node, _ in numbers], written.cost.captured)
    sizes = np.array([abs(np.asarray(value, float).item()) for value in values])
    factor = np.prod(sizes ** [power for _, power in numbers]) * (2 if is_gaussian else 1)
    return float(f"{factor:.9g}")  # so that factors which differ by rounding are equal


def _inner_factors(total: Sum, node: Node) -> tuple[list[tuple[Node, int]], bool]:
    """The fixed numbers in a product such as `r**2 / (2 * v)` or `(r / 2) @ A @ r`, with their
    powers, and whether it has a square or a quadratic form above the line."""
    found, is_gaussian, ahead, seen = [], False, [(node, 1)], set()
    while ahead:
        node, power = ahead.pop()
        if node not in total.moving:
            found += [(node, power)] if node.size == 1 else []
        elif (base := total.quadratic_base(node)) is not None:
            is_gaussian |= power == 1
            chains = (linear_chain(x, total.moving) for x in node.inputs)
            links = (link for chain in chains for link in chain[: chain.index(base)])
            ahead += [x for link in links for x in _operands(link, power) if x[0].size == 1]
        elif node not in seen:
            seen.add(node)
            ahead += _operands(node, power)
    return found, is_gaussian


def _operands(node: Node, power: int) -> list[tuple[Node, int]]:
    if node.operation not in (e.multiply, e.divide):
        return []
    left, right = node.inputs
    return [(left, power), (right, -power if node.operation is e.divide else power)]


def check(written: Written, stated: float, measure: Callable[[], Shares | None]) -> list[str]:
    """That the cost is the `stated` multiple of a negative log-likelihood, with a note if in doubt.

    The graph proposes, and the data decide. A customary form stands unless the data refute it, and
    a factor on the whole cost if they favour it fairly. One inside the sum, where distributions
    have their own, needs their proof.
    """
    usual, others = customary(written), multiples(written)
    if usual == stated or not (usual or (others and stated not in others)):
        return []
    shares = measure()
    supports = {
        each: shares.support(each, stated) if shares else 0.0
        for each in ([usual] if usual else sorted(others))
    }
    multiple = max(supports, key=supports.__getitem__)
    is_whole = math.isclose(multiple, abs(_outermost(written)), rel_tol=1e-6)
    wanted = "−log L" if stated == 1 else "−2 log L"
    needed = _FAIR if is_whole else _PROOF
    if supports[multiple] > (-STRONG if usual else needed):
        raise Undefined(
            f"by its factors the cost is {multiple / stated:.3g} times {wanted}, and the spread "
            "of its slopes does not show otherwise"
        )
    if is_whole and supports[multiple] > -STRONG:
        return [
            f"The standard errors hold only if the factor {multiple:.3g} on the cost is a part "
            f"of {wanted}, which the data do not show."
        ]
    return []
