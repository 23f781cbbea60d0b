"""Norms, distances, solutions and determinants."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.graph import Node, constant, reshape, routines
from talweg.graph import elementwise as e
from talweg.trace.functions.arithmetic import real
from talweg.trace.functions.filling import tril, triu
from talweg.trace.functions.products import matmul
from talweg.trace.functions.reductions import Axis, max_, mean, min_, part, sum_
from talweg.trace.functions.shapes import swapaxes
from talweg.trace.rules import define, lift, rule


def _on_matrices(routine: Callable[[Node], Node], a: Node) -> Node:
    """NumPy keeps a matrix in the last two axes, and the routines in the first two."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"a square matrix is needed, not an array of shape {a.shape}")
    result = routine(graph.transpose(a, (a.ndim - 2, a.ndim - 1, *range(a.ndim - 2))))
    own = result.ndim - (a.ndim - 2)
    return graph.transpose(result, (*range(own, result.ndim), *range(own)))


def _transposed(a: Node) -> Node:
    return swapaxes(a, -1, -2)


@rule("norm", "numpy.linalg")
@rule("norm", "scipy.linalg")
def norm(
    x: Node, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False
) -> Node:
    of_matrix = isinstance(axis, tuple) or (axis is None and x.ndim > 1)
    if ord in (None, "fro") or (ord == 2 and not of_matrix):
        return e.sqrt(sum_(e.square(real(x)), axis, keepdims=keepdims))
    sizes = e.absolute(real(x))
    if of_matrix:
        if ord not in (1, 2, math.inf, "nuc") or x.ndim != 2 or keepdims:
            raise ValueError(f"the matrix norm of order {ord} does not trace")
        if ord in (2, "nuc"):
            return (max_ if ord == 2 else sum_)(_singular_values(x))
        return max_(sum_(sizes, int(ord != 1)))
    if ord in (math.inf, -math.inf):
        return (max_ if ord == math.inf else min_)(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return real(sum_(sizes > 0, axis, keepdims=keepdims))
    return e.power(sum_(e.power(sizes, float(ord)), axis, keepdims=keepdims), 1 / float(ord))


@rule("inv", "numpy.linalg")
@rule("inv", "scipy.linalg")
def inverse(a: Node) -> Node:
    return _on_matrices(routines.inverse, a)


@rule("solve", "numpy.linalg")
@rule("solve", "scipy.linalg")
def _solve(a: Node, b: Node, *, assume_a: str = "", check_finite: bool = True) -> Node:
    """Through the inverse, so that a matrix that all rows share is factorised once."""
    return matmul(inverse(a), b)


@rule("lstsq", "numpy.linalg")
def _lstsq(a: Node, b: Node, rcond: float | None = None) -> tuple[Node, Node, None, None]:
    solution = _solve(matmul(_transposed(a), a), matmul(_transposed(a), b))
    squares = sum_(e.square(matmul(a, solution) - b), 0)
    return solution, reshape(squares, (squares.size,)), None, None


@rule("cholesky", "numpy.linalg")
def cholesky(a: Node, *, upper: bool = False) -> Node:
    return _transposed(cholesky(_transposed(a))) if upper else _on_matrices(routines.cholesky, a)


@rule("cholesky", "scipy.linalg")
def _cholesky_scipy(a: Node, lower: bool = False, *, check_finite: bool = True) -> Node:
    return cholesky(a, upper=not lower)


@rule("cho_factor", "scipy.linalg")
def _cho_factor(a: Node, lower: bool = False, *, check_finite: bool = True) -> tuple[Node, bool]:
    return cholesky(a, upper=not lower), lower


@rule("solve_triangular", "scipy.linalg")
def _solve_triangular(
    a: Node, b: Node, trans: int | str = 0, lower: bool = False, *, check_finite: bool = True
) -> Node:
    a = tril(a) if lower else triu(a)
    return _solve(a if trans in (0, "N") else _transposed(a), b)


@rule("cho_solve", "scipy.linalg")
def _cho_solve(c_and_lower: Any, b: Node, *, check_finite: bool = True) -> Node:
    factor, lower = lift(c_and_lower[0]), c_and_lower[1]
    half = _solve_triangular(factor, b, int(not lower), lower)
    return _solve_triangular(factor, half, int(lower), lower)


@rule("slogdet", "numpy.linalg")
def _slogdet(a: Node) -> Determinant:
    return Determinant(_on_matrices(routines.det_sign, a), _on_matrices(routines.log_abs_det, a))


class Determinant(NamedTuple):
    sign: Node
    logabsdet: Node


@rule("det", "numpy.linalg")
@rule("det", "scipy.linalg")
def _det(a: Node) -> Node:
    """A small one by minors, whose derivatives are right at a singular matrix too."""
    sign, logarithm = _slogdet(a)
    size = a.shape[-1]
    if size > 4:
        return sign * e.exp(logarithm)

    def minor(columns: tuple[int, ...]) -> Node:
        total, row = constant(float(not columns)), size - len(columns)
        for k, column in enumerate(columns):
            rest = minor(columns[:k] + columns[k + 1 :])
            total += (-1) ** k * part(part(a, row, -2), column, -1) * rest
        return total

    return minor(tuple(range(size)))


@rule("matrix_power", "numpy.linalg")
def _matrix_power(a: Node, n: int) -> Node:
    if n <= 0:
        return _matrix_power(inverse(a), -n) if n else constant(np.eye(a.shape[-1]))
    if n == 1:
        return a
    half = _matrix_power(a, n // 2)
    return functools.reduce(matmul, [half, half] + [a] * (n % 2))


def _symmetric(a: Node) -> Node:
    """As NumPy reads it: from the lower triangle."""
    return tril(a) + _transposed(tril(a, -1))


@rule("eigvalsh", "numpy.linalg")
@rule("eigvalsh", "scipy.linalg")
def _eigvalsh(a: Node) -> Node:
    return _on_matrices(routines.eigenvalues, _symmetric(a))


@rule("eigh", "numpy.linalg")
def _eigh(a: Node) -> tuple[Node, Node]:
    return _eigvalsh(a), _on_matrices(routines.eigenvectors, _symmetric(a))


@rule("svdvals", "numpy.linalg")
@rule("svdvals", "scipy.linalg")
def _singular_values(a: Node) -> Node:
    """The largest eigenvalues of [[0, Aᵀ], [A, 0]]. Unlike AᵀA, it keeps the small ones."""
    height, width = a.shape
    size = height + width
    if size > 1000:
        raise ValueError("singular values trace for up to 1,000 rows and columns together")
    whole = graph.assemble([a], (size, size), [(range(width, size), range(width))])
    return part(_eigvalsh(whole), slice(None, max(height, width) - 1, -1))


@rule("svd", "numpy.linalg")
def _svd(a: Node, full_matrices: bool = True, compute_uv: bool = True) -> Node:
    if compute_uv:
        raise ValueError("svd traces only with compute_uv=False")
    return _singular_values(a)


@rule("expm", "scipy.linalg")
def _expm(A: Node) -> Node:
    """Halve until the norm is below 1, sum the series, and square back. NaN past a norm of 2³⁰."""
    identity, most = constant(np.eye(A.shape[-1])), 30
    halvings = e.maximum(e.floor(e.log(max_(sum_(e.absolute(real(A)), -2))) / math.log(2)) + 1, 0)
    small, result = A / e.power(2.0, halvings), identity
    for k in range(18, 0, -1):
        result = identity + matmul(small, result) / k
    for k in range(most):
        result = e.select(halvings > k, matmul(result, result), result)
    return e.select(halvings > most, math.nan, result)


@rule("cov")
def _cov(
    m: Node, y: Node | None = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Node:
    parts = [
        reshape(x, (1, x.size)) if x.ndim < 2 else x if rowvar else _transposed(x)
        for x in (m, y)
        if x
    ]
    x = graph.concatenate(parts)
    x = x - mean(x, 1, keepdims=True)
    result = matmul(x, _transposed(x)) / (x.shape[1] - (not bias if ddof is None else ddof))
    return result if result.size > 1 else reshape(result, ())


@rule("corrcoef")
def _corrcoef(x: Node, y: Node | None = None, rowvar: bool = True) -> Node:
    covariance = _cov(x, y, rowvar)
    deviations = e.sqrt(sum_(covariance * constant(np.eye(covariance.shape[0])), 0))
    return covariance / deviations / reshape(deviations, (deviations.size, 1))


_METRICS: dict[str, Callable[[Node], Node]] = {
    "euclidean": lambda differences: norm(differences, axis=-1),
    "sqeuclidean": lambda differences: sum_(e.square(differences), -1),
    "cityblock": lambda differences: norm(differences, 1, -1),
    "chebyshev": lambda differences: norm(differences, math.inf, -1),
}


@rule("cdist", "scipy.spatial.distance")
def _cdist(XA: Node, XB: Node, metric: str = "euclidean") -> Node:
    return _METRICS[metric](reshape(XA, (XA.shape[0], 1, XA.shape[1])) - XB)


@rule("pdist", "scipy.spatial.distance")
def _pdist(X: Node, metric: str = "euclidean") -> Node:
    first, second = np.triu_indices(X.shape[0], 1)
    return _METRICS[metric](part(X, first) - part(X, second))


def _distance(metric: Callable[[Node], Node]) -> Callable[[Node, Node], Node]:
    return lambda u, v: metric(u - v)


for _name, _metric in _METRICS.items():
    define("scipy.spatial.distance", _name, _distance(_metric))


def _mean_error(loss: Callable[[Node], Node]) -> Callable[[Node, Node], Node]:
    return lambda y_true, y_pred: mean(loss(reshape(y_pred, y_true.shape) - y_true))


define("sklearn.metrics", "mean_squared_error", _mean_error(e.square))
define("sklearn.metrics", "mean_absolute_error", _mean_error(e.absolute))
define("math", "dist", _distance(_METRICS["euclidean"]))
