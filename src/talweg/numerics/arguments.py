"""Checks of single settings, with errors that name them."""

import math
from numbers import Integral, Real


def require_number(name: str, value: object, *, zero: bool = False) -> None:
    """Raise unless `value` is a finite number above zero (or at it, with `zero`)."""
    if isinstance(value, bool) or not isinstance(value, float | int | Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not 0 <= float(value) < math.inf or (value == 0 and not zero):
        wanted = "zero or positive" if zero else "positive"
        raise ValueError(f"{name} must be {wanted} and finite, not {value}.")


def require_fraction(name: str, value: float, *, zero: bool = False) -> None:
    require_number(name, value, zero=zero)
    if value >= 1:
        raise ValueError(f"{name} must be below 1, not {value}.")


def whole(name: str, value: object, least: int) -> int:
    """`value` as an int. A whole float, such as 1e6, will do."""
    if isinstance(value, bool) or not isinstance(value, int | Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    number = int(value) if isinstance(value, Integral) else float(value)
    if number % 1 != 0 or number < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value}.")
    return int(number)
