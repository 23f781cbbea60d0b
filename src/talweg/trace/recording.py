"""The state of the trace that is `active`, and how a stand-in ends it with `refuse`."""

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
_FAST_PATH = 500  # operations, up to which unrolling is quicker than rewriting the source
ELEMENTS_PER_CALL = 500  # that NumPy goes through in the time of a call on numbers
EVERY = -1  # see `Watch`
USE_NUMPY = "Write this step with NumPy functions on arrays"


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


def number(value: Any) -> Node:
    """`constant`, but quicker."""
    return _number(value, math.copysign(1, value))  # since -0.0 and 0.0 are one key


@functools.lru_cache(maxsize=256, typed=True)
def _number(value: Any, sign: float) -> Node:
    return constant(value)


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


def refuse_function(name: str) -> NoReturn:
    refuse(f"talweg cannot differentiate {name}", "Write it with other NumPy functions")


def explained(error: Exception) -> Untraceable:
    """The refusal for an exception that a stand-in did not expect."""
    place = locate(reversed(list(traceback.walk_tb(error.__traceback__))))
    if "match pattern" in str(error):
        return refusal("a class pattern in `match` does not trace", "Use isinstance", place)
    return Untraceable(f"{place}: tracing met {type(error).__name__}: {error}. {USE_NUMPY}.")


