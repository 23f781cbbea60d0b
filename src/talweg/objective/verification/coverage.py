"""Chooses the rows on which a graph is compared with its function.

A difference hides in a rare row, so rows are chosen for being unlike the others: one with
each outcome of a branch or value of an index, those on a step, and those where a value is least
or greatest.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from talweg import graph
from talweg.data.sampling import counted_rows, spread_rows
from talweg.graph import Kind, Node, loops
from talweg.graph import elementwise as e
from talweg.graph.sparse import is_sparse
from talweg.objective.programs.formula import Formula
from talweg.objective.traced import TracedCost
from talweg.objective.verification.ties import Ties, margins
from talweg.objective.verification.wrapping import WRAPPING
from talweg.trace import Trace, Watch
from talweg.trace.recording import EVERY

_MOST_ROWS, _FEWEST_ROWS = 256, 5  # for a function that is as quick as its graph is short
_SMALL = 1 << 18  # elements, up to which the graph is as quickly run on all rows as on a few
_EXHAUSTIVE = 1 << 20  # elements, up to which all values are searched in all rows: a millisecond
_SAMPLED = 1 << 16  # elements that are searched in larger data
_PIECE = 1 << 18  # elements searched at a time
_ROWS_PER_CALL = 4096  # a longer fit has time for more calls of the function
_MOST_SUSPECTS = 10_000  # rows, which take SciPy's root finders about a second
_NARROW = 32  # elements of a row's value, up to which each has its own extremes


class Rows(NamedTuple):
    positions: list[int]
    costs: np.ndarray | None = None  # the graph's, for all rows, if they were needed to choose


class Probe(NamedTuple):
    """Looks for each value of `node` below `outcomes`, for `EVERY` row where it is true, or for
    its extremes if that is zero."""

    node: Node
    outcomes: int = 0
    is_margin: bool = False  # then it looks for ties

    def finder(self, most: int) -> "Ties | _Outcomes | _Extremes | _Every":
        if self.outcomes == EVERY:
            return _Every()
        if self.is_margin:
            return Ties(most)
        return _Outcomes(self.outcomes) if self.outcomes else _Extremes()


class Steps(NamedTuple):
    """The probes for ties."""

    fixed: tuple[Probe, ...]  # of the rows alone
    moving: tuple[Probe, ...]


class Probes(NamedTuple):
    fixed: tuple[Probe, ...]  # of what is watched, and depends on the rows alone
    moving: tuple[Probe, ...]  # of what depends on the parameters too
    columns: tuple[Probe, ...]  # of the tables that have one number for each row
    general: tuple[Probe, ...]  # of the cost, the tables, and all that the function computes
    suspects: tuple[Probe, ...]  # of rows that must all be compared
    width: int  # the elements of a row's general probes


@functools.lru_cache(maxsize=64)
def _probes(formula: Formula, watched: tuple[Watch, ...], results: tuple[Node, ...]) -> Probes:
    real = _unwrapped([watch.node for watch in watched])
    special = [_of_watch(watch, real[watch.node]) for watch in watched]
    columns = [Probe(node) for node in formula.data if not is_sparse(node)]
    general = [Probe(formula.cost), *columns, *map(Probe, results)]
    order = graph.walk([probe.node for probe in special + general])
    per_row = graph.dependents(order, formula.data)
    moving = graph.dependents(order, formula.parameters)

    def useful(probes: Sequence[Probe]) -> list[Probe]:
        found = [p for p in probes if p.node in per_row and p.node.size and not is_sparse(p.node)]
        return list(dict.fromkeys(found))

    special, general = useful(special), useful(general)
    suspects = [probe for probe in special if probe.outcomes == EVERY]
    special = [probe for probe in special if probe.outcomes != EVERY]
    fixed = [probe for probe in special if probe.node not in moving]
    later = [probe for probe in special if probe.node in moving]
    if any(not probe.outcomes for probe in later):  # all rows are computed anyway
        later += useful([Probe(formula.cost)])
    width = sum(probe.node.size for probe in general) + sum(formula.dense)
    numbers = [e.cast(probe.node, Kind.REAL) for probe in general if not probe.node.shape]
    stacked = [
        Probe(graph.stack(numbers[k : k + _NARROW])) for k in range(0, len(numbers), _NARROW)
    ]
    general = stacked + [probe for probe in general if probe.node.shape]
    columns = [probe for probe in columns if not probe.node.shape]
    return Probes(
        tuple(fixed), tuple(later), tuple(columns), tuple(general), tuple(suspects), max(width, 1)
    )


@functools.lru_cache(maxsize=64)
def _steps(
    formula: Formula, watched: tuple[Watch, ...], results: tuple[Node, ...], single: bool
) -> Steps:
    held = [formula.cost, *results, *[watch.node for watch in watched if watch.outcomes > 0]]
    nodes = margins(held, formula.data, single)
    moving = graph.dependents(graph.walk(nodes), formula.parameters)
    probes = [Probe(node, is_margin=True) for node in dict.fromkeys(nodes)]
    fixed = tuple(probe for probe in probes if probe.node not in moving)
    return Steps(fixed, tuple(probe for probe in probes if probe.node in moving))


def _of_watch(watch: Watch, unwrapped: Node) -> Probe:
    node, outcomes = watch.node, watch.outcomes
    taken = graph.constant(True)
    for condition, outcome in watch.path:
        taken &= condition if outcome else ~condition
    if outcomes == EVERY:
        return Probe(taken & node, EVERY)
    if node.kind is Kind.BOOL:
        return Probe(e.select(taken, e.cast(node, Kind.INTEGER), -1), 2)
    if outcomes:
        return Probe(e.select(taken, e.select(node < 0, node + outcomes, node), -1), outcomes)
    return Probe(e.select(taken, unwrapped, 1))


def _unwrapped(nodes: list[Node]) -> dict[Node, Node]:
    """Integer arithmetic, done in reals: where it wraps, these are at their extremes."""
    real: dict[Node, Node] = {}
    for node in graph.walk(nodes):
        real[node] = node
        if node.kind is Kind.INTEGER and node.operation in WRAPPING:
            inputs = [e.cast(real[each], Kind.REAL) for each in node.inputs]
            real[node] = node.operation.rebuild(node, inputs)
    return real


def coverage(cost: TracedCost, traced: Trace, work: float) -> "Coverage":
    """`work` is that of calling the function on one row."""
    data, formula = cost.setting.data, cost.formula
    assert data
    least = len(formula.per_row) + 2 * (1 + len(data.tables))  # the work of a plain function
    most = max(int(_MOST_ROWS * min(2 * least / work, 1)), _FEWEST_ROWS)
    small = data.is_local and (data.rows <= most or data.rows * least * formula.width < _SMALL)
    if small and (probes := _unbranched_probes(formula, traced.watched, traced.results)):
        return Extremes(cost, traced, probes, most)
    if small and data.rows <= most and not traced.watched:
        return Coverage(cost, most)
    return Search(cost, traced, most, small)


@functools.lru_cache(maxsize=64)
def _unbranched_probes(
    formula: Formula, watched: tuple[Watch, ...], results: tuple[Node, ...]
) -> tuple[Node, ...]:
    """The cost, then what is watched; none if the function has a branch, an index or a count.

    What is unusual in plain arithmetic reaches the cost. A condition may hide it, so then all that
    the function computes is looked at too.
    """
    nodes = (formula.cost, *[watch.node for watch in watched])
    order = graph.walk(nodes + results)
    per_row = graph.dependents(order, formula.data)
    kinds = {node.kind for node in order if node.inputs}
    branched = Kind.INTEGER in kinds or any(watch.path or watch.outcomes for watch in watched)
    if branched or formula.cost not in per_row or any(map(is_sparse, order)):
        return ()
    if Kind.BOOL in kinds or any(node.operation in e.CHOICES for node in order):
        nodes += results
    return tuple(dict.fromkeys(node for node in nodes if node in per_row))


class Coverage:
    """Chooses every row that counts."""

    is_small = True  # whether the graph is as quickly run on all rows as on a few

    def __init__(self, cost: TracedCost, most: int) -> None:
        assert cost.setting.data
        self._cost, self._data, self._most = cost, cost.setting.data, most
        last = self._data.rows - 1
        unweighted = self._data.weights is None
        self._spread = [0, last // 2, last] if unweighted else spread_rows(self._data, 3).tolist()

    def briefly(self) -> Rows:
        """Enough to find a difference that all rows have."""
        return Rows(self._spread[-2:])

    def at_start(self, x: np.ndarray) -> Rows:
        """The first row, and one whose cost is not finite, if that is cheap to find."""
        first, weights = self._spread[0], self._data.weights
        if not self.is_small:
            return Rows([first])
        (costs,) = self._cost.at_rows(x, [self._cost.formula.cost])
        counted = costs if weights is None else np.where(weights, costs, -np.inf)
        worst = int(counted.argmax())
        return Rows([first] if math.isfinite(counted[worst]) else [first, worst], costs)

    def fully(self, x: np.ndarray) -> Rows:
        return Rows(spread_rows(self._data, self._data.rows).tolist())

    def _search(
        self, probes: Sequence[Probe], x: np.ndarray, among: np.ndarray | None
    ) -> list[list[int]]:
        """The rows that each probe finds."""
        data = self._data
        probes = [probe for probe in probes if probe.outcomes <= self._most]  # or too many to try
        if not probes:
            return []
        finders = [probe.finder(self._most) for probe in probes]
        width = max(sum(probe.node.size for probe in probes), 1)
        start, left = 0, [*range(len(probes))]
        for piece in (data if among is None else data.take(among)).pieces(max(_PIECE // width, 64)):
            unfinished = [k for k in left if not finders[k].done]
            if not unfinished:
                break
            if 2 * len(unfinished) <= len(left):  # each choice of probes is another program
                left = unfinished
            values = self._cost.changed(data=piece).at_rows(x, [probes[k].node for k in left])
            counted = counted_rows(piece)
            for k, value in zip(left, values, strict=True):
                if counted is None or counted.size:
                    finders[k].see(value if counted is None else value[counted], start, counted)
            start += piece.rows
        return [f.rows() if among is None else among[f.rows()].tolist() for f in finders]


class Extremes(Coverage):
    """For few rows and a function that takes the same steps for each: the rows with the extremes of
    the probes, of which the first is the cost, and of the columns, and those on a step."""

    def __init__(
        self, cost: TracedCost, traced: Trace, probes: tuple[Node, ...], most: int
    ) -> None:
        super().__init__(cost, max(most, 2 * (1 + len(traced.watched))))
        self._watches, self._probes = bool(traced.watched), probes
        self._steps = _steps(cost.formula, traced.watched, traced.results, traced.single)

    def at_start(self, x: np.ndarray) -> Rows:
        """If nothing is watched, the start is a point like any other."""
        return super().at_start(x) if self._watches else Rows([])

    def fully(self, x: np.ndarray) -> Rows:
        data, values = self._data, self._cost.at_rows(x, self._probes)
        counted = counted_rows(data)
        rows: list[int] = []
        for each in (*values, *data.tables):
            each = each if counted is None else each[counted]
            if each.ndim == 1:
                rows += int(each.argmin()), int(each.argmax())
            elif isinstance(each, np.ndarray) and each.size:
                columns = _columns(each)
                rows += columns.argmin(1).tolist() + columns.argmax(1).tolist()
        rows = [*dict.fromkeys(rows)][: self._most]
        rows = rows if counted is None else counted[rows].tolist()
        if steps := self._steps.fixed + self._steps.moving:
            rows = [*dict.fromkeys(rows + _interleaved(self._search(steps, x, None))[: self._most])]
        return Rows(rows, values[0])


class Search(Coverage):
    """What is watched is searched in all rows, and so is each column of single numbers, and each
    step that does not move with the parameters. The rest is too if that is cheap, and else in a
    sample. Rows that are elsewhere are only sampled."""

    def __init__(self, cost: TracedCost, traced: Trace, most: int, small: bool) -> None:
        super().__init__(cost, most + cost.rows // _ROWS_PER_CALL)
        self.is_small = small
        self._steps = _steps(cost.formula, traced.watched, traced.results, traced.single)
        self._probes = _probes(cost.formula, traced.watched, traced.results)
        looped = sum(node.size * turns for node, turns in loops.within(cost.formula.per_row))
        whole = (self._probes.width + looped) * cost.rows <= _EXHAUSTIVE and self._data.is_local
        count = max(_SAMPLED // self._probes.width, 1)
        self._sample = None if whole else spread_rows(self._data, count)
        self._everywhere = None if self._data.is_local else self._sample
        start = cost.setting.parameters.start
        self._fixed = self._search(self._probes.fixed + self._steps.fixed, start, self._everywhere)

    def at_start(self, x: np.ndarray) -> Rows:
        """With those that are chosen whatever the parameters are."""
        rows, costs = super().at_start(x)
        return Rows(rows + self._limited(_interleaved(self._fixed), len(self._fixed)), costs)

    def fully(self, x: np.ndarray) -> Rows:
        if self.is_small and self._data.rows <= self._most:
            return super().fully(x)
        probes = self._probes
        columns = probes.columns if self._sample is not None and self._data.is_local else ()
        found = self._fixed + self._search(probes.moving + columns, x, self._everywhere)
        general = _interleaved(self._search(self._steps.moving + probes.general, x, self._sample))
        chosen = self._limited(_interleaved([*found, general]), len(found) + 1)
        suspects = _interleaved(self._search(probes.suspects, x, self._everywhere))
        return Rows(self._spread + chosen + suspects[:_MOST_SUSPECTS])

    def _limited(self, rows: list[int], lists: int) -> list[int]:
        """Each list of rows keeps two."""
        return [*dict.fromkeys(rows)][: max(self._most, 2 * lists)]


def _interleaved(lists: Sequence[list[int]]) -> list[int]:
    """The first of each list, then the second, so that a long one leaves room for the others."""
    return [
        each[k] for k in range(max(map(len, lists), default=0)) for each in lists if k < len(each)
    ]


def _columns(values: np.ndarray) -> np.ndarray:
    """Each element of a row's value along the rows, or only the least and the greatest of many."""
    values = values.reshape(len(values), -1)
    return np.stack([values.min(1), values.max(1)]) if values.shape[1] > _NARROW else values.T


