"""The degrees of freedom that a cost takes out of its residuals before it squares them.

Subtracting the means of groups does that, and so does solving for linear coefficients inside the
cost (variable projection). Both estimate parameters that the fit never sees. The residuals then lie
in a subspace whatever the parameters are, and only its dimension counts.
"""

from __future__ import annotations

import numpy as np

from talweg import graph
from talweg.graph import Kind, Node
from talweg.graph import elementwise as e
from talweg.objective.programs.formula import WEIGHT
from talweg.results.reading.normal_form import scaled
from talweg.results.reading.terms import nudged
from talweg.results.reading.written import Written

_POOLING = graph.sum_, graph.contract, graph.scatter
_REARRANGING = graph.reshape, graph.transpose, graph.slice_, graph.gather, graph.assemble
_PROBES = 1 << 21  # elements of the vectors from which a trace is found
_ROUNDING = 1e-6  # relative, within which an identity holds


def absorbed(written: Written) -> int:
    """Of a cost whose terms are all squares."""
    total = 0.0
    for term in written.terms:
        if _pooled(written, residual := term.node.inputs[0]):
            live = graph.broadcast(e.cast(written.sum.live(term), Kind.REAL), term.shape)
            total += _within(written, residual, {residual: live})
    return round(total)


def _pooled(written: Written, residual: Node) -> list[Node]:
    """The arrays with data in them that are added up on the way to `residual`."""
    moving, observed = written.sum.moving, written.sum.observed
    sums = (x for x in graph.walk([residual]) if x.operation in _POOLING and x in moving)
    found = (x for each in sums for x in each.inputs if x in observed and x.kind is Kind.REAL)
    unweighted = (each for x in found for each in (x, scaled(x, moving)[1]))
    return [x for x in dict.fromkeys(unweighted) if x.size > 1]


def _within(written: Written, part: Node, live: dict[Node, Node]) -> float:
    """Of a `part` of the residuals, or of the parts that it only scales or rearranges."""
    moving = written.sum.moving
    if (inner := scaled(part, moving)[1]) is not part:
        below = [inner]
    else:
        below = [x for x in part.inputs if x in moving] if part.operation in _REARRANGING else []
    arrays = [x for x in _pooled(written, part) if x.size == part.size]
    own = (_leverage(written, part, array, live) for array in arrays)
    return max([*own, sum(_within(written, x, live) for x in below)])


def _leverage(written: Written, part: Node, array: Node, live: dict[Node, Node]) -> float:
    """Σ hᵢᵢ over the live residuals r, if a projection H has H·r = 0, and otherwise zero.

    The candidates for H are Q and 1 − Q, where Q is a multiple of the derivative of r by `array`.
    They are tried away from the minimum, where the normal equations do not hold by themselves.
    The trace is exact up to 1,448 residuals, and beyond that Hutchinson's estimate, whose
    deviation is a small share of the degrees of freedom.
    """
    size, random = part.size, np.random.default_rng(0)
    width = int(np.clip(_PROBES // size, 1, size))
    probe, probes = graph.leaf("probe", part.shape), graph.leaf("probes", (*part.shape, width))

    def back(vector: Node) -> Node:
        return graph.reshape(graph.pull_back({part: vector}, [array])[0], part.shape)

    x, given = nudged(written.x), {probe: random.normal(size=part.shape)}
    nodes = [part, probe, back(probe), back(back(probe))]
    r, z, once, twice = (
        np.nan_to_num(each).ravel() for each in next(written.pieces(nodes, x, given))
    )
    factor, near = (once @ twice) / (once @ once), _ROUNDING * np.linalg.norm(r)
    if not np.linalg.norm(twice - factor * once) < _ROUNDING * np.linalg.norm(twice):
        return 0
    is_complement = abs((once / factor - z) @ r) < near  # whether H is 1 − Q
    if not (is_complement or abs(once @ r / factor) < near):
        return 0
    vectors = np.eye(size) if width == size else random.choice([-1, 1], (size, width)) / width**0.5
    (images,) = graph.batch([back(probe)], {probe: probes}, width)
    diagonal = graph.sum_(probes * images, (part.ndim,))
    counts = ~e.equal(graph.pull_back(live, [part])[0], 0)
    if written.cost.formula.weighted:
        counts &= WEIGHT > 0
    pieces = written.pieces([diagonal, counts], x, {probes: vectors.reshape(probes.shape)})
    diagonals = (q[mask] / factor for q, mask in pieces)
    return sum(np.nansum(1 - q if is_complement else q) for q in diagonals)
