"""Norms, distances, linear systems, determinants, eigenvalues and covariances."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from talweg import graph
from talweg.graph import Node, constant, reshape, routines
from talweg.graph import elementwise as e
from talweg.graph.elementwise import isnan
from talweg.trace.functions.arithmetic import length, real, truth
from talweg.trace.functions.filling import tril, triu
from talweg.trace.functions.products import matmul
from talweg.trace.functions.reductions import Axis, flat, max_, mean, min_, part, sum_
from talweg.trace.functions.shapes import swapaxes
from talweg.trace.precision import is_fixed
from talweg.trace.recording import active, refusal, refuse
from talweg.trace.rules import Complex, define, lift, rows, rule

_NEGLIGIBLE = 1e-12  # `lstsq` and `pinv` take the singular values that they cut off for zeros
_EPSILON = float(np.finfo(float).eps)


def _on_matrices(routine: Callable[..., Node], a: Node, *others: Node) -> Node:
    """NumPy keeps a matrix in the last two axes, and the routines in the first two."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"a square matrix is needed, not an array of shape {a.shape}")
    order = (a.ndim - 2, a.ndim - 1, *range(a.ndim - 2))
    result = routine(*[graph.transpose(x, order) for x in (a, *others)])
    own = result.ndim - (a.ndim - 2)
    return graph.transpose(result, (*range(own, result.ndim), *range(own)))


def _transposed(a: Node) -> Node:
    return swapaxes(a, -1, -2)


