"""What one trace has seen so far: captured values, the path taken, index checks and notes."""

import contextvars
import functools
import linecache
import math
import os
import sys
import traceback
import warnings
from collections.abc import Hashable, Iterable, Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from talweg.graph import Kind, Node, constant, leaf, max_, uniform
from talweg.trace.chance import Chance
from talweg.trace.control_flow import bytecode
from talweg.trace.control_flow.source import has_loops, rewritten
from talweg.trace.loops.known import Turns

_LIBRARIES = sys.stdlib_module_names | {
    "numpy", "scipy", "pandas", "polars", "sklearn", "statsmodels", "matplotlib", "sympy",
    "mpmath", "numba", "torch", "jax", "jaxlib", "tensorflow", "dask", "xarray", "tqdm",
}  # fmt: skip

SHORT = 16  # turns, up to which a loop is unrolled unless they are heavy
_GLANCE = 500  # operations
ELEMENTS_PER_CALL = 500  # that NumPy goes through in the time of a call on numbers
EVERY = -1
USE_NUMPY = "Write this step with NumPy functions on arrays"

number = functools.lru_cache(maxsize=256, typed=True)(constant)


class Untraceable(Exception):
    """The function has no graph. The message says where, why, and how to avoid it."""

    work = 0.0  # of one call, as far as it was followed; see `Recording.work`


class RandomDraw(Untraceable):
    """The function draws from a generator that outlives the call."""


class Watch(NamedTuple):
    """A value on which the graph may part from the function, where `path` is taken.

    Verification looks at each of the integers below `outcomes`, or at `EVERY` row where it is
    true, or else at its extremes.
    """

    node: Node
    path: tuple[tuple[Node, bool], ...]
    outcomes: int = 0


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


def refusal(cause: str, advice: str, place: str = "") -> Untraceable:
    return Untraceable(f"{place or here()}: {cause}. {advice}.")


def refuse(
    cause: str, advice: str, place: str = "", kind: type[Untraceable] = Untraceable
) -> NoReturn:
    """Give up on this trace, even if the user's code catches the exception."""
    error = kind(*refusal(cause, advice, place).args)
    recording = active.get(None)
    if recording and not recording.failure:
        recording.failure = error
    raise error


def explained(error: Exception) -> Untraceable:
    place = locate(reversed(list(traceback.walk_tb(error.__traceback__))))
    if "match pattern" in str(error):
        return refusal("a class pattern in `match` does not trace", "Use isinstance", place)
    return Untraceable(f"{place}: tracing met {type(error).__name__}: {error}. {USE_NUMPY}.")


