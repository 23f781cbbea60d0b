"""Runs a function on symbolic arguments and collects its graph."""

import dataclasses
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from talweg.graph import Node
from talweg.graph.pairs import is_pair_leaf, unpaired
from talweg.trace.array import unwrap, wrap
from talweg.trace.cloning import Cloner
from talweg.trace.control_flow.paths import outputs_of
from talweg.trace.recording import IndexCheck, Recording, Untraceable, active, locate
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
    single: bool  # whether the function computes in float32 somewhere, unlike its graph


def trace(function: Callable[..., Any], *arguments: Node | Mapping[Any, Node]) -> Trace:
    """The graph of `function(*arguments)`. Raises `Untraceable`, and nothing else, if it fails."""
    first = arguments[0] if arguments else {}
    parameters = first.size if isinstance(first, Node) else sum(n.size for n in first.values())
    # Finite differences cost a call for each parameter, so more parameters justify a longer trace.
    budget = min(12_000 + 200 * parameters, 25_000)
    recording = Recording(budget, blocks=False)
    try:
        return _record(recording, function, arguments)
    except Untraceable:
        if not recording.retry:
            raise
    return _record(Recording(recording.budget + 10_000, blocks=True), function, arguments)


def _argument(node: Node) -> Any:
    return wrap(Complex(*unpaired(node)) if is_pair_leaf(node) else node)


def _record(recording: Recording, function: Callable[..., Any], arguments: Any) -> Trace:
    def run() -> list[Node]:
        values = [
            _argument(each) if isinstance(each, Node) else {key: wrap(n) for key, n in each.items()}
            for each in arguments
        ]
        recording.cloner = Cloner(recording)
        result = recording.cloner.stand_in(function)(*values)
        if result is None:
            raise UnboundLocalError("the function returns None")
        return [lift(unwrap(part)) for part in (result if type(result) is tuple else [result])]

    token = active.set(recording)
    try:
        with np.errstate(all="ignore"):  # as whenever the function is called
            outputs = outputs_of(run)
    except Exception as error:
        raise recording.failure or _explained(error) from None
    finally:
        active.reset(token)
    if recording.failure:
        raise recording.failure
    return Trace(
        outputs=stabilised(outputs),
        captured=recording.captured,
        checks=tuple(recording.checks),
        notes=tuple(recording.notes.values()),
        literal=outputs,
        raises=recording.raises,
        single=recording.single,
    )


def _explained(error: Exception) -> Untraceable:
    place = locate(reversed(list(traceback.walk_tb(error.__traceback__))))
    return Untraceable(
        f"{place}: tracing met {type(error).__name__}: {error}. "
        "Write this step with NumPy functions on arrays."
    )
