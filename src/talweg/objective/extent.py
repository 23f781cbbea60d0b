"""Where flat parameters may lie, and how large they are."""

import numpy as np

Box = tuple[np.ndarray, np.ndarray]  # its lower and upper corner


def box_of(lower: np.ndarray | None, upper: np.ndarray | None, size: int) -> Box:
    """The bounds, with infinities for a side that has none."""
    return (
        np.full(size, -np.inf) if lower is None else lower,
        np.full(size, np.inf) if upper is None else upper,
    )


def generic_step(x: np.ndarray, length: float) -> np.ndarray:
    """A move of about this relative length, in a direction that no symmetry of a cost favours."""
    return length * np.where(x, x, 1) * np.sin(np.arange(1.0, x.size + 1))


def sizes_of(x: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Each parameter's size here or at the start, whichever is larger, or 1 if both are zero."""
    own = np.maximum(np.abs(x), np.abs(start))
    return np.where(own > 0, own, 1.0)
