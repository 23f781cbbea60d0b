"""Which results share their elements with an argument, so that an assignment shows in both."""

from typing import Any

import numpy as np

from talweg.graph import Node
from talweg.trace.conversions import Convertible
from talweg.trace.rules import Rule
from talweg.trace.storage import Alias, Storage, View

# These give views too, though their rules do not say so.
_VIEWING = {
    "split", "array_split", "hsplit", "vsplit", "flipud", "fliplr", "rot90", "diagonal", "flat",
    "broadcast_to", "real",
}  # fmt: skip


def shared(
    real: Any, rule: Rule | None, source: Convertible, result: Any, rest: list[Any], options: Any
) -> Any:
    """`result`, or a storage for it that follows `source`. `rest` are the other arguments."""
    name, storage = getattr(real, "__name__", ""), source._storage
    if name == "diag":
        viewing = type(result) is Node and result.ndim == 1
    elif rule:
        viewing = rule.form == "view" or name in _VIEWING or options.get("copy") is False
    else:
        viewing = False

    def follow(part: Any, position: int | None) -> Any:
        def derive(parent: Storage) -> Any:
            whole = parent.get()
            made = (rule if rule and type(whole) is Node else real)(whole, *rest, **options)
            return made if position is None else made[position]

        if type(part) is np.ndarray:
            if not _overlaps(part, storage):
                return part
            return View(part, storage, derive) if viewing else Alias(part, [storage])
        whole = storage.outline()
        are_nodes = type(part) is type(whole) is Node
        if viewing and are_nodes and whole.shape and part.kind is whole.kind:
            return Alias(part, [storage]) if source._labels else View(part, storage, derive)
        return part

    if type(result) is list:
        return [follow(part, position) for position, part in enumerate(result)]
    return follow(result, None)


def _overlaps(part: np.ndarray, storage: Storage) -> bool:
    whole = storage.get()
    return type(whole) is np.ndarray and np.may_share_memory(part, whole)
