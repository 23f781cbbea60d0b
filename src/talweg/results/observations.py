"""What an observation is in a cost, decided from its meaning and not from how it is computed.

With `data=`, it is a row. Without, it is an element of an array that the cost adds up. Each gets a
weight u, which is 1 in the cost as written. An observation's *score* is the derivative of the
gradient by its weight (Jaeckel's infinitesimal jackknife), and a bootstrap draws other weights.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.interpreter import Interpreter, evaluate
from talweg.backends.loop import all_live
from talweg.graph import Node, Shape
from talweg.graph import elementwise as e
from talweg.graph.sparsity import NotSparse
from talweg.numerics.problem import Problem
from talweg.objective import Cost, Data, TracedCost
from talweg.objective.programs.jacobian import SparseJacobian
from talweg.objective.programs.sparse_hessian import all_rows
from talweg.objective.residuals import ResidualCost, sum_of_squares
from talweg.objective.verified import VerifiedCost
from talweg.results import terms
from talweg.results.terms import Term

_BLOCK = 1 << 23  # elements in one array of the scores' program
_WHOLES = -1, -0.5, 0.5, 1  # what the weights of a mean add up to
_PIECES = 3  # the most terms that a loop is taken to add for each observation
OVER_PAIRS = "the cost has more terms than data, as a sum over pairs has"


class Undefined(Exception):
    """Why there are no errors of some kind."""


class Squares(NamedTuple):
    """A cost that is Σ weight·(factor·r)², apart from constants and penalties."""

    residuals: int  # that have a weight
    total: float  # their share of the cost
    weight: float | None  # if all have the same
    is_scaled: bool  # whether any factor is neither 0 nor ±1, as 1/σ is


@dataclass
class Sample:
    """Observations of one shape, and the terms that they enter."""

    shape: Shape
    terms: dict[Term, Shape]  # with the shape in which the weights broadcast against each
    live: np.ndarray  # flat: which of them have any weight
    shared: list[Term]  # such as n·log(σ), of which each observation has an equal part


class Observations:
    """Those of a problem that has its minimum at `x`.

    `cost` has the same minimum. It lacks the guards, and any root or logarithm `around` the sum.
    """

    def __init__(self, problem: Problem, x: np.ndarray) -> None:
        self.cost, self.around, self._x = problem.cost, list[Node](), x
        self.has_rows = bool(getattr(self.cost, "_as_called", self.cost.setting).data)
        self.outer_slope = 1.0  # of the problem's cost by this one
        self._sum: terms.Sum | None = None
        if isinstance(self.cost, TracedCost):
            self._read(self.cost, problem.l1 is None and self.cost.setting.l2 is None)

    def _read(self, cost: TracedCost, is_whole: bool) -> None:
        written = cost
        if isinstance(cost, VerifiedCost) and cost.rows and not self.has_rows:
            setting, traced = cost._as_called, cost._traced  # before the compiler found rows in it
            values = {
                node: np.asarray(value, node.kind.dtype(setting.dtype))[()]
                for node, value in traced.captured.items()
            }
            written = TracedCost(setting, replace(traced, checks=()), values)
        formula, parameters = written.formula, written.formula.parameters
        node, leaves = terms.settled(formula.cost, parameters, self.has_rows)
        blocks = written.setting.parameters.blocks
        arrays = [self._x[each.start : each.stop].reshape(each.shape) for each in blocks]
        estimates = dict(zip(leaves, 2 * arrays, strict=True))
        node = terms.with_plain_squares(node, parameters)
        inner, around = terms.innermost(node, parameters)
        if around and is_whole and not self.has_rows:
            known = written.captured | estimates | dict(zip(parameters, arrays, strict=True))
            if (slope := evaluate(graph.gradient(node, [inner]), known)[0]) > 0:
                self.outer_slope, self.around, node = float(slope), around, inner
        self._written = written.variant(node, estimates)
        self._sum = self._sum_of(self._written.formula.cost)
        if self.around or (self.squares and not cost.is_least_squares):
            self.cost = self._written  # which has a Gauss-Newton matrix

    def _sum_of(self, node: Node) -> terms.Sum:
        formula = self._written.formula
        arrays = (each for each in graph.walk([node]) if not each.inputs and each.size > 1)
        fixed = [each for each in arrays if each not in formula.parameters]
        self._sources = formula.data or tuple(n for n in fixed if not terms.is_estimate(n))
        return terms.sum_of(node, formula.parameters, self._sources)

    @property
    def is_seen(self) -> bool:
        """Whether the cost has a graph."""
        return self._sum is not None

    @property
    def is_penalised(self) -> bool:
        return bool(self._sum and any(term.is_penalty for term in self._sum.terms))

    @property
    def is_trimmed(self) -> bool:
        return bool(self._sum and self._sum.is_trimmed)

    @property
    def _terms(self) -> list[Term]:
        return self._sum.fitted if self._sum else []

    def _evaluated(self, nodes: Sequence[Node]) -> list[np.ndarray]:
        return self._written.values_of(tuple(nodes), self._x) if nodes else []

    def _in_pieces(self, node: Node) -> Iterator[np.ndarray]:
        """Its values for some rows at a time. Without data there is one row."""
        if self.has_rows:
            return (values for (values,) in self._written.by_row(self._x, [node]))
        return iter([self._evaluated([node])[0][None]])

    @cached_property
    def squares(self) -> Squares | None:
        if isinstance(self.cost, ResidualCost):  # whose residuals may hold any factor
            residuals = self.cost.residuals(self._x)
            return Squares(len(residuals), float(residuals @ residuals), 1.0, True)
        if not (self._sum and self._sum.is_linear and self._terms):
            return None
        if not all(term.is_square for term in self._terms):
            return None
        setting, sums, ends = self._written.setting, np.zeros(3), np.full(2, -np.inf)
        for table in self._tables(self._sum.tally):
            sums += table[:, :, :3].sum(axis=(0, 1), dtype=float)
            ends = np.maximum(ends, table[:, :, 3:].max(axis=(0, 1), initial=-np.inf))
        (count, total, scaled), most, least = sums.tolist(), float(ends[0]), -float(ends[1])
        if least < 0:
            return None
        return Squares(
            int(count), total * setting.scale, most if most == least else None, scaled > 0
        )

    @property
    def inert_squares(self) -> tuple[int, float]:
        """The number of `squares` that no parameter moves, and their share of the cost."""
        if not self._sum:
            return 0, 0.0
        tables = self._tables(self._sum.inert_tally)
        count, total = np.sum([table.sum(axis=(0, 1), dtype=float) for table in tables], axis=0)
        return int(count), total * self._written.setting.scale

    def _tables(self, tally: Node) -> Iterator[np.ndarray]:
        """Its values in the rows that have a weight, which multiplies its second column."""
        data, done = self._written.setting.data, 0
        for table in self._in_pieces(tally):
            if data and data.weights is not None:
                own = data.weights[done : (done := done + len(table))]
                table = table[own > 0].astype(float)
                table[:, :, 1] *= own[own > 0, None]
            yield table

    @property
    def is_over_pairs(self) -> bool:
        """Whether the cost adds up a table that has more elements than all its data."""
        tables = (term for term in self._terms if term.size > max(term.shape, default=1))
        return not self.has_rows and any(term.size > self._stored > 0 for term in tables)

    @property
    def _stored(self) -> int:
        return sum(node.size for node in self._sources)

    def squares_on_trust(self) -> Squares | None:
        """A cost that cannot be seen into is taken at its word: one square in each row."""
        if self.is_seen or not self.has_rows:
            return None
        return Squares(int(self.live.sum()), self.cost.changed(l2=None).value(self._x), None, True)

    def _among(self, nodes: Iterable[Node], numbers: Sequence[float]) -> bool:
        """Whether one of the fixed `nodes` is the size of one of the `numbers`."""
        per_row = graph.dependents(graph.walk(nodes), self._written.formula.data)
        found = evaluate([node for node in nodes if node not in per_row], self._written.captured)
        return any(np.isclose(abs(each), numbers, 1e-6, 0).any() for each in found)

    def _averages(self, term: Term) -> bool:
        assert self._sum
        nodes = self._sum.weights[term], self._sum.live(term)
        weights, live = (next(self._in_pieces(node))[0] for node in nodes)
        if self._sum.is_linear and live.sum() > 2 and np.isclose(weights.sum(), _WHOLES).any():
            return True
        # A length of 2 cannot be told from the halves that formulas are full of.
        count = int(live.sum())
        freedom = count - self._x.size if self.squares else count  # as in a reduced χ²
        counts = [n for n in (term.size, 2 * term.size, count, freedom, *term.shape) if n > 2]
        above, below = ([n for n, power in term.factors if power == side] for side in (1, -1))
        is_divided = self._among(below, counts) or self._among(above, [1 / n for n in counts])
        return is_divided and not self._among(above, [term.size, term.size / 2, *counts])

    @property
    def is_mean(self) -> bool:
        """Whether the cost divides a sum by the number of its elements."""
        if arrays := [term for term in self._terms if term.is_observed and term.size > 2]:
            return any(map(self._averages, arrays))
        if len(self._terms) <= 2:
            return False
        # A Python loop adds them one by one, and then its count divides them all.
        common = frozenset.intersection(*(term.factors for term in self._terms))
        most = len(self._terms)
        counts = np.arange(most if self.squares else max(most // _PIECES, 3), most + 1)
        return any(
            self._among([node], (counts ** -float(power)).tolist()) for node, power in common
        )

    @property
    def is_concentrated(self) -> bool:
        """Whether the cost is n/2·log Σr², which is a likelihood with the variance eliminated."""
        if [node.operation for node in self.around] != [e.log] or not self.squares:
            return False
        return math.isclose(2 * self.outer_slope * self.squares.total, self.squares.residuals)

    @cached_property
    def _samples(self) -> tuple[list[Sample], list[Term]]:
        """And the lone terms: scalars that no sample accounts for."""
        if not self._sum:
            count = self.squares.residuals if self.squares else 0
            return [Sample((count,), {}, np.ones(count, bool), [])] if count else [], []
        arrays = [t for t in self._terms if t.size > 1 and (t.is_observed or self.squares)]
        lone = [term for term in self._terms if term not in arrays]
        samples: list[Sample] = []
        for term in sorted(arrays, key=lambda term: len(_observed_shape(term)[0])):
            shape, layout = _observed_shape(term)
            if math.prod(shape) > self._stored:
                raise Undefined(OVER_PAIRS)
            # Each square is an observation. Other arrays of one shape hold pieces of the same ones.
            for sample in () if self.squares else samples:
                if tied := _tied(sample.shape, shape, layout):
                    sample.terms[term] = tied
                    break
            else:
                samples.append(Sample(shape, {term: layout}, np.zeros(math.prod(shape), bool), []))
        for sample in samples:
            if not self.squares and self._has_counts(sample):
                raise Undefined("the terms are weighted by what may be counts of observations")
            masks = self._evaluated([*map(self._sum.live, sample.terms)])
            for (term, layout), mask in zip(sample.terms.items(), masks, strict=True):
                within = tuple(axis for axis, n in enumerate(layout) if n != term.shape[axis])
                sample.live |= mask.any(axis=within).ravel()
            sizes = sample.live.size, sample.live.sum()
            counts = [count for n in sizes for count in (n, n / 2) if count > 2]
            is_mean = bool(lone) and any(map(self._averages, sample.terms))
            for term in [] if self.squares else list(lone):
                numbers = self._sum.numbers_in(term.node).union(node for node, _ in term.factors)
                if is_mean or self._among(numbers, counts):
                    sample.shared.append(term)
                    lone.remove(term)
        if not self.squares:  # then a lone square is a prior, which is the same in any sample
            lone = [term for term in lone if not term.is_square]
        return samples, lone

    def _has_counts(self, sample: Sample) -> bool:
        """Whether counts weigh all its terms alike, as they do those of a histogram's bins."""
        assert self._sum
        if any(term.size > sample.live.size for term in sample.terms):
            return False
        weights = self._evaluated([self._sum.weights[term] for term in sample.terms])
        first, *others = (np.abs(each).ravel() for each in weights)
        sizes = first[first > 0]
        if not sizes.size or sizes.min() == sizes.max():
            return False
        if not all(np.allclose(each / each.sum(), first / first.sum(), 1e-9, 0) for each in others):
            return False
        return any(np.allclose(n, np.rint(n), 0, 1e-9) for n in (sizes, sizes / sizes.min()))

    @cached_property
    def _is_by_rows(self) -> bool:
        """Whether the rows that the cost runs over are the observations, whose scores stream."""
        if self.has_rows or not self.cost.rows:
            return self.has_rows
        samples, lone = self._samples
        is_one = not lone and len(samples) == 1 and bool(samples[0].live.all())
        return is_one and samples[0].shape == (self.cost.rows,)

    @cached_property
    def live(self) -> np.ndarray:
        """Which of the observations count: the others are masked, or have no weight."""
        if self._is_by_rows:
            data = self.cost.setting.data
            assert data
            return np.ones(data.rows, bool) if data.weights is None else data.weights > 0
        samples, lone = self._samples
        if not (samples or self.squares):
            raise Undefined("the cost is not seen to be a sum over observations (rows in data=)")
        return np.concatenate([*(sample.live for sample in samples), np.ones(len(lone), bool)])

    @property
    def sizes(self) -> list[int]:
        """Of the samples in order. The lone terms follow them."""
        if self._is_by_rows:
            return [len(self.live)]
        return [sample.live.size for sample in self._samples[0]]

    @property
    def is_one_sample(self) -> bool:
        """Whether the graph alone shows the observations to be independent of each other."""
        return self.sizes == [len(self.live)] or self.squares is not None

    @property
    def is_stray(self) -> np.ndarray | None:
        """Squares beside the main sums, no more at a time than parameters, may be those of a prior.
        None unless the cost has both sorts."""
        if not self.squares or self._is_by_rows:
            return None
        sizes = self.sizes + [1] * (len(self.live) - sum(self.sizes))
        is_small = np.array(sizes) <= self._x.size
        return np.repeat(is_small, sizes) if is_small.any() and not is_small.all() else None

    @property
    def description(self) -> str | None:
        """What counts as an observation, where the cost can be read in more than one way."""
        for sample in [] if self.has_rows else self._samples[0]:
            for term in sample.terms:
                if sum(length > 1 for length in term.shape) > 1:
                    table = " × ".join(str(length) for length in term.shape if length > 1)
                    return (
                        f"The {table} array that the cost adds up is taken as "
                        f"{sample.live.sum():,} independent observations. Where some belong "
                        "together, give clusters=."
                    )
        return None

    @property
    def shape(self) -> Shape:
        """In which labels can be given."""
        is_table = not self._is_by_rows and self.sizes == [len(self.live)]
        return self._samples[0][0].shape if is_table else self.live.shape

    @cached_property
    def _weighted(self) -> tuple[Node, Node]:
        """The weights u of all observations, and the cost with them."""
        assert self._sum
        (samples, lone), weights, start = self._samples, dict[Term, Node](), 0
        u = graph.leaf("weights of the observations", self.live.shape)
        for sample in samples:
            own = graph.slice_(u, (range(start, start := start + sample.live.size),))
            weights |= {term: graph.reshape(own, layout) for term, layout in sample.terms.items()}
            if sample.shared:
                mean = graph.sum_(own * graph.constant(sample.live / sample.live.sum()))
                weights |= dict.fromkeys(sample.shared, mean)
        weights |= {term: graph.slice_(u, (start + k,)) for k, term in enumerate(lone)}

        def weigh(term: Term, node: Node) -> Node:
            return e.chain(weights[term], node) if term in weights else node

        return u, self._sum.rebuilt(weigh)

    def scores(self, directions: np.ndarray) -> Iterator[np.ndarray]:
        """Each observation's share of the slopes along `directions`, some at a time."""
        if self._is_by_rows:
            for scores in self.cost.weighted_scores(self._x, 1):
                yield scores @ directions * self.cost.setting.scale
            return
        if isinstance(self.cost, ResidualCost):
            yield (2 * self.cost.jacobian(self._x) * self.cost.residuals(self._x)).T @ directions
            return
        (u, cost), written = self._weighted, self._written
        x, (cost,) = written.formula.x, written.formula.of_x([cost])
        widest = max(node.size for node in graph.walk([cost]) if node.inputs)
        width = max(1, min(directions.shape[1], _BLOCK // widest))
        one, block = graph.leaf("direction", x.shape), graph.leaf("directions", (x.size, width))
        mixed = graph.pull_back({graph.gradient(cost, [x])[0]: one}, [u])
        inputs = [x, u, *written.captured, block]
        run = Interpreter(inputs, graph.batch(mixed, {one: block}, width), np.dtype(float))
        fixed = [self._x, np.ones(u.shape), *written.captured.values()]
        padded = np.pad(directions, ((0, 0), (0, -directions.shape[1] % width)))
        blocks = [run(*fixed, part)[0] for part in np.hsplit(padded, padded.shape[1] // width)]
        yield np.where(self.live[:, None], np.hstack(blocks)[:, : directions.shape[1]], 0)

    def sparse_scores(self) -> Any:
        """The same for all observations and parameters at once."""
        cost = self.cost if self._is_by_rows else self._written
        assert isinstance(cost, TracedCost)
        formula, fixed = cost.formula, cost.captured
        if self._is_by_rows:
            (node,) = all_live(
                [formula.counted(formula.of_x([formula.cost])[0], cost.rows)], cost.rows
            )
            node, fixed = cost.setting.scale * node, fixed | all_rows(cost)
        else:
            u, whole = self._weighted
            (node,) = graph.gradient(formula.of_x([whole])[0], [u])
            fixed = fixed | {u: np.ones(u.shape)}
        try:
            return SparseJacobian(node, (formula.x,), fixed, math.inf)(self._x)
        except NotSparse:
            raise Undefined("the observations' slopes are not sparse") from None

    @property
    def branching_cost(self) -> Cost:
        """`cost`, as it also holds far from the minimum."""
        if not (self._sum and self.cost is self._written):
            return self.cost
        formula = self._written.formula
        return self._written.variant(terms.unsettled(formula.cost, formula.parameters))

    def reweighted(self, weights: np.ndarray) -> Cost:
        """The cost in which each observation counts so many times, by its last column of data."""
        if isinstance(cost := self.cost, ResidualCost) and not self.has_rows:
            flatten, roots = cost.setting.parameters.flatten, np.sqrt(weights)
            function = sum_of_squares(lambda w: roots * cost.residuals(flatten(w)))
            return ResidualCost(cost.setting, function)
        if not self._is_by_rows:  # then the weights are one long row of data
            (u, whole), row = self._weighted, Data((weights[None],))
            (whole,) = graph.rewrite([whole], {u: row.leaves()[0]})
            branching = terms.unsettled(whole, self._written.formula.parameters)
            return self._written.changed(data=row).variant(branching)
        data = self.cost.setting.data
        assert data
        if not data.is_local:
            raise ValueError("A bootstrap needs the rows in memory, and these are Dask's.")
        given = weights if data.weights is None else weights * data.weights
        return self.cost.changed(data=replace(data, weights=given))

    def codes(self, clusters: Any) -> np.ndarray:
        """The position of each observation's label among those of the ones that count."""
        labels, live = np.asarray(clusters), self.live
        if self.sizes != [len(live)]:
            raise Undefined(
                "the cost adds up several arrays or single terms, whose order the labels of "
                "clusters cannot follow. Add up one array, or give its rows in data="
            )
        if labels.ndim == len(self.shape) > 1:
            fits = all(n in (1, length) for n, length in zip(labels.shape, self.shape, strict=True))
            labels = np.broadcast_to(labels, self.shape).ravel() if fits else labels
        if labels.ndim != 1 or len(labels) not in (len(live), live.sum()):
            raise ValueError(
                f"clusters needs a label for each observation, in the shape {self.shape}, but has "
                f"the shape {np.shape(clusters)}."
            )
        codes = np.zeros(len(live), np.intp)
        codes[live] = _positions(labels[live] if len(labels) == len(live) else labels)
        return codes


def _positions(labels: np.ndarray) -> np.ndarray:
    try:
        names, positions = np.unique(labels, return_inverse=True)
        is_whole = bool((names == names).all())
    except TypeError:
        is_whole = False
    if not is_whole:
        raise ValueError("clusters has missing labels, or mixes text with numbers.")
    return positions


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
