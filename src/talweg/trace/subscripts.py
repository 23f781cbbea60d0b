"""Reading and assigning `array[key]`, as an array of each flavour does."""

from typing import Any

import numpy as np

from talweg.graph import Node, reshape, sum_
from talweg.trace import frames, indexing, precision
from talweg.trace.conversions import Convertible, Flavoured, holds_symbolic, labels_of, unwrap
from talweg.trace.flavours import BOXED, MATRIX, NARROW, PANDAS, of_dtype
from talweg.trace.recording import active, refuse
from talweg.trace.rules import Selection, is_symbolic
from talweg.trace.storage import View


def read(array: Convertible, key: Any, indexer: str) -> Flavoured:
    storage, flavour = array._storage, array._flavour
    if flavour is PANDAS:
        return _read_labelled(array, key, indexer)
    key = unwrap(key)
    result = storage.read(key)
    if type(result) is Node:
        active.get().note_result(result)
    elif type(result) is Selection:
        active.get().watch(sum_(result.mask))  # it may be empty
    if flavour is MATRIX and type(result) is Node and result.ndim == 1:
        column = type(key) is tuple and len(key) == 2 and indexing.is_integer(key[1])
        return reshape(result, (result.size, 1) if column else (1, result.size)), MATRIX, ()
    if flavour is BOXED or (flavour is MATRIX and not np.ndim(result)):
        flavour = None
    if type(result) in (Node, np.ndarray) and result.shape and indexing.is_basic(key):
        return View(result, storage, lambda parent: parent.read(key), key), flavour, ()
    return result, flavour, ()


def _read_labelled(array: Convertible, key: Any, indexer: str) -> Flavoured:
    value = array._storage.get()
    if not (holds_symbolic([value, key]) or type(value) is frames.Frame):
        return (getattr(value, indexer) if indexer else value)[unwrap(key)], None, ()
    _align_mask(array, key)
    result, labels = frames.read(value, array._labels, indexer, unwrap(key))
    if labels:
        return result, PANDAS, labels
    return result, of_dtype(array.dtype) if len(array._labels) == 1 else None, ()


def _align_mask(array: Convertible, key: Any) -> None:
    first = key[0] if type(key) is tuple else key
    if holds_symbolic(first) and (labels := labels_of(first)):
        frames.align(array._labels[0], labels[0])


def write(array: Convertible, key: Any, value: Any, indexer: str) -> None:
    storage = array._storage
    if array._flavour is not PANDAS:
        return storage.write(unwrap(key), fitted(array, unwrap(value)))
    old, labels = storage.get(), labels_of(value)
    if is_symbolic(old):
        _align_mask(array, key)
        key = frames.written_key(array._labels, indexer, unwrap(key), unwrap(value), labels)
    elif indexer:
        if holds_symbolic([key, value]) or type(old) is frames.Frame:
            refuse(f"a computed value is stored through .{indexer}", "Use a NumPy array")
        new = old.copy()
        getattr(new, indexer)[unwrap(key)] = unwrap(value)
        return storage.set(new)
    elif labels and holds_symbolic(value):
        frames.align(array._labels[0], labels[0])
    return storage.write(unwrap(key), unwrap(value))


def fitted(array: Convertible, value: Any) -> Any:
    """`value`, as `array` would hold it."""
    old = array._storage.outline()
    if type(old) is np.ndarray and isinstance(value, np.ndarray | np.generic):
        return value if value.dtype == object else np.asarray(value, old.dtype)
    if array._flavour in NARROW:
        return precision.rounded(value, array._flavour)
    if type(value) is Node and array._flavour is not PANDAS and array.dtype.kind in "iu":
        active.get().watch(value)  # it may not fit
    return value
