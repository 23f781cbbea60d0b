"""What one trace has seen so far: captured values, the path taken, index checks and notes."""

import contextvars
import functools
import linecache
import math
import os
import sys
import traceback
from collections.abc import Hashable, Iterable
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from talweg.graph import Kind, Node, constant, leaf, uniform
from talweg.trace.control_flow.blocks import in_blocks

_LIBRARIES = sys.stdlib_module_names | {
    "numpy", "scipy", "pandas", "polars", "sklearn", "statsmodels", "matplotlib", "sympy",
    "mpmath", "numba", "torch", "jax", "jaxlib", "tensorflow", "dask", "xarray", "tqdm",
}  # fmt: skip

number = functools.lru_cache(maxsize=256, typed=True)(constant)


class Untraceable(Exception):
    """The function has no graph. The message says where, why, and how to avoid it."""


class IndexCheck(NamedTuple):
    """`bad` is true where `index` is out of range for an axis of `size`, on the path taken."""

    bad: Node
    index: Node  # type: ignore[assignment]
    size: int


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def is_ours(module: str | None) -> bool:
    return (module or "").startswith(("talweg.trace", "talweg.graph"))


def locate(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The file, line and source of the first frame that is the user's."""
    for frame, line in frames:
        module = frame.f_globals.get("__name__") or ""
        if (module, frame.f_code.co_name) == ("talweg.trace.tracing", "trace"):
            break
        if not is_library(module) and not is_ours(module):
            file = frame.f_code.co_filename
            source = linecache.getline(file, line).strip()
            return f"{os.path.basename(file)}, line {line}" + (f" (`{source}`)" if source else "")
    return "the cost"


def here() -> str:
    return locate(traceback.walk_stack(sys._getframe()))


def refuse(cause: str, advice: str, place: str = "") -> NoReturn:
    """Give up on this trace, even if the user's code catches the exception."""
    error = Untraceable(f"{place or here()}: {cause}. {advice}.")
    recording = active.get(None)
    if recording and not recording.failure:
        recording.failure = error
    raise error


class Recording:
    def __init__(self, budget: int, blocks: bool) -> None:
        self.budget = budget  # of operations, over all paths
        self.blocks = blocks  # whether functions are cut into blocks
        self.most_paths = 256 if blocks else 16
        self.captured: dict[Node, np.ndarray] = {}
        self.checks: dict[IndexCheck, None] = {}
        self.notes: dict[Hashable, str] = {}
        self.path: dict[Node, bool] = {}  # the outcome of each condition met in this run
        self.branch = ""  # where one of them is, for messages
        self.raises = number(False)  # true on the paths where the function raises
        self.codes: list[CodeType] = []  # the user's, to tell a literal from a variable
        self.failure: Untraceable | None = None
        self.retry = False  # whether a failure might be mended by cutting into blocks
        self.single = False
        self.cloner: Any = None  # of this run
        self.seeded: set[int] = set()  # the ids of the random generators that the function seeds
        self.position = 0  # how many values this run has computed and captured
        self._by_identity: dict[int, tuple[Any, Node]] = {}
        self._by_position: dict[int, list[Node]] = {}

    def admit(self, function: FunctionType) -> CodeType:
        """The code for the clone of a function."""
        code = function.__code__
        self.codes.append(in_blocks(code, code.co_filename) if self.blocks else code)
        return self.codes[-1]

    def spend(self, operations: int = 1) -> None:
        self.budget -= operations
        if self.budget < 0 and len(self.path) > 8:
            refuse("the conditions make too many paths", "Choose with np.where", self.branch)
        if self.budget < 0:
            refuse("this loop is too long to unroll", "Use whole arrays, or pass the rows as data=")

    def decide(self, condition: Node) -> bool:
        """The outcome of an `if` in this run. New conditions are first taken to hold."""
        if (known := uniform(condition)) is not None:
            return known
        if len(self.path) >= self.most_paths and condition not in self.path:
            refuse(
                "a loop tests a computed value on every turn",
                "Give the loop a fixed length, and choose with np.where",
            )
        if len(self.path) == 3:  # fewer conditions cannot make too many paths
            self.branch, self.retry = here(), True
        return self.path.setdefault(condition, True)

    def on_path(self, condition: Node) -> Node:
        """`condition`, where the path of this run is the one taken."""
        for each, outcome in self.path.items():
            condition = condition & (each if outcome else ~each)
        return condition

    def capture(self, value: Any) -> Node:
        """The node for one of the user's numbers or arrays."""
        self.position += 1
        if seen := self._by_identity.get(id(value)):
            return seen[1]
        if type(value) in (int, float, bool) and self._is_special(value):
            return number(value)  # the stable rewrites look for these
        array = _numeric(value)
        self.single |= array.dtype == np.float32
        # Another path computes the same values again, and must find the same leaves.
        earlier = self._by_position.setdefault(self.position, [])
        for node in earlier:
            if _same(self.captured[node], array):
                break
        else:
            node = _leaf(len(self.captured), array.shape, array.dtype)
            self.captured[node] = array
            earlier.append(node)
        self._by_identity[id(value)] = value, node
        return node

    def _is_special(self, value: float) -> bool:
        """Whether it is e, or a 0 or ±1 that the source spells out."""
        if value not in (0, 1, -1):
            return value == math.e
        return type(value) is not float or any(_holds(code, value) for code in self.codes)


@functools.lru_cache(maxsize=1024)
def _leaf(order: int, shape: tuple[int, ...], dtype: np.dtype) -> Node:
    return leaf(("captured", order), shape, Kind.of(dtype))


def _holds(code: CodeType, value: float) -> bool:
    return any(
        each is value or (type(each) is CodeType and _holds(each, value)) for each in code.co_consts
    )


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True)


def is_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def _numeric(value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        refuse("a masked array has its own arithmetic", "Use a plain array")
    array = value.toarray() if is_sparse(value) else np.asarray(value)
    if array.dtype == object and value is not None:
        array = array.astype(float)
    if array.dtype.kind not in "biuf":
        refuse(f"only real numbers are traced, not {array.dtype}", "Use real arithmetic")
    return array


active: contextvars.ContextVar[Recording] = contextvars.ContextVar("recording")
