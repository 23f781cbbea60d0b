"""Runs a function on symbolic arguments and collects its graph.

The first attempt runs the code as it is. Where that fails for a reason that can be mended, the next
lifts long loops, leaves some of them unrolled, or cuts the code into blocks.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from talweg.graph import Kind, Node, dependents, walk
from talweg.graph import elementwise as e
from talweg.graph.pairs import is_pair_leaf, unpaired
from talweg.trace import flavours, nesting
from talweg.trace.array import wrap
from talweg.trace.chance import Chance
from talweg.trace.cloning import Cloner
from talweg.trace.control_flow.paths import outputs_of
from talweg.trace.conversions import unwrap
from talweg.trace.keeping import keeping
from talweg.trace.recording import (
    IndexCheck,
    Recording,
    Untraceable,
    Watch,
    active,
    explained,
    refusal,
)
from talweg.trace.rules import Complex, lift
from talweg.trace.stable import stabilised


@dataclasses.dataclass(frozen=True)
class Trace:
    outputs: tuple[Node, ...]  # one node, or one for each element of a returned tuple
    captured: dict[Node, np.ndarray]  # leaves for the user's numbers and arrays, not copied
    checks: tuple[IndexCheck, ...]
    notes: tuple[str, ...]
    literal: tuple[Node, ...]  # the outputs as written, before the stable rewrites
    raises: Node  # true where the function raises an exception of its own; the outputs are NaN
    single: bool  # whether the function computes in float32 somewhere
    watched: tuple[Watch, ...]
    results: tuple[Node, ...]  # the values that the function holds, unlike those inside a rule
    work: float  # of one call, counted in NumPy calls on numbers
    accuracy: float = 0.0  # the loosest tolerance of the solvers that the function calls
    has_lifted: bool = False  # whether a loop was traced by one turn for all
    stepped_at: str = ""  # a loop or a solver whose steps may add up to a slope


@keeping
def trace(
    function: Callable[..., Any],
    *arguments: Any,
    dtypes: Mapping[Node, np.dtype] | None = None,
    chance: Chance | None = None,
    lifts: bool = True,
) -> Trace:
    """The graph of `function(*arguments)`. Raises `Untraceable`, and nothing else, if it fails.

    Each argument is a node or a nesting of them, and the first is the parameters. `dtypes` are
    those in which the function gets others. Without a `chance`, random draws are refused.
    Unless it `lifts`, all loops are unrolled.
    """
    parameters = nesting.leaves(arguments[:1])
    dtypes = dtypes or {}
    narrow = {n: each for n, dtype in dtypes.items() if (each := flavours.of_dtype(dtype))}
    # Finite differences cost a call for each parameter, so more parameters justify a longer trace.
    size = sum(node.size for node in parameters)
    budget = min(12_000 + 200 * size, 25_000)
    blocks, is_fast_path = False, lifts
    unlifted: set[object] = set()
    while True:
        recording = Recording(budget, blocks, unlifted if lifts else None)
        recording.is_fast_path, recording.chance = is_fast_path, chance
        recording.size, recording.has_rows = size, len(arguments) > 1
        recording.varying, recording.narrow = dict.fromkeys(parameters, True), bool(narrow)
        recording.extended = [node for node, dtype in dtypes.items() if dtype.char in "gG"]
        try:
            return _record(recording, function, arguments, narrow)
        except Untraceable as error:
            is_fast_path = False
            if recording.unlifted != unlifted or (recording.is_fast_path and recording.has_loops):
                unlifted = recording.unlifted
            elif recording.retry and not blocks:
                budget, blocks = max(recording.budget, 0) + 10_000, True
            elif recording.has_lifted:
                with contextlib.suppress(Untraceable):
                    return trace(function, *arguments, dtypes=dtypes, chance=chance, lifts=False)
                raise error from None
            else:
                raise


def _record(
    recording: Recording, function: Callable[..., Any], arguments: Any, narrow: Mapping[Node, Any]
) -> Trace:
    def argument(node: Node) -> Any:
        return wrap(Complex(*unpaired(node)) if is_pair_leaf(node) else node, narrow.get(node))

    def run() -> list[Node]:
        recording.cloner, recording.work = Cloner(recording), 0.0
        cost = recording.cloner.stand_in(function)
        result = cost(*nesting.mapped(argument, arguments))
        if result is None:  # like an unassigned variable, a fault of the function's on this path
            raise UnboundLocalError("the function returns None")
        return [lift(unwrap(part)) for part in (result if type(result) is tuple else [result])]

    token = active.set(recording)
    try:
        with np.errstate(all="ignore"):  # as whenever the function is called
            outputs = outputs_of(run)
        failure = recording.failure or _unmodelled_in(recording, outputs)
    except Exception as error:
        failure = recording.failure or explained(error)
    finally:
        active.reset(token)
        recording.raised.clear()  # their tracebacks hold the stand-ins
    if failure:
        failure.work = recording.work
        raise failure from None
    stable = stabilised(outputs)
    return Trace(
        outputs=stable,
        captured=recording.captured,
        checks=tuple(recording.checks),
        notes=tuple(recording.notes.values()),
        literal=outputs,
        raises=recording.raises,
        single=recording.single,
        watched=(*recording.watched, *_tested_rewrites(outputs, stable)),
        results=tuple(recording.results),
        work=recording.work,
        accuracy=recording.accuracy,
        has_lifted=recording.has_lifted,
        stepped_at=recording.stepped_at,
    )


@functools.lru_cache(maxsize=128)
def _tested_rewrites(literal: tuple[Node, ...], stable: tuple[Node, ...]) -> list[Watch]:
    """A stable form does not overflow or cancel, which changes the result if a test follows."""
    if literal == stable:
        return []
    order, kept = walk(literal), set(walk(stable))
    lossy = [n for n in order if n.operation in (e.log, e.log1p, e.subtract) and n not in kept]
    tests = (e.less, e.less_equal, e.equal, e.maximum, e.minimum)
    if not any(node.operation in tests for node in dependents(order, lossy)):
        return []
    return [Watch(a - b, ()) for a, b in zip(literal, stable, strict=True)]


def _unmodelled_in(recording: Recording, outputs: tuple[Node, ...]) -> Untraceable | None:
    """What is not modelled exactly is harmless only if the result does not depend on it."""
    if recording.nondifferentiable:
        tests = {node for node in walk(outputs) if node.kind is not Kind.REAL}
        for node in walk(outputs, stop=tests):
            if node in recording.nondifferentiable:
                return recording.nondifferentiable[node]
    refusals = recording.inexact | recording.leaked
    if not refusals and not recording.extended:
        return None
    order = walk(outputs)
    steps = (node for node in dependents(order, recording.extended) if node.inputs)
    if any(node.kind is not Kind.REAL or node.operation in (e.floor, e.rint) for node in steps):
        cause = "a long double is compared or rounded, and the trace has only float64"
        return refusal(cause, "Convert it with .astype(float)", "the cost")
    return next((refusals[node] for node in order if node in refusals), None)