@rule("norm", "numpy.linalg")
def norm(
    x: Node, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False
) -> Node:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if ord in (None, "fro", "f") or (ord == 2 and len(axes) == 1):
        return e.sqrt(sum_(e.square(real(x)), axis, keepdims=keepdims))
    if len(axes) == 2:
        others = [k for k in range(x.ndim) if k not in axes]
        result = _matrix_norm(graph.transpose(real(x), (*others, *axes)), ord)
        kept = tuple(1 if k in axes else length for k, length in enumerate(x.shape))
        return reshape(result, kept) if keepdims else result
    sizes = e.absolute(real(x))
    if ord in (math.inf, -math.inf):
        return (max_ if ord == math.inf else min_)(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return real(sum_(truth(x), axis, keepdims=keepdims))
    return e.power(sum_(e.power(sizes, float(ord)), axis, keepdims=keepdims), 1 / float(ord))


def _matrix_norm(a: Node, order: Any) -> Node:
    if order == "nuc":
        return sum_(_singular_values(a), -1)
    axis = {1: -2, 2: None, math.inf: -1}[abs(order)]
    sizes = sum_(e.absolute(a), axis) if axis else _singular_values(a)
    return (max_ if order > 0 else min_)(sizes, -1)


@rule("norm", "scipy.linalg")
def _norm_scipy(
    a: Node,
    ord: float | str | None = None,
    axis: Axis = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Node:
    result = norm(a, ord, axis, keepdims)
    # SciPy's is scaled, and does not overflow. The least of the rows where ours does is compared.
    active.get().watch(e.select(max_(e.isinf(result)), 1 / max_(e.absolute(real(a))), 0.0))
    return result


@rule("inv", "numpy.linalg")
@rule("inv", "scipy.linalg")
def inverse(a: Node) -> Node:
    return _on_matrices(routines.inverse, a)


@rule("solve", "numpy.linalg")
def _solve(a: Node, b: Node) -> Node:
    if b.ndim == 1:
        return part(_solve(a, reshape(b, (b.size, 1))), 0, -1)
    if not a.shape[-1] == a.shape[-2] == b.shape[-2]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} make no square system")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if batch and a.ndim == 2:  # one factorisation, with the batch as further columns
        columns = graph.move_axis(b, -2, 0)
        solution = _solve(a, reshape(columns, (a.shape[0], b.size // a.shape[0])))
        return graph.move_axis(reshape(solution, columns.shape), 0, -2)
    a, b = (graph.broadcast(x, batch + x.shape[-2:]) for x in (a, b))
    return _on_matrices(routines.solve, a, b)


@rule("solve", "scipy.linalg")
def _solve_scipy(
    a: Node,
    b: Node,
    lower: bool = False,
    *,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Node:
    if assume_a in ("pos", "positive definite"):
        return _cho_solve(_cho_factor(a, lower), b)
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        return _solve(_symmetric(a, lower), b)
    if assume_a not in (None, "gen", "general"):
        raise ValueError(f"assume_a={assume_a!r} does not trace")
    return _solve(_transposed(a) if transposed else a, b)


def _shortest_solution(a: Node, b: Node | None, cut: float) -> tuple[Node, Node]:
    """A⁺b, or A⁺ itself, and the rank. Singular values up to `cut` times the largest are zeros.

    A⁺ = R·(CᵀAR)⁻¹·Cᵀ, if C spans the columns of A and R its rows. C = A·V/σ and R = Aᵀ·U/σ do so,
    also while A moves away from the singular triples. So those need no derivatives, and they make
    CᵀAR diagonal. With full column rank, R is simply V.
    """
    if cut > _NEGLIGIBLE and cut > _EPSILON * max(a.shape):
        raise ValueError(f"singular values are cut off only up to an rcond of {_NEGLIGIBLE}")
    (height, width), a = a.shape, real(a)
    triples = routines.singular_triples(a)
    u, values, v = (part(triples, k) for k in (slice(height), height, slice(height + 1, None)))
    dropped = values <= lift(cut) * part(values, 0)
    inverses, rank = e.select(dropped, 0.0, 1 / values), sum_(~dropped)
    left = _transposed(matmul(a, v * inverses))
    right = e.select(e.equal(rank, width), v, matmul(_transposed(a), u * inverses))
    core = matmul(matmul(left, a), right) + constant(np.eye(values.size)) * dropped
    return matmul(right, _solve(core, matmul(left, b) if b else left)), rank


@rule("lstsq", "numpy.linalg")
def _lstsq(a: Node, b: Node, rcond: float | None = None) -> tuple[Node, Node, Node, None]:
    height, width = a.shape
    if rcond is None:
        rcond = _EPSILON * max(a.shape)
    solution, rank = _shortest_solution(a, b, rcond if rcond > 0 else _EPSILON / 2)
    squares = e.select(rank < width, math.nan, sum_(e.square(matmul(a, solution) - b), 0))
    return solution, flat(squares) if height > width else graph.full((0,), 0), rank, None


@rule("pinv", "numpy.linalg")
def _pinv(a: Node, rcond: float | None = None) -> Node:
    return _shortest_solution(a, None, 1e-15 if rcond is None else rcond)[0]


@rule("pinv", "scipy.linalg")
def _pinv_scipy(a: Node, *, rtol: float | None = None, check_finite: bool = True) -> Node:
    return _pinv(a, _EPSILON * max(a.shape) if rtol is None else rtol)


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
    a: Node,
    b: Node,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    check_finite: bool = True,
) -> Node:
    a = tril(a) if lower else triu(a)
    if unit_diagonal:
        a = e.select(constant(np.eye(a.shape[-1], dtype=bool)), 1, a)
    return _solve(a if trans in (0, "N") else _transposed(a), b)


@rule("cho_solve", "scipy.linalg")
def _cho_solve(c_and_lower: Any, b: Node, *, check_finite: bool = True) -> Node:
    factor, lower = lift(c_and_lower[0]), c_and_lower[1]
    first, second = ("N", "T") if lower else ("T", "N")
    return _solve_triangular(factor, _solve_triangular(factor, b, first, lower), second, lower)


@rule("slogdet", "numpy.linalg")
def _slogdet(a: Node) -> Determinant:
    return Determinant(_on_matrices(routines.det_sign, a), _on_matrices(routines.log_abs_det, a))


class Determinant(NamedTuple):
    sign: Node
    logabsdet: Node


@rule("det", "numpy.linalg")
@rule("det", "scipy.linalg")
def _det(a: Node) -> Node:
    """A small one is written out, so that it compiles."""
    whole = _on_matrices(routines.det, a)
    if a.shape[-1] > 4:
        return whole
    matrix = [rows(row) for row in rows(graph.move_axis(graph.move_axis(real(a), -1, 0), -1, 0))]
    stable = _by_elimination(matrix)
    return e.select(isnan(stable), _by_minors(matrix), stable)


def _by_minors(matrix: list[list[Node]]) -> Node:
    if not matrix:
        return constant(1.0)
    total = constant(0.0)
    for k, row in enumerate(matrix):
        total += (-1) ** k * row[0] * _by_minors([x[1:] for x in matrix[:k] + matrix[k + 1 :]])
    return total


def _by_elimination(matrix: list[list[Node]]) -> Node:
    """With partial pivoting, as minors would cancel. NaN at a pivot of zero."""
    if len(matrix) < 3:
        return _by_minors(matrix)
    pivot, others = matrix[0], []
    for row in matrix[1:]:
        swap, pairs = e.square(row[0]) > e.square(pivot[0]), list(zip(row, pivot, strict=True))
        pivot = [e.select(swap, new, old) for new, old in pairs]
        others.append([e.select(swap, -old, new) for new, old in pairs])
    reduced = [
        [row[k] - row[0] / pivot[0] * pivot[k] for k in range(1, len(row))] for row in others
    ]
    return pivot[0] * _by_elimination(reduced)


@rule("matrix_power", "numpy.linalg")
def _matrix_power(a: Node, n: int) -> Node:
    if n <= 0:
        identity = graph.broadcast(constant(np.eye(a.shape[-1]), a.kind), a.shape)
        return _matrix_power(inverse(a), -n) if n else identity
    if n == 1:
        return a
    half = _matrix_power(a, n // 2)
    return matmul(matmul(half, half), a) if n % 2 else matmul(half, half)


def _symmetric(a: Node, lower: bool) -> Node:
    """As LAPACK reads it: from one triangle."""
    a = a if lower else _transposed(a)
    return tril(a) + _transposed(tril(a, -1))


@rule("eigvalsh", "numpy.linalg")
def _eigvalsh(a: Node, UPLO: str = "L") -> Node:
    return _on_matrices(routines.eigenvalues, _symmetric(a, UPLO.upper() == "L"))


@rule("eigvalsh", "scipy.linalg")
def _eigvalsh_scipy(a: Node, *, lower: bool = True, check_finite: bool = True) -> Node:
    return _eigvalsh(a, "L" if lower else "U")


@rule("eigvals", "numpy.linalg")
def _eigvals(a: Node, name: str = "eigvals") -> Complex:
    """For a test of stability. The cost itself must not be computed from them."""
    recording, parts = active.get(), _on_matrices(routines.spectrum, a)
    if not is_fixed(a):
        cause, advice = f"talweg cannot differentiate {name}", "Use it only in a condition"
        if recording.turns.depth:
            refuse(cause, "Test the matrix outside the loop")
        recording.nondifferentiable[parts] = refusal(cause, advice)
    return Complex(part(parts, 0, -2), part(parts, 1, -2))


@rule("roots")
def _roots(p: Node) -> Complex:
    """NaN if the leading coefficient is zero, where NumPy gives fewer."""
    top = reshape(-part(p, slice(1, None)) / part(p, 0), (1, p.size - 1))
    active.get().watch(top)
    return _eigvals(graph.concatenate([top, constant(np.eye(p.size - 2, p.size - 1))]), "roots")


class Eigenpairs(NamedTuple):
    eigenvalues: Node
    eigenvectors: Node


@rule("eigh", "numpy.linalg")
def _eigh(a: Node, UPLO: str = "L") -> Eigenpairs:
    if UPLO.upper() != "L":  # LAPACK would give the vectors other signs
        raise ValueError("eigh traces only from the lower triangle")
    return Eigenpairs(_eigvalsh(a), _on_matrices(routines.eigenvectors, _symmetric(a, True)))


@rule("svdvals", "numpy.linalg")
@rule("svdvals", "scipy.linalg")
def _singular_values(a: Node) -> Node:
    """The largest eigenvalues of [[0, Aᵀ], [A, 0]]. Unlike AᵀA, it keeps the small ones."""
    *batch, height, width = a.shape
    size = height + width
    if size > 1000:
        raise ValueError("singular values trace for up to 1,000 rows and columns together")
    corner = (*map(range, batch), range(width, size), range(width))
    whole = graph.assemble([a], (*batch, size, size), [corner])
    values = part(_eigvalsh(whole), slice(None, max(height, width) - 1, -1), -1)
    return e.select(values < 0, -values, values)  # a zero may have been rounded below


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
    def variables(x: Node) -> Node:
        if x.ndim < 2:
            return reshape(x, (1, x.size))
        return x if rowvar else _transposed(x)

    if ddof is None:
        ddof = 0 if bias else 1
    x = graph.concatenate([variables(x) for x in (m, y) if x])
    x = x - mean(x, 1, keepdims=True)
    result = matmul(x, _transposed(x)) / max(x.shape[1] - ddof, 0)
    return result if result.size > 1 else reshape(result, ())


@rule("corrcoef")
def _corrcoef(x: Node, y: Node | None = None, rowvar: bool = True) -> Node:
    covariance = _cov(x, y, rowvar)
    deviations = e.sqrt(sum_(triu(tril(covariance)), 0))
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
    return lambda u, v: metric(real(u) - v)


for _name, _metric in _METRICS.items():
    define("scipy.spatial.distance", _name, _distance(_metric))
define("scipy.spatial.distance", "euclidean", _distance(_norm_scipy))


def _mean_error(loss: Callable[[Node], Node]) -> Callable[[Node, Node], Node]:
    return lambda y_true, y_pred: mean(loss(reshape(y_pred, y_true.shape) - real(y_true)))


define("sklearn.metrics", "mean_squared_error", _mean_error(e.square))
define("sklearn.metrics", "mean_absolute_error", _mean_error(e.absolute))
define("math", "dist", lambda p, q: length(*rows(real(p) - q)))
