"""What tells one problem from another, on any processor and with any NumPy or tracer.

It is made of the user's arguments alone. Those may come from arithmetic whose last bits differ
between machines, so no hash will do. Each table is summed up by a *sketch*: one Fourier coefficient
of each column, Σₘ xₘ·exp(2πi·φ·m), where φ is the golden ratio.

- Every row has a weight of size one, so a changed number moves the coefficient by its change.
- No two rows have the same weight, since φ is irrational, so another order moves it too.
- The weights cancel, so rounding moves it by about ε times the column's norm, and not its sum.
- Moving rows by an offset only turns it, so the sketches of partitions add up to the whole's.

A change is seen if it exceeds ε^0.8 of its column's norm: 3e-13 in float64, and 3e-6 in float32.
The cost's formula and what it captures are no part of this: its values tell those apart.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from talweg.data.table import Data
from talweg.objective.constraints import Constraints
from talweg.objective.extent import box_of
from talweg.objective.objective import Objective
from talweg.objective.stochastic import RandomCost

_GOLDEN = 0x9E3779B97F4A7C15  # 2⁶⁴/φ: its multiples wrap around exactly, in 64-bit integers
_SURE = 0.8  # the share of a number's digits that must agree, which leaves 1,300 ulps in float64
_MOST_COLUMNS = 256  # further ones are added to these, with phases of their own
_PIECE = 1 << 16  # elements read at a time
_HUGE = 1e140  # numbers beyond count as infinite, so that no sum of squares overflows


class Sketch(TypedDict):
    """In JSON's terms. The last entry of each list is for where the table is not finite."""

    shape: list[int]
    real: list[float]
    imaginary: list[float]
    slack: list[float]  # how far rounding may move each coefficient


class Part(TypedDict):
    """One argument of the call."""

    form: str  # must be equal
    sketches: list[Sketch]  # must be close


def identify(
    objective: Objective,
    starts: Sequence[np.ndarray],
    with_data: bool,
    validation: Objective | None = None,
    constraints: Constraints | None = None,
) -> dict[str, Part]:
    """The identity of a problem, by the names that a message gives its parts. It takes one pass.

    `with_data` says whether the user gave data. Rows that were found in a trace do not count.
    """
    setting = objective.cost.setting
    data = setting.data if with_data else None
    tables = _sketches(data) if data else []
    weights = [tables.pop()] if data and data.weights is not None else []
    if data and isinstance(objective.cost, RandomCost):
        tables.pop()  # the rows' numbers
    parameters = setting.parameters
    blocks = [(block.name if block.path else "None", block.shape) for block in parameters.blocks]
    identity = {
        "set of parameters": Part(form=repr(blocks), sketches=[]),
        # As a column, a start may hold rounding in place of a zero.
        "start": Part(form="", sketches=_sketches(Data(tuple(starts)))),
        "data": Part(form="", sketches=tables),
        "sample_weight": Part(form="", sketches=weights),
        "reduction": _settings(np.array([setting.scale])),
        "penalty": _settings(objective.l1, setting.l2),
        "set of bounds": _settings(setting.lower, setting.upper),
        "dtype": Part(form=setting.dtype.name, sketches=[]),
    }
    if validation and (held := validation.cost.setting.data):
        identity["validation"] = Part(form="", sketches=_sketches(held))
    if constraints:  # they are known by their sides, and by their values beside the start
        way = np.where(starts[0], starts[0], 1) * (1 + np.arange(parameters.size) % 7) / 97
        x = np.clip(starts[0] + way, *box_of(setting.lower, setting.upper, way.size))
        columns = Data((constraints.lower, constraints.upper, constraints.values(x)))
        identity["set of constraints"] = Part(form="", sketches=_sketches(columns))
    return identity


def difference(saved: Mapping[str, Part], current: Mapping[str, Part]) -> str | None:
    """The name of the first part in which two identities differ, or None for the same problem."""
    for name in {**current, **saved}:
        part, other = current.get(name), saved.get(name)
        if not (
            part
            and other
            and other["form"] == part["form"]
            and len(other["sketches"]) == len(part["sketches"])
            and all(map(_close, other["sketches"], part["sketches"]))
        ):
            return name
    return None


