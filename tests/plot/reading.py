"""Reads back what a picture shows."""

import numpy as np
from matplotlib.contour import ContourSet


def numbers(ax):
    """Where each numbered iterate is."""
    labels = {text.get_text().replace(",", ""): text.xy for text in ax.texts}
    return {int(label): place for label, place in labels.items() if label.isdecimal()}


def words(ax):
    texts = [*ax.texts, *(ax.get_legend().texts if ax.get_legend() else [])]
    return "\n".join([ax.get_title("left"), *(text.get_text() for text in texts)])


def marked(ax, marker):
    return [line for line in ax.lines if line.get_marker() == marker]


def contours(ax):
    """The vertices of each contour line, lowest level first."""
    (lines,) = (one for one in ax.collections if isinstance(one, ContourSet) and not one.filled)
    return [np.concatenate(pieces) for pieces in lines.allsegs]


def square(w):
    return w**2


def bowl(w):
    return w[0] ** 2 + 4 * w[1] ** 2
