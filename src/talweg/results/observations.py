"""What an observation is in a cost, decided from its meaning and not from how it is computed.

With `data=`, it is a row. Without, it is an element of an array that the cost adds up. Each gets a
weight u, which is 1 in the cost as written. An observation's *score* is the derivative of the
gradient by its weight (Jaeckel's infinitesimal jackknife), and a bootstrap draws other weights.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends.interpreter import Interpreter
from talweg.backends.loop import all_live
from talweg.graph import Node, Shape
from talweg.graph import elementwise as e
from talweg.graph.sparsity import NotSparse
from talweg.numerics.problem import Problem
from talweg.objective import Cost, Data, TracedCost
from talweg.objective.programs.jacobian import SparseJacobian
from talweg.objective.programs.sparse_hessian import all_rows
from talweg.objective.residuals import ResidualCost, sum_of_squares
from talweg.results.covariance import Undefined
from talweg.results.reading import mixing, projections, squares
from talweg.results.reading.normal_form import unsettled
from talweg.results.reading.samples import OVER_PAIRS, Sample, samples_of
from talweg.results.reading.squares import Squares
from talweg.results.reading.terms import Term
from talweg.results.reading.written import Written

_BLOCK = 1 << 23  # elements in one array of the scores' program


class Observations:
    """Those of a problem that has its minimum at `x`. `cost` has the same minimum.

    `written` is None if the cost has no graph. If `strict`, arrays of one shape are taken for the
    same observations only where something shows that they have one order.
    """

    def __init__(self, problem: Problem, x: np.ndarray, strict: bool = False) -> None:
        self.cost, self._problem, self._x, self._strict = problem.cost, problem, x, strict
        self.has_rows = bool(getattr(self.cost, "_as_called", self.cost.setting).data)
        self.written: Written | None = None
        if isinstance(self.cost, TracedCost):
            is_whole = problem.l1 is None and self.cost.setting.l2 is None
            self.written = Written(self.cost, x, self.has_rows, is_whole)
            if self.written.around or (not self.cost.is_least_squares and self.squares):
                self.cost = self.written.cost  # which has a Gauss-Newton matrix

    @cached_property
    def squares(self) -> Squares | None:
        """None unless the cost is a sum of squares. Counting them takes a pass over the data."""
        if isinstance(self.cost, ResidualCost):
            return squares.of_residuals(self.cost, self._x)
        return squares.of_graph(self.written) if self.written else None

    def implied_squares(self) -> Squares | None:
        """Those of a quadratic form. A cost that cannot be seen into is taken at its word: one
        square in each row."""
        if self.written:
            return squares.of_form(self.written)
        if not self.has_rows:
            return None
        return Squares(int(self.live.sum()), self.cost.changed(l2=None).value(self._x))

    @cached_property
    def absorbed(self) -> int:
        """The degrees of freedom that the cost takes out of its residuals, as by centring them."""
        if not (self.written and all(term.is_square for term in self.written.terms)):
            return 0
        return projections.absorbed(self.written)

    def require_own_data(self) -> None:
        """Terms that are all made of the same data are not independent."""
        if not (written := self.written) or self.has_rows:
            return
        tables = (term for term in written.terms if term.size > max(term.shape, default=1))
        if any(term.size > written.stored > 0 for term in tables):
            raise Undefined(OVER_PAIRS)
        self._require_no_moments()

    def check_unmixed(self) -> list[str]:
        """Clusters allow for mixing, and `absorbed` for that of a projection."""
        if not self.written or self.has_rows or self.absorbed:
            return []
        return mixing.check(self.written)

    def _require_no_moments(self) -> None:
        """Residuals that have lost most of their dimensions are sums, spread out again."""
        assert self.written
        is_projected = self.absorbed and self.squares and 2 * self.absorbed > self.squares.residuals
        if is_projected or self.written.sum.has_moments:
            raise Undefined(
                "the cost squares sums over the observations, as moment conditions do, and those "
                "share their noise"
            )

    def freedom(self, rank: int, clusters: np.ndarray | None = None) -> int:
        """The degrees of freedom that the observations, or their clusters, leave to the noise."""
        count = int(self.live.sum())
        left = count - (0 if self.has_rows else self.absorbed) - rank
        self.require_spare(left, count)
        if clusters is not None and not clusters.max():
            raise Undefined("there is only one cluster")
        return left if clusters is None else int(clusters.max())

    def residual_freedom(self, squares: Squares, rank: int) -> int:
        return squares.residuals - self.absorbed - rank

    def require_spare(self, freedom: int, count: int) -> None:
        if freedom <= 0:
            has_penalty = self.written and self.written.terms != self.written.sum.terms
            raise Undefined(
                f"the cost adds up no more observations ({count:,}) than it has parameters"
                + (", apart from a penalty" if has_penalty else "")
            )

    @cached_property
    def _samples(self) -> tuple[list[Sample], list[Term]]:
        """The samples, and the lone terms: scalars that no sample accounts for."""
        if self.written:
            self._require_no_moments()
            return samples_of(self.written, self.squares, self._strict)
        count = len(self.cost.residuals(self._x)) if isinstance(self.cost, ResidualCost) else 0
        return [Sample((count,), {}, np.ones(count, bool), [])] if count else [], []

    @cached_property
    def unpaired(self) -> Observations | None:
        """The other reading, if sums of one shape are not seen to have one order: that they are
        separate samples."""
        if self.has_rows or self._strict or self.squares or not self.written:
            return None
        samples = self._samples[0]
        if all(len({term.sums for term in sample.terms}) == 1 for sample in samples):
            return None
        other = Observations(self._problem, self._x, strict=True)
        return None if len(other._samples[0]) == len(samples) else other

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
            raise Undefined(
                "the cost is not seen to be a sum over observations. If it is one, add up an "
                "array with an element for each, or give the rows in data="
            )
        return np.concatenate([*(sample.live for sample in samples), np.ones(len(lone), bool)])

    @property
    def sizes(self) -> list[int]:
        """The sizes of the samples, in order. The lone terms follow them."""
        if self._is_by_rows:
            return [len(self.live)]
        return [sample.live.size for sample in self._samples[0]]

    @property
    def is_one_sample(self) -> bool:
        """Whether the graph alone shows the observations to be independent of each other."""
        if self.sizes == [len(self.live)] or self.squares:
            return True
        samples, lone = self._samples
        return not lone and all(sample.is_part for sample in samples)

    @property
    def is_stray(self) -> np.ndarray | None:
        """Squares beside the main sums, no more at a time than parameters, may be those of a prior.
        None unless the cost has both sorts."""
        if self._is_by_rows or not self.squares:
            return None
        sizes = self.sizes + [1] * (len(self.live) - sum(self.sizes))
        is_small = np.array(sizes) <= self._x.size
        return np.repeat(is_small, sizes) if is_small.any() and not is_small.all() else None

    @property
    def notes(self) -> list[str]:
        """What counts as an observation, where the cost can be read in more than one way."""
        for sample in [] if self.has_rows else self._samples[0]:
            for term in sample.terms:
                if len(lengths := [str(n) for n in term.shape if n > 1]) > 1:
                    return [
                        f"The {' × '.join(lengths)} array that the cost adds up is taken as "
                        f"{sample.live.sum():,} independent observations. Where some belong "
                        "together, give clusters=."
                    ]
        return []

    @property
    def shape(self) -> Shape:
        """In which labels can be given."""
        is_table = not self._is_by_rows and self.sizes == [len(self.live)]
        return self._samples[0][0].shape if is_table else self.live.shape

    @cached_property
    def _weighted(self) -> tuple[Node, Node]:
        """The weights u of all observations, and the cost with them."""
        assert self.written
        (samples, lone), weights, start = self._samples, dict[Term, Node](), 0
        u = graph.leaf("weights of the observations", self.live.shape)
        for sample in samples:
            own = graph.slice_(u, (range(start, start + sample.live.size),))
            start += own.size
            weights |= {term: graph.reshape(own, layout) for term, layout in sample.terms.items()}
            if sample.shared:
                mean = graph.sum_(own * graph.constant(sample.live / sample.live.sum()))
                weights |= dict.fromkeys(sample.shared, mean)
        weights |= {term: graph.slice_(u, (start + k,)) for k, term in enumerate(lone)}

        def weigh(term: Term, node: Node) -> Node:
            return e.chain(weights[term], node) if term in weights else node

        return u, self.written.sum.rebuilt(weigh)

    def scores(self, directions: np.ndarray) -> Iterator[np.ndarray]:
        """Each observation's share of the slopes along `directions`, some at a time."""
        if self._is_by_rows:
            for scores in self.cost.weighted_scores(self._x, 1):
                yield scores @ (directions * self.cost.setting.scale)
            return
        if isinstance(self.cost, ResidualCost):
            yield (2 * self.cost.jacobian(self._x) * self.cost.residuals(self._x)).T @ directions
            return
        assert self.written
        (u, cost), written = self._weighted, self.written.cost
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
        assert self.written
        cost = self.cost if self._is_by_rows else self.written.cost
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

    def penalty_curvature(self, directions: np.ndarray) -> np.ndarray:
        """Of `l2`, and of the penalties and Gaussian priors in the cost, among `directions`."""
        if not (written := self.written) or not any(map(_is_prior, written.sum.terms)):
            l2 = self.cost.setting.l2
            return directions.T * (0 if l2 is None else l2) @ directions
        priors = written.sum.rebuilt(
            lambda term, node: node if _is_prior(term) else graph.full(node.shape, 0)
        )
        return directions.T @ written.cost.variant(priors).curvature(self._x, directions)

    @property
    def branching_cost(self) -> Cost:
        """`cost`, as it also holds far from the minimum."""
        if not (self.written and self.cost is self.written.cost):
            return self.cost
        formula = self.written.cost.formula
        return self.written.cost.variant(unsettled(formula.cost, formula.parameters))

    def reweighted(self, weights: np.ndarray) -> Cost:
        """The cost in which each observation counts so many times, by its last column of data."""
        if isinstance(cost := self.cost, ResidualCost) and not self.has_rows:
            flatten, roots = cost.setting.parameters.flatten, np.sqrt(weights)
            function = sum_of_squares(lambda w: roots * cost.residuals(flatten(w)))
            return ResidualCost(cost.setting, function)
        if not self._is_by_rows:  # then the weights are one long row of data
            assert self.written
            (u, whole), row, written = self._weighted, Data((weights[None],)), self.written.cost
            (whole,) = graph.rewrite([whole], {u: row.leaves()[0]})
            return written.changed(data=row).variant(unsettled(whole, written.formula.parameters))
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


def _is_prior(term: Term) -> bool:
    return term.is_penalty or (term.node.operation is e.square and not term.is_observed)


def _positions(labels: np.ndarray) -> np.ndarray:
    try:
        names, positions = np.unique(labels, return_inverse=True)
        is_whole = bool((names == names).all())
    except TypeError:
        is_whole = False
    if not is_whole:
        raise ValueError("clusters has missing labels, or mixes text with numbers.")
    return positions
