"""Moving between Arrow and NumPy. Arrow's own converters import pandas, which is slow."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def _bits(buffer: pa.Buffer, array: pa.Array) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def floats(array: pa.Array) -> np.ndarray:
    """The values as float64, with NaN for null. Raises ArrowInvalid for text that is no number."""
    if len(array) == array.null_count:
        return np.full(len(array), np.nan)
    array = array.cast(pa.float64(), safe=False)
    valid, data = array.buffers()
    values = np.frombuffer(data, np.float64, len(array), 8 * array.offset)
    return np.where(_bits(valid, array), values, np.nan) if array.null_count else values


def flags(array: pa.Array) -> np.ndarray:
    """The values as booleans, with False for null."""
    valid, data = array.buffers()
    return _bits(data, array) & _bits(valid, array) if array.null_count else _bits(data, array)


def select(array: pa.Array, keep: np.ndarray) -> pa.Array:
    """The values where `keep` is true."""
    bits = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return array.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, bits]))


def texts(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def numbers(values: Sequence[float]) -> pa.Array:
    data = pa.py_buffer(np.array(values, np.float64))
    return pa.Array.from_buffers(pa.float64(), len(values), [None, data])


def contains(array: pa.Array, character: str) -> bool:
    """False only if no text holds this ASCII character; far quicker than looking cell by cell."""
    data = array.buffers()[2]
    return data is not None and character.encode() in data.to_pybytes()


def holds(array: pa.Array, text: str) -> np.ndarray:
    """Which cells have this text in them."""
    if text[0].isascii() and not contains(array, text[0]):
        return np.zeros(len(array), bool)
    return flags(pc.match_substring(array, text))


def matches(array: pa.Array, pattern: str) -> np.ndarray:
    """Which cells have this regular expression in them."""
    return flags(pc.match_substring_regex(array, pattern))


def swap(array: pa.Array, old: str, new: str) -> pa.Array:
    """The texts with one ASCII character for another."""
    valid, offsets, data = array.buffers()
    swapped = pa.py_buffer(data.to_pybytes().replace(old.encode(), new.encode()))
    return pa.Array.from_buffers(
        array.type, len(array), [valid, offsets, swapped], offset=array.offset
    )


def distinct(array: pa.Array) -> tuple[list[str], np.ndarray]:
    """The distinct texts, with null as an empty one, and each cell's position among them."""
    encoded = array.dictionary_encode(null_encoding="encode")
    values = [value or "" for value in encoded.dictionary.to_pylist()]
    return values, floats(encoded.indices).astype(np.intp)
