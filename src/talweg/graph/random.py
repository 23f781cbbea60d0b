"""A counter-based generator: a draw is a pure function of a key and a counter.

It is SplitMix64 (Steele, Lea and Flood 2014), whose state after n draws is key + n·γ. Each output
also serves as the key of a stream of its own, so that a seed splits into steps, those into rows,
and those into draws. Nothing is carried from one draw to the next, so no order matters.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph.elementwise import Elementwise, cast
from talweg.graph.node import Kind, Node, constant

GAMMA = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio
ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))  # z ← (z xor z >> shift)·factor
LAST_SHIFT = 31


class RandomBits(Elementwise):
    """The leading `digits` bits of output number `counter` in the stream of `key`."""

    def __call__(self, key: Node, counter: Node | int, digits: int = 64) -> Node:  # type: ignore[override]
        counter = counter if isinstance(counter, Node) else constant(counter)
        return self._make([key, counter], Kind.INTEGER, digits)

    def function(self, node: Node, real: np.dtype) -> Callable[..., Any]:
        return lambda key, counter: _split_mix(key, counter, node.detail)


def _split_mix(key: Any, counter: Any, digits: int) -> Any:
    z = key.astype(np.uint64) + (counter + 1).astype(np.uint64) * np.uint64(GAMMA)
    for shift, factor in ROUNDS:
        z ^= z >> np.uint64(shift)
        z *= np.uint64(factor)
    z ^= z >> np.uint64(LAST_SHIFT)
    return (z >> np.uint64(64 - digits)).astype(np.int64)


random_bits = RandomBits("random_bits", _split_mix)


def random_fraction(key: Node, counter: Node, real: np.dtype) -> Node:
    """Uniform on the midpoints of a grid that `real` holds exactly, and so never 0 or 1."""
    digits = np.finfo(real).nmant
    return (cast(random_bits(key, counter, digits), Kind.REAL) + 0.5) * 2.0**-digits
