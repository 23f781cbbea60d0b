"""Lets an adaptive method control the error of its tangents, as it does that of its values.

A state at rest is integrated exactly by steps of any length, though its sensitivities are not.
"""

from collections.abc import Sequence

import numpy as np

from talweg.graph.elementwise import Elementwise, absolute, held
from talweg.graph.node import Node
from talweg.graph.reductions import max_
from talweg.graph.views import broadcast


class TangentError(Elementwise):
    """Of an error, a scale and a floor. It is zero until forward mode reaches it, and then it is
    |error′| / (|scale′| + floor) in the worst of the directions."""

    def pushed(self, node: Node, tangents: Sequence[Node | None]) -> Node:
        error, scale = (absolute(each or 0.0) for each in tangents[:2])
        return broadcast(held(worst(error / (scale + node.inputs[2]))), node.shape)


class Worst(Elementwise):
    """An identity, whose batch is its largest member. So all directions take the same steps."""

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        return max_(inputs[0], (node.ndim,))


tangent_error = TangentError("tangent_error", lambda *x: np.zeros_like(x[0] + x[1] + x[2])[()])
worst = Worst("worst", lambda x: x)
