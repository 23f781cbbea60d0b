"""How one trace treats random draws, and what it has seen of them."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.graph import Node


@dataclass(eq=False)
class Chance:
    """With a `key`, draws are functions of it in the graph.

    Without, they are *replayed*: they are the numbers that the function itself would draw next,
    taken from copies of its generators. Such a graph can be compared with the function.
    """

    key: Node | None = None
    real: np.dtype = field(default=np.dtype(float))
    training: bool = False  # whether dropout is active
    drawn_at: str = ""  # the place of the first draw
    dropped_at: str = ""  # and of the first dropout
    has_generator: bool = False  # whether one was met, from which a library might draw unseen
    is_replayed: bool = True  # whether all draws were the function's own
    _states: dict[Any, Any] = field(default_factory=dict)  # of the user's generators, when met
    _copies: dict[tuple[Any, Any], Any] = field(default_factory=dict)

    def copy_of(self, generator: Any, run: object) -> Any:
        """The copy from which one run of the function draws."""
        if (generator, run) not in self._copies:
            self._states.setdefault(generator, _state(generator))
            self._copies[generator, run] = copy.deepcopy(generator)
        return self._copies[generator, run]

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """Let the user's generators draw what was replayed, and leave them as they were."""
        before = {generator: _state(generator) for generator in self._states}
        try:
            _restore(self._states)
            yield
        finally:
            _restore(before)


def global_state() -> list[bytes]:
    """Of the generator that pandas, SciPy and scikit-learn use unless they are given another."""
    random = sys.modules.get("numpy.random")
    state = _state(random.rand.__self__)["state"] if random else {}
    return [np.asarray(part).tobytes() for part in state.values()]


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)  # which includes a normal that is held back
    return generator.bit_generator.state


def _restore(states: dict[Any, Any]) -> None:
    for generator, state in states.items():
        if isinstance(generator, np.random.RandomState):
            generator.set_state(state)
        else:
            generator.bit_generator.state = state