class _Extremes:
    """As for `np.argmax`, NaN is beyond all numbers."""

    done = False

    def __init__(self) -> None:
        self._values: list[np.ndarray] = []
        self._rows: list[np.ndarray] = []

    def see(self, values: np.ndarray, start: int, rows: np.ndarray | None) -> None:
        columns = _columns(values)
        ends = np.array([columns.argmin(1), columns.argmax(1)])
        self._values.append(columns[np.arange(len(columns)), ends])
        self._rows.append(start + (ends if rows is None else rows[ends]))

    def rows(self) -> list[int]:
        if len(self._rows) < 2:
            return [row for ends in self._rows for row in ends.T.ravel().tolist()]
        values, rows = np.concatenate(self._values), np.concatenate(self._rows)
        ends = np.array([values.argmin(0), values.argmax(0)])
        return rows[ends, np.arange(rows.shape[1])].T.ravel().tolist()


class _Every:
    def __init__(self) -> None:
        self._rows: list[int] = []
        self.done = False

    def see(self, values: np.ndarray, start: int, rows: np.ndarray | None) -> None:
        self._rows += (start + (np.flatnonzero(values) if rows is None else rows[values])).tolist()
        self.done = len(self._rows) >= _MOST_SUSPECTS

    def rows(self) -> list[int]:
        return self._rows


class _Outcomes:
    def __init__(self, count: int) -> None:
        self._found = np.full(count + 1, -1)  # the last entry takes all that is out of range
        self.done = False

    def see(self, values: np.ndarray, start: int, rows: np.ndarray | None) -> None:
        count, places = len(self._found) - 1, np.arange(len(values)) if rows is None else rows
        self._found[values.reshape(len(values), -1).clip(-1, count)] = start + places[:, None]
        self.done = bool(self._found[:count].min() >= 0)

    def rows(self) -> list[int]:
        return self._found[:-1][self._found[:-1] >= 0].tolist()
