"""The regions that a classifier gives to each class, over two columns."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from talweg.data.validation import computed
from talweg.models.frames import kind_of, numbers, restored
from talweg.plot import style
from talweg.plot.columns import Column

_SIDE, _MOST_DOTS, _MOST_CLASSES = 300, 5000, 20
_MOST_CELLS = 2e7  # in all columns of the grid's rows


def boundary(
    model: Any, x: Any, y: Any, ax: Axes | None = None, *, columns: Sequence[Any] = (0, 1)
) -> Axes:
    """The predicted class over two `columns` of `x`, under the rows and their observed classes.

    `model` is an estimator, or a function from rows to their classes or to a score for each of
    the sorted classes. `columns` are positions or a frame's names. Others stay at their medians.

    >>> x = np.random.default_rng(0).normal(size=(50, 2))
    >>> ax = tw.plot.boundary(lambda rows: rows[:, 0] > 0, x, x.sum(axis=1) > 0)
    """
    x, y = computed(x), computed(y)
    if hasattr(x, "tocsr"):
        raise ValueError("A boundary needs a dense table x, and this is sparse. Give x.toarray().")
    if len(np.shape(x)) != 2 or np.shape(y) != np.shape(x)[:1] or not len(x):
        raise ValueError(
            "A boundary needs a dense table x and a class in y for each row, "
            f"but their shapes are {np.shape(x)} and {np.shape(y)}."
        )
    names = list(getattr(x, "columns", range(np.shape(x)[1])))
    is_frame = hasattr(x, "columns")
    table = [x[n] for n in names] if is_frame else [*np.asarray(x).T]
    chosen, y = _positions(columns, names), np.asarray(y)
    classes = np.union1d(y, getattr(model, "classes_", y[:0]))
    if len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"A boundary is limited to {_MOST_CLASSES} classes, and there are {len(classes):,}."
        )
    drawn = {k: Column(names[k] if is_frame else f"column {k}", kind_of(table[k])) for k in chosen}
    for column in drawn.values():
        if column.kind == "category":
            raise ValueError(f"{column.name!r} is a category. Name two others in `columns`.")
    points = np.column_stack([drawn[k].places(table[k]) for k in chosen])
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.08 * (high - low), 1)
    side = int(np.clip(np.sqrt(_MOST_CELLS / len(names)), 20, _SIDE))
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, side).T)
    moving = dict(zip(chosen, (across.ravel(), up.ravel()), strict=True))
    grid = [
        drawn[k].values(moving[k]) if k in moving else np.full(side**2, _typical(each))
        for k, each in enumerate(table)
    ]
    rows = type(x)(dict(zip(names, grid, strict=True))) if is_frame else np.array(grid).T
    regions = _classify(model, rows, classes).reshape(side, side)
    observed = np.searchsorted(classes, y)

    ax = style.prepared(ax)
    tints = style.COLOURS if len(classes) <= len(style.COLOURS) else _many_colours()
    shown = np.random.default_rng(0).permutation(len(y))[:_MOST_DOTS]
    dots: dict[str, Any] = {"s": 20 if len(shown) <= 500 else 7, "lw": 0.3, "edgecolor": "w"}
    for code, label in enumerate(classes):
        if (inside := regions == code).any():
            ax.contourf(across, up, inside, [0.5, 1.5], colors=[tints[code]], alpha=0.16)
        if inside.any() and not inside.all():
            ax.contour(across, up, inside, [0.5], colors=style.GREY, linewidths=0.7)
        own, marker = points[shown][observed[shown] == code], "o^sD"[code % 4]
        ax.scatter(*own.T, color=tints[code], marker=marker, label=style.plain(label), **dots)
    for column, axis in zip(drawn.values(), (ax.xaxis, ax.yaxis), strict=True):
        column.label(axis)
    style.legend(ax, loc="upper left", bbox_to_anchor=(1.01, 1))
    correct = np.count_nonzero(_classify(model, x, classes) == observed)
    style.headline(ax, f"{correct:,} of {len(y):,} correct")
    remarks = ["the other columns are at their medians"] if len(names) > 2 else []
    if len(shown) < len(y):
        remarks.append(f"{len(shown):,} of the rows are drawn")
    style.remark(ax, remarks)
    return ax


def _positions(columns: Sequence[Any], names: list[Any]) -> list[int]:
    def position(column: Any) -> int:
        if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
            return int(column) % len(names)
        if column not in names:
            raise ValueError(f"x has no column {column!r}, among its {len(names):,}.")
        return names.index(column)

    found = [] if isinstance(columns, str) else [*map(position, columns)]
    if len(found) != 2 or found[0] == found[1]:
        raise ValueError(f"A boundary needs two different columns, not {columns!r}.")
    return found


def _typical(column: Any) -> Any:
    """The median, or the commonest of values that have none."""
    if (kind := kind_of(column)) != "category" and np.asarray(column).dtype != bool:
        return restored(np.nanmedian(numbers(column, kind)), kind)
    values = np.asarray(column).tolist()
    return max(dict.fromkeys(values), key=values.count)


def _classify(model: Any, rows: Any, classes: np.ndarray) -> np.ndarray:
    """The position of each row's prediction among the `classes`."""
    predicted = np.asarray(getattr(model, "predict", model)(rows))
    if predicted.shape == (len(rows), len(classes)):
        return predicted.argmax(axis=1)
    if predicted.shape != (len(rows),) or not np.isin(predicted, classes).all():
        raise ValueError(
            f"The model must give each row one of the classes {classes.tolist()}, or a score for "
            f"each, but gives {predicted[:3].tolist() if predicted.ndim else predicted!s:.80}. "
            "Compare a probability with 0.5."
        )
    return np.searchsorted(classes, predicted)


def _many_colours() -> Any:
    """The dark ones first."""
    return colormaps["tab20"](np.r_[0:20:2, 1:20:2])
