"""Update rules: how a gradient becomes a step. Each is elementwise NumPy, written once.

In the equations α is the learning rate, g the gradient and t the 1-based number of the update.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from talweg.numerics.arguments import require_fraction, require_number


@dataclass(frozen=True)
class Rule:
    """A first-order method. It remembers `slots` arrays shaped like w, which start at zero.

    A gradient that is longer than `clip_norm` is scaled down to that length before the rule sees
    it (Pascanu, Mikolov and Bengio 2013).

    >>> class Sign(tw.methods.Rule):
    ...     def update(self, w, gradient, count):
    ...         return np.sign(gradient), 1 / (abs(gradient) + 1e-8)
    >>> tw.minimize(np.square, 5.0, method=Sign(), learning_rate=1, max_iter=2).history.params
    array([5., 4., 3.])
    """

    clip_norm: float | None = field(default=None, kw_only=True)
    slots: ClassVar[int] = 0

    def __post_init__(self) -> None:
        if self.clip_norm is not None:
            require_number("clip_norm", self.clip_norm)

    def update(self, w: Any, gradient: Any, count: Any, *slots: Any) -> tuple[Any, ...]:
        """Return (step, gain, *slots). The next iterate is w − α·step.

        Under a steady gradient the step is gain·gradient. The proximal step of l1 is
        scaled by the same gain, so that the rule comes to rest at the minimum of J.
        """
        raise NotImplementedError

    def pace(self, steps: int) -> float:
        """The rate at which `steps` updates on a unit gradient go as far as plain descent's."""
        return 1.0

    def horizon(self) -> float:
        """The steps for which a gradient goes on moving the iterate."""
        return 1.0

    def stability(self) -> float | None:
        """The greatest stable rate × curvature; None if steps are bounded and cannot blow up."""
        return None

    def softened(self, epsilon: float) -> Rule:
        """The same rule with another ε, if it has one."""
        settings: dict[str, Any] = {"epsilon": epsilon} if hasattr(self, "epsilon") else {}
        return replace(self, **settings)


@dataclass(frozen=True)
class GD(Rule):
    """Gradient descent: w ← w − α·g.

    >>> rule = tw.methods.GD()
    >>> tw.minimize(np.square, 5.0, method=rule, learning_rate=0.1, max_iter=2).history.params
    array([5. , 4. , 3.2])
    """

    def update(self, w: Any, gradient: Any, count: Any, *slots: Any) -> tuple[Any, ...]:
        return gradient, 1.0

    def stability(self) -> float:
        return 2.0


@dataclass(frozen=True)
class SGD(GD):
    """Gradient descent with one row a step, unless `batch_size` says otherwise.

    >>> options = {"method": tw.methods.SGD(), "learning_rate": 0.25, "shuffle": False}
    >>> tw.minimize(lambda w, y: (w - y) ** 2, 0.0, [4, 8], max_iter=1, **options).history.params
    array([0., 5.])
    """


@dataclass(frozen=True)
class Momentum(Rule):
    """The heavy ball (Polyak 1964): v ← β·v + g, w ← w − α·v.

    >>> rule = tw.methods.Momentum(beta=0.5)
    >>> tw.minimize(np.square, 5.0, method=rule, learning_rate=0.1, max_iter=2).history.params
    array([5. , 4. , 2.7])
    """

    beta: float = 0.9
    slots = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fraction("beta", self.beta, zero=True)

    def update(self, w: Any, gradient: Any, count: Any, *slots: Any) -> tuple[Any, ...]:
        velocity = self.beta * slots[0] + gradient
        return velocity, (1 - self.beta ** (count + 1)) / (1 - self.beta), velocity

    def pace(self, steps: int) -> float:
        return 1 - self.beta

    def horizon(self) -> float:
        return 1 / (1 - self.beta)

    def stability(self) -> float:
        return 2 * (1 + self.beta)