def _close(a: Sketch, b: Sketch) -> bool:
    if a["shape"] != b["shape"]:
        return False
    gaps = np.hypot(np.subtract(a["real"], b["real"]), np.subtract(a["imaginary"], b["imaginary"]))
    return bool((gaps <= np.maximum(a["slack"], b["slack"])).all())


def _settings(*vectors: np.ndarray | None) -> Part:
    """Each as a row, so that its elements are held to their own sizes."""
    rows = tuple(vector[None] for vector in vectors if vector is not None)
    given = [vector is not None for vector in vectors]
    return Part(form=repr(given), sketches=_sketches(Data(rows)) if rows else [])


class _Sums(NamedTuple):
    """Of some rows of one table."""

    shape: tuple[int, ...]
    coefficients: np.ndarray
    variances: np.ndarray  # the squares of the slack


def _sketches(data: Data) -> list[Sketch]:
    """One for each table, then one for the weights if there are any."""
    return [
        Sketch(
            shape=list(shape),
            real=coefficients.real.tolist(),
            imaginary=coefficients.imag.tolist(),
            slack=np.sqrt(variances).tolist(),
        )
        for shape, coefficients, variances in map(_joined, zip(*data.map(_of_part), strict=True))
    ]


def _of_part(data: Data) -> list[_Sums]:
    return [_joined(_of_pieces(table)) for table in data.columns]


def _joined(parts: Iterable[_Sums]) -> _Sums:
    """The sums of consecutive stretches of rows, as those of the whole."""
    rest = iter(parts)
    (rows, *row), coefficients, variances = next(rest)
    for part in rest:
        coefficients = coefficients + _phases(np.array([rows])) * part.coefficients
        rows, variances = rows + part.shape[0], variances + part.variances
    return _Sums((rows, *row), coefficients, variances)


def _of_pieces(table: Any) -> Iterator[_Sums]:
    rows, width = table.shape[0], math.prod(table.shape[1:])
    # Each piece takes work for every column, so a sparse one stores at least as many numbers.
    length = min(rows, max(1, max(_PIECE, width) * rows // max(table.size, 1)))
    down, across = _phases(np.arange(length)), _phases(np.arange(width))
    waves = np.array([down.real, down.imag])
    short = table.dtype.kind == "f" and table.dtype.itemsize < 8
    slack = float(np.finfo(table.dtype if short else float).eps) ** _SURE
    for start in range(0, rows, length):
        piece = table[start : start + length]
        shape, count = piece.shape, piece.shape[0]
        piece, marks = piece.astype(float, copy=False).reshape(count, width), np.zeros(2)
        if not ((squares := _squares(piece)) < _HUGE**2).all():
            piece, codes = _split(piece)
            squares = _squares(piece)
            marks = np.array([down[:count] @ (codes @ across), _squares(codes).sum()])
        real, imaginary = waves[:, :count] @ piece
        coefficients = np.append(_folded((real + 1j * imaginary) * across), marks[0])
        yield _Sums(shape, coefficients, slack**2 * np.append(_folded(squares), marks[1].real))


def _squares(piece: Any) -> np.ndarray:
    """The sum of squares of each column."""
    with np.errstate(all="ignore"):
        if isinstance(piece, np.ndarray):
            return np.einsum("ij,ij->j", piece, piece)
        return np.bincount(piece.indices, piece.data**2, piece.shape[1])


def _split(piece: Any) -> tuple[Any, Any]:
    """`piece` with zeros where it is not finite, and codes there: ±1 for ±∞, and 2 for NaN."""
    finite, codes = piece.copy(), piece.copy()
    numbers, marks = (x if isinstance(x, np.ndarray) else x.data for x in (finite, codes))
    wild = ~(abs(numbers) < _HUGE)
    marks[...] = np.where(wild, np.nan_to_num(np.sign(numbers), nan=2), 0)
    numbers[wild] = 0
    return finite, codes


def _folded(columns: np.ndarray) -> np.ndarray:
    if len(columns) <= _MOST_COLUMNS:
        return columns
    return np.pad(columns, (0, -len(columns) % _MOST_COLUMNS)).reshape(-1, _MOST_COLUMNS).sum(0)


def _phases(positions: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi / 2.0**64 * (positions.astype(np.uint64) * np.uint64(_GOLDEN)))
