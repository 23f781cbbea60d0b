"""Which of the arrays that a cost adds up hold the same observations, and which hold others."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.graph import Node, Shape
from talweg.results.covariance import Undefined
from talweg.results.reading import factors
from talweg.results.reading.axes import Route, ancestors
from talweg.results.reading.squares import GAP, Squares, flat_tables, sizes
from talweg.results.reading.terms import Term
from talweg.results.reading.written import Written

OVER_PAIRS = "the cost has more terms than data, as a sum over pairs has"


@dataclass
class Sample:
    """Observations of one shape, and the terms that they enter."""

    shape: Shape
    terms: dict[Term, Shape]  # with the shape in which the weights broadcast against each
    live: np.ndarray  # flat: which of them have any weight
    shared: list[Term]  # such as n·log(σ), of which each observation has an equal part
    is_part: bool = False  # whether masks split one array into this sample and the others


def samples_of(
    written: Written, squares: Squares | None, strict: bool
) -> tuple[list[Sample], list[Term]]:
    """The samples, and the lone terms: scalars that no sample accounts for.

    Each square is an observation. Other arrays of one shape hold pieces of the same ones: if
    `strict`, only where something shows that they have them in the same order.
    """
    arrays = [t for t in written.terms if t.size > 1 and (t.is_observed or squares)]
    lone = [term for term in written.terms if term not in arrays]
    arrays.sort(key=lambda term: len(_observed_shape(term)[0]))
    parts = [] if squares else _parts(written, arrays)
    samples = [
        sample
        for part in parts or [arrays]
        for group in (_in_one_order(written, part) if strict else [part])
        for sample in _by_shape(written, group, ties=not squares)
    ]
    for sample in samples:
        sample.is_part = len(samples) == len(parts)
        if not (squares or strict) and _has_counts(written, sample):
            raise Undefined(
                "the terms are weighted by what may be counts of observations. If they are not, "
                "give the rows in data= and the weights in sample_weight="
            )
        masks = _masks(written, sample, squares.floor if squares else 0)
        for (term, layout), mask in zip(sample.terms.items(), masks, strict=True):
            within = tuple(axis for axis, n in enumerate(layout) if n != term.shape[axis])
            sample.live |= mask.any(axis=within).ravel()
        if lone and not squares:
            sample.shared = _shared(written, sample, lone)
            lone = [term for term in lone if term not in sample.shared]
    # Beside other terms a lone square is a prior, which is the same in any sample.
    return samples, [term for term in lone if squares or not term.is_square]


def _parts(written: Written, arrays: list[Term]) -> list[list[Term]]:
    """The terms by the part of one array that they pick, as `p[y == 1]` and `p[y == 0]` do.
    Nothing unless those parts have no element in common."""
    picks: dict[Node, dict[Term, set[Route]]] = {}
    for term in arrays if len(arrays) > 1 else ():
        for node, route in _ancestors(term):
            if node in written.sum.observed and node in written.sum.moving:
                picks.setdefault(node, {}).setdefault(term, set()).add(route)
    for routes in picks.values():
        parts: dict[Any, list[Term]] = {}
        for term, (route, *others) in routes.items():
            if len(route) == 1 and not others:
                parts.setdefault(route[0], []).append(term)
        if len(parts) > 1 and sum(map(len, parts.values())) == len(arrays):
            places = [x if isinstance(x, range) else written.values(x)[0].ravel() for x in parts]
            if np.bincount(np.concatenate(places)).max() == 1:
                return list(parts.values())
    return []


def _by_shape(written: Written, arrays: list[Term], ties: bool) -> list[Sample]:
    samples: list[Sample] = []
    for term in arrays:
        shape, layout = _observed_shape(term)
        if math.prod(shape) > written.stored:
            raise Undefined(OVER_PAIRS)
        for sample in samples if ties else ():
            if tied := _tied(sample.shape, shape, layout):
                sample.terms[term] = tied
                break
        else:
            samples.append(Sample(shape, {term: layout}, np.zeros(math.prod(shape), bool), []))
    return samples


def _in_one_order(written: Written, arrays: list[Term]) -> list[list[Term]]:
    """Groups of terms, each of which has a mark in common with another."""
    groups: list[tuple[set[Hashable], set[Term]]] = []
    for term in arrays:
        marks, members = set(_marks(written, term)), {term}
        for group in [group for group in groups if not marks.isdisjoint(group[0])]:
            groups.remove(group)
            marks, members = marks | group[0], members | group[1]
        groups.append((marks, members))
    return [[term for term in arrays if term in members] for _, members in groups]


def _marks(written: Written, term: Term) -> Iterator[Hashable]:
    """Of the order of its observations: the sums and the arrays that it has a part in, and the ups
    and downs of its data, which a copy or a logarithm has too."""
    yield from term.sums
    for node, route in _ancestors(term):
        if node in written.sum.observed:
            yield node, route
        if node in written.sources and node in written.cost.captured:
            values = np.asarray(written.cost.captured[node], float)
            yield values.tobytes(), route
            columns = np.moveaxis(values, int(np.argmax(node.shape)), -1)
            steps = np.diff(columns.reshape(-1, columns.shape[-1]))
            for up, down in zip(steps > 0, steps < 0, strict=True):
                if up.any() and down.any():
                    yield frozenset([up.tobytes(), down.tobytes()]), route


def _ancestors(term: Term) -> Iterator[tuple[Node, Route]]:
    """The arrays from which the term, or the sums that it is in, get their observations."""
    summands = [x for total in term.sums for x in total.inputs]
    return ancestors([term.node, *summands], max(_observed_shape(term)[0], default=1))


def _masks(written: Written, sample: Sample, floor: float) -> list[np.ndarray]:
    """A square below the `floor` is masked if that is due to its weight."""
    if not floor:
        return written.values([*map(written.sum.live, sample.terms)])
    (term,) = sample.terms
    (table, _), (whole, _) = (next(flat_tables(written, x)) for x in ([term], written.terms))
    precision, most = table.weight * table.factor**2, np.max(whole.weight * whole.factor**2)
    is_masked = (sizes(table) < floor) & (GAP * precision < most)
    return [np.reshape((table.weight != 0) & ~is_masked, term.shape)]


def _shared(written: Written, sample: Sample, lone: list[Term]) -> list[Term]:
    """Those that have the count of observations in them, or stand beside a mean."""
    if any(factors.averages(written, term, None) for term in sample.terms):
        return lone
    lengths = sample.live.size, sample.live.sum()
    counts = [count for n in lengths for count in (n, n / 2) if count > 2]
    return [
        term
        for term in lone
        if written.among(written.sum.numbers_in(term.node) | {x for x, _ in term.factors}, counts)
    ]


def _has_counts(written: Written, sample: Sample) -> bool:
    """Whether counts weigh all its terms alike, as they do those of a histogram's bins."""
    if any(term.size > sample.live.size for term in sample.terms):
        return False
    weights = written.values([written.sum.weights[term] for term in sample.terms])
    first, *others = (np.abs(each).ravel() for each in weights)
    sizes = first[first > 0]
    if not sizes.size or sizes.min() == sizes.max():
        return False
    if not all(np.allclose(each / each.sum(), first / first.sum(), 1e-9, 0) for each in others):
        return False
    return any(np.allclose(n, np.rint(n), 0, 1e-9) for n in (sizes, sizes / sizes.min()))


def _observed_shape(term: Term) -> tuple[Shape, Shape]:
    """That of a term's observations, and the same with a length of 1 on the term's other axes.

    The outputs of a model make one observation. So do axes that the parameters share, unless
    those are the longer ones, as the subjects of a panel with an intercept each may be.
    """
    within = math.prod(term.shape[axis] for axis in term.inner)
    inner = term.inner if within**2 < term.size else frozenset()
    layout = tuple(1 if axis in inner else length for axis, length in enumerate(term.shape))
    return tuple(length for length in layout if length > 1), layout


def _tied(outer: Shape, shape: Shape, layout: Shape) -> Shape | None:
    """The layout of a term whose first or last axes are those of another sample."""
    axes = [axis for axis, length in enumerate(layout) if length > 1]
    for part in (np.s_[: len(outer)], np.s_[-len(outer) :]):
        if shape[part] == outer:
            return tuple(n if axis in axes[part] else 1 for axis, n in enumerate(layout))
    return None
