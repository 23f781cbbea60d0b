"""Dicts, lists and tuples inside each other. Anything else in them is a leaf."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any


def children(branch: Any) -> Iterable[tuple[Any, Any]]:
    """What a dict, a list or a tuple holds, by key or index."""
    return branch.items() if isinstance(branch, Mapping) else enumerate(branch)


def rebuilt(branch: Any, values: list[Any]) -> Any:
    """A container like `branch`, with other `values` in it."""
    if isinstance(branch, Mapping):
        return dict(zip(branch, values, strict=True))
    if isinstance(branch, list):
        return values
    return branch._make(values) if hasattr(branch, "_make") else tuple(values)


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """`nest` in new containers, with `function` applied to each leaf."""
    if isinstance(nest, dict):
        return {key: mapped(function, child) for key, child in nest.items()}
    if isinstance(nest, list | tuple):
        return rebuilt(nest, [mapped(function, child) for child in nest])
    return function(nest)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, nest)
    return found