@dataclass(frozen=True)
class Nesterov(Momentum):
    """Momentum that looks ahead (Sutskever et al. 2013): v ← β·v + g, w ← w − α·(g + β·v).

    >>> rule = tw.methods.Nesterov(beta=0.5)
    >>> tw.minimize(np.square, 5.0, method=rule, learning_rate=0.1, max_iter=2).history.params
    array([5. , 3.5, 2.2])
    """

    def update(self, w: Any, gradient: Any, count: Any, *slots: Any) -> tuple[Any, ...]:
        _, gain, velocity = super().update(w, gradient, count, *slots)
        return gradient + self.beta * velocity, 1 + self.beta * gain, velocity

    def stability(self) -> float:
        return super().stability() / (1 + 2 * self.beta)


@dataclass(frozen=True)
class Adagrad(Rule):
    """Duchi, Hazan and Singer 2011: s ← s + g², w ← w − α·g / (√s + ε).

    >>> rule = tw.methods.Adagrad()
    >>> tw.minimize(np.square, 5.0, method=rule, learning_rate=0.1, max_iter=1).history.params
    array([5. , 4.9])
    """

    epsilon: float = 1e-8
    slots = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("epsilon", self.epsilon)

    def update(self, w: Any, gradient: Any, count: Any, *slots: Any) -> tuple[Any, ...]:
        squares = slots[0] + gradient * gradient
        gain = 1 / (np.sqrt(squares) + self.epsilon)
        return gain * gradient, gain, squares

    def pace(self, steps: int) -> float:
        return (1 + math.sqrt(steps)) / 2  # Σ 1/√t ≈ 2√steps


@dataclass(frozen=True)
class RMSprop(Rule):
    """Tieleman and Hinton 2012: s ← ρ·s + (1 − ρ)·g², w ← w − α·g / (√s + ε).

    >>> rule = tw.methods.RMSprop(decay=0.75)
    >>> tw.minimize(np.square, 5.0, method=rule, learning_rate=0.1, max_iter=1).history.params
    array([5. , 4.8])
    """

    decay: float = 0.9
    epsilon: float = 1e-8
    slots = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fraction("decay", self.decay, zero=True)
        require_number("epsilon", self.epsilon)

    def update(self, w: Any, gradient: Any, count: Any, *slots: Any) -> tuple[Any, ...]:
        squares = self.decay * slots[0] + (1 - self.decay) * (gradient * gradient)
        gain = 1 / (np.sqrt(squares) + self.epsilon)
        return gain * gradient, gain, squares


@dataclass(frozen=True)
class Adam(Rule):
    """Kingma and Ba 2015, with the decoupled weight decay λ of Loshchilov and Hutter 2019.

    m ← β₁·m + (1 − β₁)·g, s ← β₂·s + (1 − β₂)·g², and with m̂ = m / (1 − β₁ᵗ) and
    ŝ = s / (1 − β₂ᵗ), w ← w − α·(m̂ / (√ŝ + ε) + λ·w).

    >>> rule = tw.methods.Adam(weight_decay=0.2)
    >>> tw.minimize(np.square, 5.0, method=rule, learning_rate=0.1, max_iter=1).history.params
    array([5. , 4.8])
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    slots = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fraction("beta1", self.beta1, zero=True)
        require_fraction("beta2", self.beta2, zero=True)
        require_number("epsilon", self.epsilon)
        require_number("weight_decay", self.weight_decay, zero=True)

    def horizon(self) -> float:
        return 1 / (1 - self.beta1)

    def update(self, w: Any, gradient: Any, count: Any, *slots: Any) -> tuple[Any, ...]:
        mean = self.beta1 * slots[0] + (1 - self.beta1) * gradient
        squares = self.beta2 * slots[1] + (1 - self.beta2) * (gradient * gradient)
        # The corrections are single numbers: multiplying by them saves two divisions an element.
        first, second = (1 / (1 - beta ** (count + 1)) for beta in (self.beta1, self.beta2))
        gain = 1 / (np.sqrt(squares * second) + self.epsilon)
        step = gain * (mean * first)
        return step + self.weight_decay * w if self.weight_decay else step, gain, mean, squares
