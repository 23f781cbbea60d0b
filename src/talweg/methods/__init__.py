"""The methods, as objects that carry their settings: `method=tw.methods.Adam(beta1=0.8)`.

A method of your own is a subclass of `Method`, and an update rule one of `Rule`.
"""

from talweg.methods.auto import Auto
from talweg.methods.first_order.rules import (
    GD,
    SGD,
    Adagrad,
    Adam,
    Momentum,
    Nesterov,
    RMSprop,
    Rule,
)
from talweg.methods.lbfgs import LBFGS
from talweg.methods.method import Halt, Method, Step
from talweg.methods.newton import Newton
from talweg.numerics.problem import Point, Problem

__all__ = [
    "GD", "LBFGS", "SGD", "Adagrad", "Adam", "Auto", "Halt", "Method", "Momentum", "Nesterov",
    "Newton", "Point", "Problem", "RMSprop", "Rule", "Step",
]  # fmt: skip