class Recording:
    def __init__(self, budget: int, blocks: bool, unlifted: set[object] | None = None) -> None:
        self.budget = budget  # of operations, over all paths
        self.blocks = blocks  # whether functions are cut into blocks
        self.most_paths = 256 if blocks else 16
        self.captured: dict[Node, np.ndarray] = {}
        self.lifts = unlifted is not None  # whether long loops become loops of the graph
        self.unlifted = set(unlifted or ())  # all but these
        self.has_lifted = False
        self.glances = False  # whether it runs the code as it is, and gives up on a long loop
        self.has_loops = False
        self._ample = budget - _GLANCE  # the budget that a glance must leave
        self.turns = Turns(self.captured)
        self.snapshots: list[Any] = []  # of the loops that are being lifted
        self.obstacle = ""  # why the last loop that was tried could not be
        self.accuracy = 0.0  # the loosest tolerance of the solvers that the function calls
        self.stepped_at = ""  # a loop or a solver whose steps may add up to a slope
        self.seams: set[Node] = set()  # steps inside a rule, across which its value is continuous
        self.size = 0  # of the parameters
        self.has_rows = False  # whether the function has further arguments
        self.checks: dict[IndexCheck, None] = {}
        self.notes: dict[Hashable, str] = {}
        self.path: dict[Node, bool] = {}  # the outcome of each condition in this run
        self.met: dict[Node, bool] = {}  # and of those that it has reached
        self.branch = ""  # where one of them is, for messages
        self.raises = number(False)  # true on the paths where the function raises
        self.raised: list[Exception] = []  # by `raise_if`, as the function itself would
        self.codes: list[CodeType] = []  # the user's, to tell a literal from a variable
        self.failure: Untraceable | None = None
        self.retry = False  # whether a failure might be mended by cutting into blocks
        self.single = False  # whether the function computes in float32
        self.narrow = False  # whether it has met a value that is narrower than float64
        self.moving: dict[Node, bool] = {}  # whether a node depends on the parameters, if asked
        self.habits = bytecode.Habits()
        self.watched: dict[Watch, None] = {}
        self.results: dict[Node, None] = {}  # the values that the function itself holds
        self.work = 0.0  # of this run's calls, counted in NumPy calls on numbers
        self.inexact: dict[Node, Untraceable] = {}  # values that the result must not depend on
        self.underived: dict[Node, Untraceable] = {}  # and those that it may only test
        self.leaked: dict[Node, Untraceable] = {}  # the leaves of turns, which it must not hold
        self.terminals = sys.stdout, sys.stderr  # before the function can redirect them
        self.mixed_types: set[type] = set()  # of numbers that are floats on other paths
        self.extended: list[Node] = []  # leaves that are long doubles in the function
        self.cloner: Any = None  # of this run
        self.chance: Chance | None = None
        self.drawn = 0  # random draws on the path so far, each of which has its own stream
        self.seeded: set[int] = set()  # the ids of the random generators that the function seeds
        self.position = 0  # how many values this run has computed and captured
        self._by_identity: dict[int, tuple[Any, Node]] = {}
        self._by_position: dict[int, list[Node]] = {}

    def admit(self, function: FunctionType) -> CodeType:
        """The code for the clone of a function."""
        code = function.__code__
        if any(habits := bytecode.habits(code)):
            self.habits |= habits
        module = function.__globals__.get("__name__") or ""
        lifts = self.lifts and not is_library(module) and not module.startswith("talweg.")
        self.has_loops |= lifts and has_loops(code)
        lifts &= not self.glances
        self.codes.append(rewritten(code, code.co_filename, self.blocks, lifts))
        if lifts and self.codes[-1] is code and has_loops(code):
            self.obstacle = f"the source of {code.co_name}, which is missing or has been edited"
        return self.codes[-1]

    def note_turns(self, count: float) -> None:
        """Rewriting a function's source takes longer than unrolling a few short loops."""
        if count > SHORT and self.glances and self.has_loops:
            refuse("a loop may be long", "Lift it")

    def spend(self, operations: int = 1) -> None:
        self.budget -= operations
        if self.budget < self._ample:
            self.note_turns(math.inf)
        if self.budget < 0 and len(self.path) > 8:
            refuse("the conditions make too many paths", "Choose with np.where", self.branch)
        if self.budget < 0 and self.obstacle:
            refuse("this loop is too long to unroll", f"It would compile but for {self.obstacle}")
        if self.budget < 0:
            refuse("this loop is too long to unroll", "Use whole arrays, or pass the rows as data=")

    def decide(self, condition: Node) -> bool:
        """The outcome of an `if` in this run. New conditions are first taken to hold."""
        if (known := uniform(condition)) is not None:
            return known
        if (values := self.turns.known(condition)) is not None and values.min() == values.max():
            return bool(values.min())
        if len(self.path) >= self.most_paths and condition not in self.path:
            advice = "Give the loop a fixed length, and choose with np.where"
            advice = f"It would compile but for {self.obstacle}" if self.obstacle else advice
            refuse("a loop tests a computed value on every turn", advice)
        if len(self.path) == 3:  # fewer conditions cannot make too many paths
            self.branch, self.retry = here(), True
        if condition not in self.path:
            self.watch(condition, 2)
        return self.met.setdefault(condition, self.path.setdefault(condition, True))

    def watch(self, node: Node, outcomes: int = 0) -> None:
        self.watched[Watch(node, tuple(self.path.items()), outcomes)] = None

    def exclude(self, condition: Node) -> None:
        """Where `condition` holds on this path the graph is NaN, and the function is asked."""
        self.raises |= self.on_path(condition)

    def note_result(self, node: Node) -> None:
        self.results[node] = None
        self.work += 1 + node.size / ELEMENTS_PER_CALL

    def _guarding_frames(self) -> Iterator[FrameType]:
        for frame, _ in traceback.walk_stack(sys._getframe(1)) if self.habits.catches else ():
            module = frame.f_globals.get("__name__")
            if module == "talweg.trace.tracing":
                return
            if not is_ours(module) and not is_library(module) and bytecode.is_guarded(frame):
                yield frame

    def is_guarded(self) -> bool:
        """Whether the user's code may catch an exception that is raised now."""
        return self.habits.catches and any(self._guarding_frames())

    def raise_if(self, condition: Node, kind: type[Exception]) -> None:
        """Follow a handler of an exception that the function raises if any `condition` holds."""
        if condition.size and self.is_guarded() and self.decide(max_(condition)):
            self.raised.append(error := kind("<traced>"))
            raise error

    def check_failure(self, error: Exception) -> None:
        """A handler must not be followed for an exception that only a stand-in raises."""
        foreign = not isinstance(error, Untraceable) and error not in self.raised
        if foreign and self.is_guarded():
            refuse(f"tracing met {type(error).__name__}: {error}", USE_NUMPY)

    def check_floating_errors(self, result: Any) -> None:
        """NumPy's own errors are exceptions if the function asks for that."""
        if type(result) is Node and result.kind is Kind.REAL:
            for frame in self._guarding_frames():
                warns = any(name.endswith("Warning") for name in frame.f_code.co_names)
                strict = warns and any(each[0] == "error" for each in warnings.filters)
                if strict or "raise" in np.geterr().values():
                    refuse("NumPy's floating-point errors are caught", "Test with np.isfinite")

    def on_path(self, condition: Node) -> Node:
        """`condition`, where the path of this run is the one taken."""
        for each, outcome in self.met.items():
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
            if array.dtype.char == "g":
                self.extended.append(node)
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
    if array.dtype == np.uint64 and array.max(initial=0) >> 63:
        refuse("an integer is too large for int64", "Convert it to float")
    if array.dtype.kind not in "biuf":
        refuse(f"only real numbers are traced, not {array.dtype}", "Use real arithmetic")
    return array


active: contextvars.ContextVar[Recording] = contextvars.ContextVar("recording")
