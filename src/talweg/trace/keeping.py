"""Keeps the traces of functions that cannot have changed, for a fit that is repeated."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from talweg.graph import Node
from talweg.trace.fingerprint import fingerprint

Tracer = TypeVar("Tracer", bound=Callable[..., Any])

_KEPT = 64
_MOST_CAPTURED = 1 << 14  # numbers that the function has computed, and a kept trace holds


def keeping(trace: Tracer) -> Tracer:
    """`trace`, which gives what it gave before where the function's fingerprint is the same."""
    known: dict[Any, Any] = {}

    @functools.wraps(trace)
    def kept(function: Any, *arguments: Any, chance: Any = None, **options: Any) -> Any:
        is_plain = chance is None or (chance.key is None and not chance.training)
        key = _key(function, arguments, options) if is_plain else None
        if traced := known.get(key):
            return traced
        traced = trace(function, *arguments, chance=chance, **options)
        is_random = chance and (chance.drawn_at or chance.dropped_at)
        is_small = sum(each.size for each in traced.captured.values()) <= _MOST_CAPTURED
        # A function that writes to an array of its own has another fingerprint by now.
        if key and is_small and not is_random and key[0] == fingerprint(function):
            known[key] = traced
            for oldest in list(known)[:-_KEPT]:
                known.pop(oldest, None)
        return traced

    return cast("Tracer", kept)


def _key(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """None unless the arguments are nodes, or plain dicts of them."""
    if (code := fingerprint(function)) is None:
        return None
    parts = [each.values() if type(each) is dict else [each] for each in arguments]
    if not all(isinstance(node, Node) for part in parts for node in part):
        return None
    return code, *map(_frozen, arguments), _frozen(options)


def _frozen(value: Any) -> Any:
    if type(value) is not dict:
        return value
    return tuple([(type(name), name, _frozen(each)) for name, each in value.items()])
