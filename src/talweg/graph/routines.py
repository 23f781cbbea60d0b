"""Whole-array routines that NumPy runs for us: factorisations, transforms, running sums, sorts.

A matrix lies along the first two axes and a sequence along the first. Further axes are a batch.
A matrix that cannot be factorised gives NaN, which a line search reads as "step shorter".
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.graph.elementwise import cast, chain, select
from talweg.graph.node import (
    Kind,
    Linear,
    Node,
    Operation,
    Shape,
    dependents,
    make,
    rewrite,
    walk,
)
from talweg.graph.reductions import Labels, contract, sum_
from talweg.graph.views import reshape, slice_, transpose, whole_window, widen, with_unit_axes


class Routine(Operation):
    """`pullback(result, x, adjoint)` is the adjoint of the input x."""

    def __init__(
        self,
        name: str,
        meaning: Callable[[Any], Any],
        pullback: Callable[[Node, Node, Node], Node] | None = None,
        shape: Callable[..., Shape] = lambda *shape: shape,  # from the input's lengths
        least: Kind = Kind.REAL,  # the input is promoted to at least this kind
        result: Kind | None = None,  # that of the input, by default
        linear: Linear = Linear.NONE,
    ) -> None:
        self.name, self.meaning, self.pullback = name, meaning, pullback
        self.shape, self.least, self.result, self.linear = shape, least, result, linear
        self.has_derivative = pullback is not None or linear is not Linear.NONE

    def __call__(self, x: Node) -> Node:
        x = cast(x, max(x.kind, self.least))
        return make(
            self, (x,), self.shape(*x.shape), x.kind if self.result is None else self.result
        )

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return self.meaning

    def pull(self, node: Node, adjoint: Node, position: int) -> Node | None:
        return self.pullback(node, node.inputs[0], adjoint) if self.pullback else None


def _stacked(x: np.ndarray) -> np.ndarray:
    """With the matrices along the last two axes, where NumPy has them."""
    return x.transpose(*range(2, x.ndim), 0, 1)


def _factorising(
    routine: Callable[..., Any], blank: Callable[..., Any] = np.empty_like
) -> Callable[..., Any]:
    """A routine of `np.linalg` for our order of axes, with NaN for each matrix that it refuses.

    `blank` gives an array like the result, from the last argument.
    """

    def each(*matrices: np.ndarray) -> np.ndarray:
        try:
            return routine(*matrices)
        except np.linalg.LinAlgError:
            if matrices[0].ndim == 2:
                return np.full_like(blank(matrices[-1]), np.nan)
            return np.array([each(*member) for member in zip(*matrices, strict=True)])

    return lambda *x: each(*map(_stacked, x)).transpose(-2, -1, *range(x[0].ndim - 2))


def _transposed(x: Node) -> Node:
    return transpose(x, (1, 0, *range(2, x.ndim)))


def _times(*matrices: Node) -> Node:
    product, batch = matrices[0], "abcdefgh"[: matrices[0].ndim - 2]
    for matrix in matrices[1:]:
        product = contract(product, matrix, Labels("ij" + batch, "jk" + batch, "ik" + batch, True))
    return product


class Solve(Routine):
    """A⁻¹B, by LAPACK's pivoted LU. Both are matrices, with the same batch."""

    def __call__(self, a: Node, b: Node) -> Node:  # type: ignore[override]
        a, b = cast(a, Kind.REAL), cast(b, Kind.REAL)
        if a.ndim == 2 and b.shape[1] > a.shape[0]:
            return _solve_by_products(a, b)
        return make(self, (a, b), b.shape, Kind.REAL)

    def pull(self, node: Node, adjoint: Node, position: int) -> Node:
        back = self(_transposed(node.inputs[0]), adjoint)
        return back if position == 1 else -_times(back, _transposed(node))

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        a, b = inputs
        if a.ndim == 2:  # the batch is further columns
            return reshape(self(a, reshape(b, (b.shape[0], b.size // b.shape[0]))), b.shape)
        return self(*[widen(*pair, size) for pair in zip(node.inputs, inputs, strict=True)])


def _solve_by_products(a: Node, b: Node) -> Node:
    """A⁻¹B = (QᵀA)⁻¹(QᵀB): A is factorised once for all of B, and the products compile.

    That holds for any Q, so Q needs no derivative. A plain inverse would lose cond(A) in the
    residual. With A's left singular vectors for Q, QᵀA is an orthogonal matrix with scaled rows,
    and that scaling does not harm an inverse.
    """
    q_t, matmul = _transposed(orthogonaliser(a)), Labels("ij", "jk", "ik")
    return contract(inverse(contract(q_t, a, matmul)), contract(q_t, b, matmul), matmul)


def factorised_once(output: Node, rows: Sequence[Node]) -> Node:
    """The graph in which a matrix that all `rows` share is not factorised again for each."""
    order = walk([output])
    if not any(node.operation is solve for node in order):
        return output

    def rule(node: Node) -> Node:
        if node.operation is not solve or node.ndim > 2:
            return node
        varying = dependents(walk([node]), rows)
        shared = node in varying and node.inputs[0] not in varying
        return _solve_by_products(*node.inputs) if shared else node

    return rewrite([output], rule=rule)[0]


def _orthogonaliser(a: np.ndarray) -> np.ndarray:
    """The left singular vectors, once the rows and then the columns are scaled to one size."""
    sizes = abs(a).max(axis=-1, keepdims=True)
    scaled = a / sizes
    return np.linalg.svd(scaled / abs(scaled).max(axis=-2, keepdims=True))[0] / sizes


def _singular_triples(a: np.ndarray) -> np.ndarray:
    u, values, v = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([u, values[..., None, :], v.swapaxes(-1, -2)], axis=-2)


def _triples_shape(height: int, width: int, *batch: int) -> Shape:
    return height + 1 + width, min(height, width), *batch


def _pull_cholesky(factor: Node, x: Node, adjoint: Node) -> Node:
    """From dL = L·Φ(L⁻¹ dA L⁻ᵀ), where Φ keeps the lower triangle and half the diagonal.

    NumPy reads only the lower triangle of A, so that is where the whole adjoint goes.
    """
    n = x.shape[0]
    half = with_unit_axes(np.tri(n) - np.eye(n) / 2, x.ndim)
    inverted = inverse(factor)
    whole = _times(_transposed(inverted), half * _times(_transposed(factor), adjoint), inverted)
    return half * (whole + _transposed(whole))


def _pull_eigenvalues(values: Node, x: Node, adjoint: Node) -> Node:
    """From dλ = diag(Vᵀ dA V), for a symmetric A."""
    vectors = eigenvectors(x)
    return _times(chain(vectors, adjoint), _transposed(vectors))


def _pull_eigenvectors(vectors: Node, x: Node, adjoint: Node) -> Node:
    """From dV = V·(F ∘ Vᵀ dA V), where Fᵢⱼ = 1 / (λⱼ - λᵢ) off the diagonal.

    At a repeated eigenvalue there is no derivative, and the result is not finite.
    """
    values = eigenvalues(x)
    gaps = values - reshape(values, (x.shape[0], 1, *x.shape[2:]))
    diagonal = with_unit_axes(np.eye(x.shape[0], dtype=bool), x.ndim)
    rotation = chain(select(diagonal, 0, 1 / gaps), _times(_transposed(vectors), adjoint))
    return _times(vectors, rotation, _transposed(vectors))


def _eigenvalues(x: np.ndarray) -> np.ndarray:
    as_rows = _factorising(lambda a: np.broadcast_to(np.linalg.eigvalsh(a)[..., None, :], a.shape))
    return as_rows(x)[0]


def _spectrum(x: np.ndarray) -> np.ndarray:
    def parts(a: np.ndarray) -> np.ndarray:
        values = np.linalg.eigvals(a)
        return np.stack([values.real, values.imag], axis=-2)

    return _factorising(parts, lambda a: np.empty((2, len(a)), a.dtype))(x)


def _cofactors(a: np.ndarray) -> np.ndarray:
    """det(A)·A⁻ᵀ. For a singular A = UΣVᵀ that is ±U·Π·Vᵀ, where Πᵢ is the product of other σ."""
    try:
        return np.linalg.det(a)[..., None, None] * np.linalg.inv(a).swapaxes(-1, -2)
    except np.linalg.LinAlgError:
        u, values, v = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(axis=-1)
    return np.linalg.det(u @ v)[..., None, None] * (u * others[..., None, :]) @ v


def _pull_cofactors(result: Node, x: Node, adjoint: Node) -> Node:
    """From dC = tr(A⁻¹ dA)·C - C·dAᵀ·A⁻ᵀ. It is NaN where A is singular."""
    inverse_t = _transposed(inverse(x))
    trace = sum_(adjoint * inverse_t, (0, 1))
    return trace * result - _times(result, _transposed(adjoint), inverse_t)


def _fourier(pairs: np.ndarray) -> np.ndarray:
    spectrum = np.fft.fft(pairs[0] + 1j * pairs[1], axis=0)
    return np.array([spectrum.real, spectrum.imag])


def _scalar_shape(height: int, width: int, *batch: int) -> Shape:
    return batch


def _reverse(x: Node) -> Node:
    return slice_(x, (range(x.shape[0])[::-1], *whole_window(x.shape[1:])))


# fmt: off
inverse = Routine("inverse", _factorising(np.linalg.inv),
                  lambda y, x, adjoint: -_times(_transposed(y), adjoint, _transposed(y)))
solve = Solve("solve", _factorising(np.linalg.solve), linear=Linear.REST)
# These two have no derivatives. They are for formulas that hold whatever their values are.
orthogonaliser = Routine("orthogonaliser", _factorising(_orthogonaliser))
singular_triples = Routine(  # a column for each: u, then σ, then v
    "singular_triples",
    _factorising(_singular_triples, lambda a: np.empty(_triples_shape(*a.shape), a.dtype)),
    shape=_triples_shape)
cholesky = Routine("cholesky", _factorising(np.linalg.cholesky), _pull_cholesky)
log_abs_det = Routine("log_abs_det", lambda x: np.linalg.slogdet(_stacked(x))[1],
                      lambda y, x, adjoint: chain(adjoint, _transposed(inverse(x))), _scalar_shape)
cofactors = Routine("cofactors", _factorising(_cofactors), _pull_cofactors)
det = Routine("det", lambda x: np.linalg.det(_stacked(x)),
              lambda y, x, adjoint: chain(adjoint, cofactors(x)), _scalar_shape)
det_sign = Routine("det_sign", lambda x: np.linalg.slogdet(_stacked(x))[0], shape=_scalar_shape)
eigenvalues: Routine = Routine("eigenvalues", _eigenvalues, _pull_eigenvalues,
                               lambda _, *shape: shape)
# The real and imaginary parts of any matrix's eigenvalues, without derivatives.
spectrum = Routine("spectrum", _spectrum, shape=lambda _, *shape: (2, *shape))
eigenvectors: Routine = Routine("eigenvectors", _factorising(lambda a: np.linalg.eigh(a)[1]),
                                _pull_eigenvectors)
cumsum: Routine = Routine("cumsum", lambda x: x.cumsum(axis=0),
                          lambda y, x, adjoint: _reverse(cumsum(_reverse(adjoint))),
                          least=Kind.INTEGER, linear=Linear.ALL)
# The real and imaginary parts lie along the first axis. Swapping them conjugates the transform.
fourier: Routine = Routine("fourier", _fourier,
                           lambda y, x, adjoint: _reverse(fourier(_reverse(adjoint))),
                           linear=Linear.ALL)
argsort = Routine("argsort", lambda x: x.argsort(axis=0, kind="stable"),
                  least=Kind.INTEGER, result=Kind.INTEGER)
# NumPy's default, whose order of equal elements depends on the processor.
unstable_argsort = Routine("unstable_argsort", lambda x: x.argsort(axis=0),
                           least=Kind.INTEGER, result=Kind.INTEGER)
SORTS = (argsort, unstable_argsort)
# fmt: on
