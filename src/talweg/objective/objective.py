"""`Objective`, which joins a cost to its parameters, data and penalties, and `compile`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.backends.threads import usable_cores
from talweg.data.validation import read
from talweg.graph.serialisation import Unserialisable
from talweg.objective.choice import choose
from talweg.objective.cost import Cost, Setting
from talweg.objective.parameters import Parameters
from talweg.objective.traced import TracedCost

_LARGEST_HESSIAN = 20_000  # parameters; the matrix then takes 3.2 GB
_NO_COPY = (
    "This result of talweg.compile cannot be pickled or deep-copied, since {}. "
    "Call talweg.compile where it is needed."
)


class Objective:
    """What `compile` returns: the objective J of `minimize`, for `w` shaped like the start.

    A pickle or a deep copy holds the data and the trace, and needs the same version of talweg.
    Without the function, it gives NaN where that would raise. A cost that is not traced goes
    along as a function, so it must be picklable. Rows on Dask are refused.

    >>> objective = tw.compile(lambda w, x: (w - x) ** 2, 0.0, data=[1, 3], l2=1)
    >>> objective.value(2.0)
    3.0
    """

    def __init__(self, cost: Cost, l1: np.ndarray | None) -> None:
        self.cost = cost  # all of J but the l1 term
        self.l1 = l1  # flat, or None if it is all zero
        self.parameters = cost.setting.parameters

    @property
    def differentiation(self) -> str:
        """How derivatives are found: "exact", "finite differences" or "user".

        >>> tw.compile(np.cosh, 1.0).differentiation
        'exact'
        """
        return self.cost.differentiation

    def _complete(self, value: float, x: np.ndarray) -> float:
        if value != value and np.isfinite(x).all():
            self.cost.check_indices(x)
        return value if self.l1 is None else value + float(self.l1 @ abs(x))

    def value(self, w: Any) -> float:
        """J, with its penalties.

        >>> tw.compile(lambda w: w**2, 5.0, l1=1).value(3.0)
        12.0
        """
        x = self.parameters.flatten(w)
        return self._complete(self.cost.value(x), x)

    def value_and_gradient(self, w: Any) -> tuple[float, Any]:
        """J, and its gradient in the form of `w`. At zero, the slope of |w| counts as zero.

        >>> tw.compile(lambda w: w @ w, [0, 0]).value_and_gradient([1, 2])
        (5.0, array([2., 4.]))
        """
        x = self.parameters.flatten(w)
        value, gradient, *_ = self.cost.evaluate(x)
        if self.l1 is not None:
            gradient = gradient + self.l1 * np.sign(x)
        return self._complete(value, x), self.parameters.unflatten(gradient)

    def hessian(self, w: Any) -> np.ndarray:
        """The matrix of second derivatives, with the parameters flattened in the start's order.

        >>> tw.compile(lambda w: w[0] * w[1], [0, 0]).hessian([1, 2])
        array([[0., 1.],
               [1., 0.]])
        """
        x, size = self.parameters.flatten(w), self.parameters.size
        if size > _LARGEST_HESSIAN:
            raise ValueError(
                f"A Hessian is limited to {_LARGEST_HESSIAN:,} parameters, and there are {size:,}."
            )
        self.cost.check_indices(x)
        matrix = self.cost.hessian(x)
        return (matrix + matrix.T) / 2

    def __copy__(self) -> "Objective":
        return Objective(self.cost, self.l1)

    def __reduce__(self) -> tuple[Any, ...]:
        cost, data = self.cost, self.cost.setting.data
        if data and not data.is_local:
            raise TypeError(_NO_COPY.format("its rows are Dask's"))
        if not isinstance(cost, TracedCost):
            return Objective, (cost, self.l1)
        try:
            return _unpacked, (cost.packed(), self.l1)
        except Unserialisable as part:
            raise TypeError(_NO_COPY.format(f"its trace holds {part}")) from None


def _unpacked(packed: tuple[Setting, bytes, list[Any]], l1: np.ndarray | None) -> Objective:
    return Objective(TracedCost.unpacked(*packed), l1)


def build(
    cost: Callable[..., Any],
    parameters: Parameters,
    data: Any = None,
    *,
    l1: Any = None,
    gradient: Any = None,
    **options: Any,
) -> Objective:
    """Check the user's arguments and join them. `options` are those of `setting_of`."""
    if not callable(cost):
        raise TypeError(f"cost must be a function, not {cost!r:.80}.")
    setting, l1 = setting_of(parameters, data, **options), _penalty(parameters, l1, "l1")
    return Objective(choose(cost, gradient, setting), l1)


def setting_of(
    parameters: Parameters,
    data: Any,
    *,
    sample_weight: Any = None,
    reduction: str = "mean",
    l2: Any = None,
    dtype: Any = np.float64,
    threads: int | None = None,
    **setting: Any,
) -> Setting:
    """`setting` holds further fields of the result."""
    if reduction not in ("mean", "sum"):
        raise ValueError(f'reduction must be "mean" or "sum", not {reduction!r}.')
    real = np.dtype(dtype)
    if real not in (np.float64, np.float32):
        raise ValueError(f"dtype must be np.float64 or np.float32, not {real}.")
    if threads is None:
        threads = usable_cores()
    elif isinstance(threads, bool) or not isinstance(threads, int | np.integer) or threads < 1:
        raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}.")
    if data is None and sample_weight is not None:
        raise ValueError("sample_weight weighs the rows of data, but no data was given.")
    rows = None if data is None else read(data, sample_weight, threads)
    scale = 1 / rows.total_weight if rows and reduction == "mean" else 1.0
    l2 = _penalty(parameters, l2, "l2")
    return Setting(parameters, rows, scale, l2, real, int(threads), **setting)


def _penalty(parameters: Parameters, value: Any, name: str) -> np.ndarray | None:
    if value is None or (isinstance(value, int | float) and value == 0):
        return None
    strengths = parameters.spread(value, 0.0, name)
    valid = (strengths >= 0) & (strengths < np.inf)
    if not valid.all():
        position = int(np.argmin(valid))
        raise ValueError(
            f"{name} must be finite and not negative, "
            f"but is {strengths[position]} for {parameters.name(position)}."
        )
    return strengths if strengths.any() else None


def compile(
    cost: Callable[..., Any],
    start: Any,
    data: Any = None,
    *,
    sample_weight: Any = None,
    reduction: str = "mean",
    l1: Any = 0.0,
    l2: Any = 0.0,
    gradient: Any = None,
    dtype: Any = np.float64,
    threads: int | None = None,
) -> Objective:
    """The objective of `minimize`, made ready for many evaluations.

    It keeps the values that `cost` captures as they are now, and borrows `data` without a copy.

    >>> tw.compile(lambda w: w**2, 5.0).value_and_gradient(3.0)
    (9.0, np.float64(6.0))
    """
    return build(
        cost,
        Parameters(start),
        data,
        sample_weight=sample_weight,
        reduction=reduction,
        l1=l1,
        l2=l2,
        gradient=gradient,
        dtype=dtype,
        threads=threads,
        calls=1000,
        snapshot=True,
    )
