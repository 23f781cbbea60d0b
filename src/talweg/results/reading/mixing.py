"""Whether a cost mixes its residuals before it measures them, so that they share their noise.

Smoothing, interpolating, accumulating and repeating them all do. So does whitening, which is right.
Each is a linear map L, and independent residuals stay so only if L·Lᵀ is diagonal.
"""

from __future__ import annotations

import math

import numpy as np

from talweg import graph
from talweg.graph import Node
from talweg.graph import elementwise as e
from talweg.results.covariance import Undefined
from talweg.results.reading.written import Written

_CHANCE = 3  # standard deviations of a serial correlation


def check(written: Written) -> list[str]:
    """That the residuals may be independent, with a note if the cost has to make them so."""
    terms = written.terms
    if not all(
        t.node.operation in (e.square, e.absolute) and t.node.shape == t.shape for t in terms
    ):
        return []
    live = {t.node.inputs[0]: graph.broadcast(written.sum.live(t), t.shape) for t in terms}
    origins = _origins(written, list(live))
    are_differences = all(node.operation in (e.add, e.subtract) for node in origins)
    if live.keys() == set(origins) or not (are_differences and _mixes(written, live, origins)):
        return []
    count = sum(np.count_nonzero(mask) for mask in written.values(list(live.values())))
    before, after = (_serial_correlation(written, nodes) for nodes in (origins, list(live)))
    if count > sum(node.size for node in origins) or after - before > _CHANCE / math.sqrt(count):
        raise Undefined(
            "the cost repeats or mixes its residuals, so that they share their noise. Add up one "
            "term for each measurement"
        )
    return ["The cost mixes its residuals. The errors hold only if that makes them independent."]


def _origins(written: Written, residuals: list[Node]) -> list[Node]:
    """The arrays that the residuals are linear in, with no further data added on the way."""
    fitted = written.sum.moving & written.sum.observed
    origins, reached = [], set(residuals)
    for node in reversed(graph.walk(residuals)):
        if node in reached:
            group = node.linear_group(written.sum.moving) if node.inputs else None
            parts = {node.inputs[k] for k in group or () if graph.uniform(node.inputs[k]) != 0}
            if parts and parts <= fitted:
                reached |= parts
            else:
                origins.append(node)
    return origins


def _mixes(written: Written, live: dict[Node, Node], origins: list[Node]) -> bool:
    """Whether the length of Lᵀz depends on the signs of z, for the L from each of the origins."""
    probes = {node: graph.leaf(("probe", k), node.shape) for k, node in enumerate(live)}
    masked = {node: e.select(live[node], probe, 0) for node, probe in probes.items()}
    images, random = graph.pull_back(masked, origins), np.random.default_rng(0)
    signed = {probe: random.normal(size=probe.shape) for probe in probes.values()}
    unsigned = {probe: np.abs(z) for probe, z in signed.items()}
    first, second = (
        [np.linalg.norm(image) for image in next(written.pieces(images, given=each))]
        for each in (signed, unsigned)
    )
    rounding = math.sqrt(np.finfo(written.cost.setting.dtype).eps)
    return not np.isclose(first, second, rounding, 0).any()


def _serial_correlation(written: Written, arrays: list[Node]) -> float:
    r = np.nan_to_num(np.concatenate([each.ravel() for each in written.values(arrays)]))
    return float(abs(r[1:] @ r[:-1]) / (r @ r))
