"""Linear models and networks as costs of one row, and the settings with which they are fitted."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from talweg.data.validation import is_lazy
from talweg.driver.minimize import minimize
from talweg.driver.options import Continued
from talweg.methods.first_order.rates import Cosine
from talweg.methods.first_order.rules import Adam
from talweg.models import gram
from talweg.models.decay import decay
from talweg.models.duality import TOLERANCE, Dual, Primal, Trial
from talweg.models.linear import Linear
from talweg.models.losses import LOGARITHMIC, ROBUST, Loss
from talweg.models.predictors import ACTIVATIONS, Curve, Layers, forward
from talweg.models.scaling import Scaling, moments, scaling, winsorised
from talweg.numerics.arguments import require_number, whole
from talweg.numerics.work import FEW
from talweg.results.result import Result

MAX_PARAMETERS = 100_000_000
_EPOCHS, _STEPS = 20, 1500  # A network trains for both, at the least.
_MOST_EPOCHS = 100  # More only fit the noise of a small table.
_MANY_ROWS = 1000  # from which a classifier's tolerance follows its sampling error


@dataclass
class Learner:
    """A model and its parameters so far. Each `fit` goes on from where the last one ended.

    A linear model takes its columns as they are. A network's cost centres and scales each row and
    its own output, and weights the losses of several targets so that their units do not matter.
    """

    loss: Loss
    classes: int = 0
    hidden: tuple[int, ...] = ()
    activation: str = "relu"
    l1: float = 0.0
    l2: float | None = 0.0  # None leaves it to a network's rows, and is `least_l2` otherwise
    least_l2: float = 0.0
    predictive: bool = False  # whether digits that change no prediction are of no interest
    params: dict[str, Any] = field(default_factory=dict)
    _inputs: Scaling | None = None
    _output: tuple[Any, Any] = (0.0, 1.0)  # centre + spread * score
    _rule: Continued | None = None

    def __post_init__(self) -> None:
        self.hidden = tuple(whole("A hidden layer's size", size, 1) for size in self.hidden)
        require_number("l1", self.l1, zero=True)
        if self.l2 is not None:
            require_number("l2", self.l2, zero=True)
        elif not self.hidden:
            self.l2 = self.least_l2
        if self.activation not in ACTIVATIONS:
            raise ValueError(
                f"Unknown activation {self.activation!r}. Choose from {', '.join(ACTIVATIONS)}."
            )

    @property
    def has_reference_class(self) -> bool:
        """Whether the first class's score is held at 0: nothing else makes the fit unique."""
        return self.loss.name == "softmax" and not (self.hidden or self.l1 or self.l2)

    def fit(
        self,
        x: Any,
        y: np.ndarray,
        sample_weight: Any = None,
        solver: Callable[..., Result] = minimize,
        offset: np.ndarray | None = None,
        **options: Any,
    ) -> Result:
        """Minimise the mean loss, with `offset` added to the scores. `options` are those of
        `talweg.minimize`; None is the default."""
        options = {name: value for name, value in options.items() if value is not None}
        self.begin(x, y, sample_weight, options.get("seed", 0), offset)
        l2 = self.l2
        if l2 is None:
            assert self._inputs
            found = decay(x, y, sample_weight, self._inputs, self.loss, bool(self.classes))
            l2 = max(float(np.sum(self._balance() * found)), self.least_l2)
        weights = [weights for weights, _ in self._names()]
        strengths = {"l1": self.l1, "l2": l2}
        run = partial(
            solver,
            self._cost(x, y),
            data=(x, y) if offset is None else (x, y, offset),
            sample_weight=sample_weight,
            **{name: dict.fromkeys(weights, value) for name, value in strengths.items() if value},
        )
        result = None
        if self.hidden:
            options = self._network_options(x.shape[0], options)
        elif solver is minimize and _is_default(options):
            model = Linear(x, y, sample_weight, offset, self.loss, self.l1, l2)
            if self.predictive and "max_time" not in options:
                result = gram.solve(model, self.params, lambda end: run(end, max_iter=0)._problem)
            options |= {} if result else self._linear_options(model)
        result = result or run(self.params, **options)
        self.params = dict(result.params)
        return result

    def _linear_options(self, model: Linear) -> dict[str, Any]:
        """A method that ends by duality, or else a tolerance, where those save time."""
        size, rows = sum(map(np.size, self.params.values())), len(model.y)
        if model.l2 and not self.l1 and not is_lazy(model.x):
            if self.loss.name == "hinge" and Dual.suits(model, size):
                return {"method": Trial(Dual(model))}
            if self.predictive and self.loss.curvature and size > FEW:
                return {"method": Trial(Primal(model))}
        if not (self.predictive and self.classes and rows >= _MANY_ROWS):
            return {}
        # Sampling error raises the cost by about size / rows of itself. A thousandth of that moves
        # a prediction by a thirtieth of its standard error.
        return {"tol": min(1e-3 * size / rows, TOLERANCE)}

    def fit_once(self, x: Any, y: np.ndarray, sample_weight: Any, **options: Any) -> Result:
        """One epoch over a part of the rows. The update rule remembers the earlier parts."""
        options = {name: value for name, value in options.items() if not _is_unset(value)}
        defaults = {"batch_size": 32, "learning_rate": 1e-3} if self.hidden else {}
        offset, self.l2 = options.get("offset"), self.least_l2 if self.l2 is None else self.l2
        self.begin(x, y, sample_weight, options.get("seed", 0), offset, complete=False)
        method = options.get("method", "adam" if self.hidden else "sgd")
        method = self._adam() if self.hidden and method == "adam" else method
        if self._rule is None or self._rule.method != method:
            self._rule = Continued(method)
        options = defaults | options | {"method": self._rule, "max_iter": 1, "tol": 0}
        return self.fit(x, y, sample_weight, **options)

    def continue_from(self, other: "Learner") -> None:
        """Take the parameters of a learner that may differ in its loss and penalties."""
        if other.hidden != self.hidden:
            raise ValueError(f"A fit with hidden={other.hidden} cannot go on with {self.hidden}.")
        self.params, self._rule = other.params, other._rule
        self._inputs, self._output = other._inputs, other._output
        if other.has_reference_class != self.has_reference_class:
            weights, bias = other.predictor().layers[0]
            self.params, self._rule = {"weights": weights, "bias": bias}, None
            if self.has_reference_class:
                self.params = {
                    key: each[..., 1:] - each[..., :1] for key, each in self.params.items()
                }

    def predictor(self) -> Layers:
        """The model as it stands, with all scaling folded into its layers."""
        params = self.params
        layers = [
            (np.array(params[w], float), np.array(params[b], float)) for w, b in self._names()
        ]
        if self._inputs:
            layers[0] = self._inputs.fold(*layers[0])
        (middle, spread), (weights, bias) = self._output, layers[-1]
        if self.has_reference_class:
            weights, bias = np.insert(weights, 0, 0, axis=1), np.insert(bias, 0, 0)
        layers[-1] = spread * weights, np.asarray(middle + spread * bias)
        return Layers(layers, self.activation)

    def _names(self) -> list[tuple[str, str]]:
        if not self.hidden:
            return [("weights", "bias")]
        return [(f"weights{layer}", f"bias{layer}") for layer in range(1, len(self.hidden) + 2)]

    def _units(self) -> np.ndarray:
        """The size of each target's loss in a network: what a miss by its spread adds."""
        middle, spread = self._output
        rise = 1.0
        with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError, IndexError):
            if self.loss.name in LOGARITHMIC and self.loss.curvature:
                rise = self.loss.curvature(middle, np.exp(middle))
            elif not self.classes:
                rise = self.loss.function(middle + spread, middle)
                rise -= self.loss.function(middle, middle)
        return np.where(np.isfinite(rise) & (rise > 0), rise, 1.0)

    def _balance(self) -> Any:
        """Weights for the targets, or the largest would claim all the hidden units."""
        if not self.hidden or self.loss.name == "custom":
            return 1.0
        return (units := self._units()).mean() / units

    def _adam(self) -> Adam:
        """Its epsilon is in the units of the loss, and would swamp a small target's gradient."""
        return Adam(epsilon=Adam.epsilon * float(self._units().mean()))

    def _cost(self, rows: Any, targets: np.ndarray) -> Callable[..., Any]:
        names, activation, function = self._names(), self.activation, self.loss.function
        balance = self._balance()
        loss = function if targets.ndim == 1 else lambda s, y: np.sum(balance * function(s, y))
        inputs, (middle, spread) = self._inputs, self._output
        sparse = hasattr(rows, "tocsr")
        reference, softmax = self.has_reference_class, self.loss.name == "softmax"

        def linear(w: Any, x: Any, y: Any, *offset: Any) -> Any:
            score = sum(offset, x @ w["weights"] + w["bias"])
            if reference:
                return loss(np.concatenate([np.zeros(1), score]), y)
            # Softmax ignores a shift of all biases. This term picks the shift that makes it zero.
            return loss(score, y) + np.mean(w["bias"]) ** 2 if softmax else loss(score, y)

        def network(w: Any, x: Any, y: Any, *offset: Any) -> Any:
            assert inputs is not None
            layers = [(w[weights], w[bias]) for weights, bias in names]
            if sparse:  # Such a row must meet the weights as it is, or it would become dense.
                layers[0] = inputs.fold(*layers[0])
            else:
                x = (x - inputs.centre) * inputs.factor
            return loss(sum(offset, middle + spread * forward(layers, activation, x)), y)

        return network if self.hidden else linear

    def begin(
        self,
        x: Any,
        y: np.ndarray,
        sample_weight: Any,
        seed: int,
        offset: Any,
        complete: bool = True,
    ) -> None:
        """Choose the starting parameters, unless there are parameters already."""
        if self.params:
            return
        outputs = (self.classes - self.has_reference_class,) if self.classes > 2 else y.shape[1:]
        shapes = [*pairwise((x.shape[1], *self.hidden)), ((x.shape[1], *self.hidden)[-1], *outputs)]
        if (count := sum(map(math.prod, shapes))) > MAX_PARAMETERS:
            raise ValueError(f"The model has {count:,} weights; the limit is {MAX_PARAMETERS:,}.")
        shifts = np.broadcast_to(0.0 if offset is None else offset, y.shape).reshape(len(y), -1)
        targets = zip(y.reshape(len(y), -1).T, shifts.T, strict=True)
        scales = [self._output_scale(target, shift, sample_weight) for target, shift in targets]
        middle, spread = scales[0] if y.ndim == 1 else np.transpose(scales)
        if not self.hidden:
            self.params = {"weights": np.zeros(shapes[0]), "bias": np.full(outputs, middle)[()]}
            return
        self._inputs, self._output = scaling(x, sample_weight, complete), (middle, spread)
        random = np.random.default_rng(seed)
        for (weights, bias), shape in zip(self._names(), shapes, strict=True):
            limit = math.sqrt(6 / (shape[0] + math.prod(shape[1:])))  # Glorot and Bengio, 2010
            self.params[weights] = random.uniform(-limit, limit, shape)
            self.params[bias] = random.uniform(-limit, limit, shape[1:])[()]

    def _output_scale(self, y: np.ndarray, offset: Any, sample_weight: Any) -> tuple[float, float]:
        """About where the scores must lie, and how widely."""
        if self.classes or not (self.hidden or self.loss.name in LOGARITHMIC):
            return 0.0, 1.0
        if self.loss.name in LOGARITHMIC:
            top = float(offset.max())
            mean, exposure = (
                np.average(v, weights=sample_weight) for v in (y, np.exp(offset - top))
            )
            return math.log(mean / exposure or 1.0) - top, 1.0
        y = winsorised(y - offset, sample_weight) if self.loss.name in ROBUST else y - offset
        mean, deviation, _ = (each[0] for each in moments(y[:, None], sample_weight))
        # A score is in the units of y if the loss is least where they are equal.
        with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError, IndexError):
            at, *beside = (self.loss.function(mean + k * deviation, mean) for k in (0, -0.01, 0.01))
            if at <= min(beside) and np.isfinite(at):
                return float(mean), float(deviation) or 1.0
        return 0.0, 1.0

    def _network_options(self, rows: int, options: dict[str, Any]) -> dict[str, Any]:
        """Adam on mini-batches, for a set number of epochs over which the rate falls to zero."""
        if options.get("method", "auto") not in ("auto", "adam"):
            return options
        batch = whole("batch_size", options.get("batch_size", min(max(rows // 8, 1), 128)), 1)
        size = sum(np.size(value) for value in self.params.values())
        # A small table needs more epochs, and a small network can afford them.
        steps = min(_STEPS, 25_000_000 // size)
        epochs = options.get("max_iter", max(_EPOCHS, min(_MOST_EPOCHS, steps * batch // rows)))
        settings = {"method": self._adam(), "batch_size": batch, "max_iter": epochs}
        if options.get("learning_rate", "auto") == "auto":
            widest = max(*self.params["weights1"].shape, *self.hidden)
            rate = min(0.02, 0.15 / math.sqrt(widest))
            settings["learning_rate"] = Cosine(rate, epochs=max(epochs, 1))
        return options | settings


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == "auto")


def _is_default(options: dict[str, Any]) -> bool:
    """Whether the way to the minimum is left to us."""
    given = {name for name, value in options.items() if not _is_unset(value)}
    is_double = np.dtype(options.get("dtype", float)) == np.float64
    return is_double and given <= {"seed", "threads", "max_time", "dtype", "shuffle", "progress"}


def fit_curve(
    curve: Curve,
    loss: Loss,
    x: np.ndarray,
    y: np.ndarray,
    sample_weight: Any,
    solver: Callable[..., Result] = minimize,
    **options: Any,
) -> Result:
    """Minimise the mean loss of a formula, from the parameters that it holds."""

    def cost(w: Any, x: Any, y: Any) -> Any:
        return loss.function(curve.score(w, x), y)

    return solver(cost, curve.params, data=(x, y), sample_weight=sample_weight, **options)
