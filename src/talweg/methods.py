"""The methods, as objects that carry their settings: `method=tw.methods.Adam(beta1=0.8)`."""

from talweg.descent.auto import Auto
from talweg.descent.lbfgs import LBFGS
from talweg.descent.newton import Newton
from talweg.descent.rules import GD, SGD, Adagrad, Adam, Momentum, Nesterov, RMSprop

__all__ = [
    "GD",
    "LBFGS",
    "SGD",
    "Adagrad",
    "Adam",
    "Auto",
    "Momentum",
    "Nesterov",
    "Newton",
    "RMSprop",
]
