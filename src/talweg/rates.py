"""Rate rules and schedules: `learning_rate=tw.rates.Cosine(0.1, epochs=20)`."""

from talweg.methods.first_order.rates import (
    Backtrack,
    Constant,
    Cosine,
    Exponential,
    Halve,
    InverseTime,
    Shrink,
    Steepest,
    Step,
    Warmup,
)

__all__ = [
    "Backtrack",
    "Constant",
    "Cosine",
    "Exponential",
    "Halve",
    "InverseTime",
    "Shrink",
    "Steepest",
    "Step",
    "Warmup",
]
