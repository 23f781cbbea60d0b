"""A cost among more variables than its parameters. It does not depend on those that follow."""

from collections.abc import Iterator

import numpy as np

from talweg import graph
from talweg.objective.cost import Cost, Evaluation, Setting
from talweg.objective.traced import TracedCost


def padded_cost(cost: Cost, setting: Setting) -> Cost:
    """`setting` has all the variables as one vector. The rows stay where they are."""
    if not isinstance(cost, TracedCost):
        return _Padded(setting, cost)
    (variables,), formula = setting.parameters.leaves(), cost.formula
    own = graph.slice_(variables, (range(formula.x.size),))
    (node,) = graph.rewrite(formula.of_x([formula.cost]), {formula.x: own})
    return TracedCost.of_graph(setting, node, cost.captured)


class _Padded(Cost):
    """Around a cost without a graph."""

    def __init__(self, setting: Setting, cost: Cost) -> None:
        super().__init__(setting)
        self._cost, self._size = cost.changed(l2=None), cost.setting.parameters.size
        self._after = 0, setting.parameters.size - self._size
        self.differentiation = cost.differentiation

    def _value(self, x: np.ndarray) -> float:
        return self._cost.value(x[: self._size])

    def _evaluate(self, x: np.ndarray) -> Evaluation:
        found = self._cost.evaluate(x[: self._size])
        return found._replace(gradient=np.pad(found.gradient, self._after))

    def _curvature(self, x: np.ndarray, directions: np.ndarray, gauss_newton: bool) -> np.ndarray:
        product = self._cost.curvature(x[: self._size], directions[: self._size], gauss_newton)
        return np.pad(product, (self._after, (0, 0)))

    def _hessian(self, x: np.ndarray, gauss_newton: bool) -> np.ndarray:
        return np.pad(self._cost.hessian(x[: self._size], gauss_newton), self._after)

    def row_costs(self, x: np.ndarray) -> Iterator[np.ndarray]:
        return self._cost.row_costs(x[: self._size])

    def scores(self, x: np.ndarray) -> Iterator[np.ndarray]:
        return (np.pad(each, ((0, 0), self._after)) for each in self._cost.scores(x[: self._size]))