class Recording:
    """One attempt at a trace, in which the function runs once for each path."""

    def __init__(self, budget: int, blocks: bool, unlifted: set[object] | None = None) -> None:
        # The problem.
        self.size = 0  # of the parameters
        self.has_rows = False  # whether the function has further arguments
        self.terminals = sys.stdout, sys.stderr  # before the function can redirect them
        self.chance: Chance | None = None

        # How this attempt goes about it.
        self.budget = budget  # of operations, over all paths
        self.blocks = blocks  # whether functions are cut into blocks
        self.most_paths = 256 if blocks else 16
        self.lifts = unlifted is not None  # whether long loops become loops of the graph
        self.unlifted = set(unlifted or ())  # all but these
        self.is_fast_path = False  # whether it runs the code as it is, and gives up on a long loop
        self._fast_path_ends = budget - _FAST_PATH

        # What decides the next attempt, if this one fails.
        self.failure: Untraceable | None = None
        self.retry = False  # whether cutting into blocks might mend it
        self.has_loops = False
        self.has_lifted = False
        self.obstacle = ""  # why the last loop that was tried could not be lifted
        self.branch = ""  # the place of one of many conditions, for messages

        # The user's code and values.
        self.codes: list[CodeType] = []
        self.features = bytecode.Features()
        self.captured: dict[Node, np.ndarray] = {}
        self.seeded: set[int] = set()  # the ids of the random generators that the function seeds
        self._by_identity: dict[int, tuple[Any, Node]] = {}
        self._by_position: dict[int, list[Node]] = {}

        # This run.
        self.cloner: Any = None
        self.path: dict[Node, bool] = {}  # the outcome of each condition
        self.reached: dict[Node, bool] = {}  # those of them that it has come to
        self.position = 0  # how many values it has captured
        self.drawn = 0  # its random draws so far, each of which has its own stream
        self.work = 0.0  # of its calls, counted in NumPy calls on numbers
        self.turns = Turns(self.captured)
        self.snapshots: list[Any] = []  # of the loops that are being lifted
        self.open_blocks: list[Any] = []  # and of the blocks whose paths are being followed

        # Types that the graph does not have.
        self.single = False  # whether the function computes in float32
        self.narrow = False  # whether it has met a value that is narrower than float64
        self.varying: dict[Node, bool] = {}  # whether a node depends on the parameters, if asked
        self.mixed_types: set[type] = set()  # of numbers that are floats on other paths
        self.extended: list[Node] = []  # leaves that are long doubles in the function

        # What the `Trace` reports, and describes.
        self.raises = number(False)
        self.raised: list[Exception] = []  # by `raise_if`, as the function itself would
        self.checks: dict[IndexCheck, None] = {}
        self.notes: dict[Hashable, str] = {}
        self.watched: dict[Watch, None] = {}
        self.results: dict[Node, None] = {}
        self.accuracy = 0.0
        self.stepped_at = ""
        self.seams: set[Node] = set()  # steps inside a rule, across which its value is continuous

        # Nodes that are refused only if the result depends on them.
        self.inexact: dict[Node, Untraceable] = {}
        self.leaked: dict[Node, Untraceable] = {}  # the leaves of a loop's body
        self.nondifferentiable: dict[Node, Untraceable] = {}  # which it may still test

    def admit(self, function: FunctionType) -> CodeType:
        """The code for the clone of a function."""
        code = function.__code__
        if any(features := bytecode.features(code)):
            self.features |= features
        module = function.__globals__.get("__name__") or ""
        is_users = not is_library(module) and not module.startswith("talweg.")
        loops = self.lifts and is_users and has_loops(code)
        self.has_loops |= loops
        lifts = loops and not self.is_fast_path
        new = rewritten(code, code.co_filename, self.blocks, lifts)
        if lifts and new is code:
            self.obstacle = f"the source of {code.co_name}, which is missing or has been edited"
        self.codes.append(new)
        return new

    def note_turns(self, count: float) -> None:
        """Leave the fast path if a loop of so many turns might be worth lifting."""
        if count > SHORT and self.is_fast_path and self.has_loops:
            refuse("a loop may be long", "Lift it")

    def spend(self, operations: int = 1) -> None:
        self.budget -= operations
        if self.budget < self._fast_path_ends:
            self.note_turns(math.inf)
        if self.budget >= 0:
            return
        if len(self.path) > 8:
            refuse("the conditions make too many paths", "Choose with np.where", self.branch)
        advice = self._advice("Use whole arrays, or pass the rows as data=")
        refuse("this loop is too long to unroll", advice)

    def _advice(self, usual: str) -> str:
        return f"It would compile but for {self.obstacle}" if self.obstacle else usual

    def decide(self, condition: Node) -> bool:
        """The outcome of an `if` in this run. New conditions are first taken to hold."""
        if (known := uniform(condition)) is not None:
            return known
        if (values := self.turns.known(condition)) is not None and values.min() == values.max():
            return bool(values.min())
        if len(self.path) >= self.most_paths and condition not in self.path:
            advice = self._advice("Give the loop a fixed length, and choose with np.where")
            refuse("a loop tests a computed value on every turn", advice)
        if len(self.path) == 3:  # fewer conditions cannot make too many paths
            self.branch, self.retry = here(), True
        if condition not in self.path:
            self.watch(condition, 2)
        return self.reached.setdefault(condition, self.path.setdefault(condition, True))

    def watch(self, node: Node, outcomes: int = 0) -> None:
        """Have the function compared with its graph on the rows where `node` is unusual."""
        self.watched[Watch(node, tuple(self.path.items()), outcomes)] = None

    def exclude(self, condition: Node) -> None:
        """Where `condition` holds on this path the graph is NaN, and the function is asked."""
        self.raises |= self.on_path(condition)

    def note_steps(self) -> None:
        self.stepped_at = self.stepped_at or here()

    def note_result(self, node: Node) -> None:
        self.results[node] = None
        self.work += 1 + node.size / ELEMENTS_PER_CALL

    def _guarding_frames(self) -> Iterator[FrameType]:
        for frame, _ in traceback.walk_stack(sys._getframe(1)):
            module = frame.f_globals.get("__name__")
            if module == "talweg.trace.tracing":
                return
            if not is_ours(module) and not is_library(module) and bytecode.is_guarded(frame):
                yield frame

    def is_guarded(self) -> bool:
        """Whether the user's code may catch an exception that is raised now."""
        return self.features.catches and any(self._guarding_frames())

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
        for each, outcome in self.reached.items():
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
        return type(value) is not float or any(_has_literal(code, value) for code in self.codes)


@functools.lru_cache(maxsize=1024)
def _leaf(order: int, shape: tuple[int, ...], dtype: np.dtype) -> Node:
    return leaf(("captured", order), shape, Kind.of(dtype))


def _has_literal(code: CodeType, value: float) -> bool:
    return any(literal is value for each in bytecode.within(code) for literal in each.co_consts)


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
