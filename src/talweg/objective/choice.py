"""Chooses how the user's function is differentiated."""

from collections.abc import Callable
from typing import Any

from talweg.objective.cost import Cost, Setting
from talweg.objective.traced import TracedCost
from talweg.trace import trace


def choose(function: Callable[..., Any], gradient: Any, setting: Setting) -> Cost:
    """`gradient` is the user's argument, not yet checked."""
    w = setting.parameters.arrange(setting.parameters.leaves())
    return TracedCost(setting, trace(function, w, *(setting.data.leaves() if setting.data else ())))
