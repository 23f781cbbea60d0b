"""The arguments of `minimize_each`, and those of `minimize` for any one of its fits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.data.stacks import Each, Stack, map_each
from talweg.data.validation import numbers
from talweg.driver.minimize import quietly
from talweg.numerics.problem import Problem
from talweg.objective import Parameters
from talweg.results.result import Result

VARIED = ("start", "l1", "l2", "lower", "upper")  # the settings that `each` may wrap
NO_STEPS = {"max_iter": 0, "starts": None, "callback": None}  # only builds the problem


class Fits:
    """`options` are the keywords of `minimize`, with the start among them."""

    def __init__(self, cost: Callable[..., Any], stack: Stack, options: dict[str, Any]) -> None:
        self.cost, self.stack, self.options = cost, stack, dict(options)
        counts = stack.counts
        for name, value in options.items():

            def read(values: Any, name: str = name) -> Each:
                if name not in VARIED:
                    raise TypeError(f"{name} is the same for all fits, so it takes no each().")
                array = numbers(values, name)
                differs = counts.setdefault(name, len(array)) != len(array)
                counts[f"another part of {name}" if differs else name] = len(array)
                return Each(array)

            marked = map_each(read, value)
            self.options[name] = marked if name in counts else value
        self.varied, self.count = set(counts), _common(counts)
        self.expected = self.count  # in this process, of which these fits may be a part
        self.parameters = Parameters(map_each(lambda v: np.zeros(v.shape[1:]), self.start))

    @property
    def start(self) -> Any:
        return self.options["start"]

    @property
    def is_path(self) -> bool:
        """Whether the fits differ only in their penalties."""
        return self.varied <= {"l1", "l2"}

    def arguments(self, fit: int, change: Callable[[Any], Any] = lambda own: own) -> dict[str, Any]:
        """Those of `minimize`, after a `change` of each array that is the fit's own."""
        varied = {name: value for name, value in self.options.items() if name in self.varied}
        own = map_each(lambda values: change(values[fit]), varied)
        return self.options | own | self.stack.arguments(fit, change)

    def vectors(self, name: str, default: float) -> Callable[[np.ndarray], np.ndarray]:
        """From the numbers of some fits to a setting's values: (parameters, fits)."""
        arrays: list[np.ndarray] = []

        def flat(function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            return self.parameters.spread(map_each(function, self.options.get(name)), default, name)

        def numbered(values: np.ndarray) -> np.ndarray:
            first = 1 + sum(array.shape[1] for array in arrays)
            arrays.append(values.reshape(len(values), -1))
            return first + np.arange(values[0].size).reshape(values.shape[1:])

        # Where numbers in the place of a fit's values end up shows where those belong.
        shared, numbers = flat(lambda values: np.zeros(values.shape[1:])), flat(numbered)
        places = np.flatnonzero(shared != numbers)

        def values_of(fits: np.ndarray) -> np.ndarray:
            values = np.repeat(shared[:, None], len(fits), axis=1)
            if arrays:
                own = np.concatenate([array[fits].T for array in arrays])
                values[places] = own[numbers[places].astype(int) - 1]
            return values

        return values_of

    def minimize(self, fit: int, **changes: Any) -> Result:
        return quietly(self.cost, **self.arguments(fit) | changes, progress=False)

    def problem(self, fit: int, x: np.ndarray) -> Problem | None:
        """That of a fit which ended at `x`, where its function is compared with its trace."""
        return self.minimize(fit, start=self.parameters.unflatten(x.copy()), **NO_STEPS)._problem


def _common(counts: dict[str, int]) -> int:
    if not counts:
        raise ValueError(
            "Nothing tells the fits apart. Give groups, or wrap in each() what differs between "
            "them, as in data=(x, tw.each(Y))."
        )
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise ValueError(f"The arguments must have equal numbers of fits, but {listed}.")
    if not (count := max(counts.values())):
        raise ValueError(f"{next(iter(counts))} holds no fits.")
    return count
