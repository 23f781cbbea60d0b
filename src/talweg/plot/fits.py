"""Fitted models beside their data: the curve, the residuals, or the confusion matrix."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from talweg.data.validation import computed
from talweg.models.frames import kind_of
from talweg.numerics.arguments import require_fraction
from talweg.plot import style
from talweg.plot.columns import Column
from talweg.plot.section import only
from talweg.results.derived import derived
from talweg.results.result import Result

if TYPE_CHECKING:
    from talweg.models.dataset import Sample
    from talweg.models.model import Model

_MOST_DOTS = 5000  # More rows are drawn as a density.
_MOST_ROWS = 2_000_000  # A density is taken from a sample of more.
_MOST_LABELS, _MOST_COUNTS, _MOST_CLASSES = 40, 15, 2000
_DENSITY = LinearSegmentedColormap.from_list("density", ["#c3d3e2", style.SLATE, "#16222e"])


def fitted(
    model: Any,
    x: Any,
    y: Any,
    ax: Axes | None = None,
    *,
    result: Result | None = None,
    kind: str = "auto",
    level: float | None = 0.95,
    clusters: Any = None,
) -> Axes:
    """The picture that suits an estimator, or a function from rows `x` to predictions of `y`.

    A classifier gets its `confusion` matrix, a model of one column its curve over the data, and
    any other its `residuals`. With a `result`, the function is `model(params, x)`. Its curve, and
    that of a linear estimator, has a pointwise confidence band at `level`, unless that is None.

    >>> ax = tw.plot.fitted(lambda x: 2 * x, np.arange(4.0), [0.1, 1.8, 4.2, 5.9])
    """
    x, y = computed(x), computed(y)
    predict, target = getattr(model, "predict", model), getattr(y, "name", None)
    if result is not None:
        predict = partial(model, only(result).params)
    if hasattr(model, "classes_"):
        return confusion(y, predict(x), ax, target=target or "class")
    target, is_frame = target or "y", hasattr(x, "columns")
    is_single = np.shape(x)[1:] in ((), (1,)) and not hasattr(x, "tocsr") and np.size(y) <= len(y)
    values = x[x.columns[0]] if is_frame else x
    if not is_single or (held := kind_of(values)) == "category":
        return residuals(y, predict(x), ax, target=target)
    column = Column(x.columns[0] if is_frame else getattr(x, "name", None) or "x", held)

    def rows(places: np.ndarray) -> Any:
        grid = column.values(places)
        return type(x)({column.name: grid}) if is_frame else grid.reshape(-1, *np.shape(x)[1:])

    places, y = _paired(column.places(values), y, "x")
    ax = _curve_over_data(ax, places, y, lambda grid: predict(rows(grid)), column, target)
    band = partial(_draw_band, ax, kind=kind, level=level, clusters=clusters)
    if result:
        band(result, lambda w, grid: model(w, rows(grid)))
    elif hasattr(model, "_curve") and not model.hidden:
        band(model.result_, lambda w, grid: model._curve(w, grid - column.origin))
    return ax


def model(
    model: "Model",
    sample: "Sample",
    ax: Axes | None = None,
    title: str = "",
    *,
    result: Result | None = None,
    kind: str = "auto",
    clusters: Any = None,
) -> Axes:
    """As `fitted`, for a model of `talweg fit` and its encoded rows."""

    def predict(x: Any, params: Any = None) -> np.ndarray:
        predictor = model.predictor.at(params) if params else model.predictor
        with np.errstate(all="ignore"):
            return model.predictions(predictor.scores(x))

    used = slice(None) if sample.weight is None else sample.weight > 0
    if model.classes:
        predicted = predict(sample.x)[used]
        ax = _draw_confusion(ax, sample.y[used], predicted, model.classes, model.target)
    elif model.encoding.names == [model.features[0].name] and not model.features[0].levels:
        column = Column(model.features[0].name, model.features[0].kind)
        shift = column.origin
        x, y = sample.x[used, 0] + shift, sample.y[used]
        ax = _curve_over_data(
            ax, x, y, lambda grid: predict(grid[:, None] - shift), column, model.target
        )
        if result:
            _draw_band(
                ax, result, lambda w, at: predict(at[:, None] - shift, w), kind, 0.95, clusters
            )
    else:
        ax = residuals(sample.y[used], predict(sample.x)[used], ax, target=model.target)
    if title:
        style.headline(ax, f"{title}: {ax.get_title('left')}")
    return ax


def residuals(y: Any, predicted: Any, ax: Axes | None = None, *, target: str = "y") -> Axes:
    """Observed minus predicted, against predicted. A good fit leaves a level, even band.

    >>> ax = tw.plot.residuals([0.1, 1.8, 4.2, 5.9], [0, 2, 4, 6])
    """
    predicted, y = _paired(predicted, y, "predicted")
    ax = style.prepared(ax)
    with np.errstate(all="ignore"):
        _draw_rows(ax, predicted, y - predicted)
    ax.axhline(0, color=style.colour(0), linewidth=1.4)
    ax.set(xlabel=f"predicted {style.plain(target)}", ylabel="observed − predicted")
    return ax


def confusion(y: Any, predicted: Any, ax: Axes | None = None, *, target: str = "class") -> Axes:
    """How often each observed class was predicted as each. Shades are shares of the row.

    >>> ax = tw.plot.confusion(["cat", "dog", "dog"], ["cat", "cat", "dog"])
    """
    predicted, y = _paired(predicted, y, "predicted", None)
    classes, codes = np.unique(np.concatenate([y, predicted]), return_inverse=True)
    if len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"A confusion matrix is limited to {_MOST_CLASSES:,} classes, and there are "
            f"{len(classes):,}. For numbers, draw the residuals."
        )
    return _draw_confusion(ax, codes[: len(y)], codes[len(y) :], classes.tolist(), target)


def _paired(values: Any, y: Any, name: str, dtype: Any = float) -> tuple[np.ndarray, np.ndarray]:
    values, y = (np.asarray(each, dtype).ravel() for each in (values, y))
    if len(values) != len(y) or not len(y):
        raise ValueError(
            f"{name} and y need one value for each row, but have {len(values):,} and {len(y):,}."
        )
    return values, y


def _draw_confusion(
    ax: Axes | None, y: np.ndarray, predicted: np.ndarray, classes: Sequence[Any], target: str
) -> Axes:
    size = len(classes)
    pairs = y.astype(np.intp) * size + predicted
    counts = np.bincount(pairs, minlength=size**2).reshape(size, size)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = style.prepared(ax)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    for (row, column), count in np.ndenumerate(counts) if size <= _MOST_COUNTS else ():
        ax.text(
            column,
            row,
            f"{count:,}",
            ha="center",
            va="center",
            fontsize=min(11, 300 / size / len(f"{counts.max():,}")),
            color="white" if shares[row, column] > 0.55 else style.INK if count else "#b5b5b5",
        )
    ticks = range(0, size, -(-size // _MOST_LABELS))
    labels = [style.plain(classes[at]) for at in ticks]
    slanted = len(ticks) * max(map(len, labels)) > 36
    ax.set_xticks(ticks, labels, rotation=60 * slanted, ha="right" if slanted else "center")
    ax.set_yticks(ticks, labels)
    ax.tick_params(length=0, labelsize=min(9, 220 / len(ticks)))
    ax.spines[:].set_visible(False)
    name = style.plain(target)
    ax.set(xlabel=f"predicted {name}", ylabel=f"observed {name}")
    style.headline(ax, f"{np.trace(counts):,} of {len(y):,} correct")
    return ax


def _curve_over_data(
    ax: Axes | None,
    x: np.ndarray,
    y: np.ndarray,
    predict: Callable[[np.ndarray], Any],
    column: Column,
    target: object,
) -> Axes:
    ax = style.prepared(ax)
    _draw_rows(ax, x, y)
    low, high = ax.get_ylim()
    grid = np.linspace(np.nanmin(x), np.nanmax(x), 2000)
    with np.errstate(all="ignore"):
        line = style.bounded(np.asarray(predict(grid), float).ravel())
    ax.plot(grid, line, color=style.colour(0), linewidth=2)
    # A curve with a pole, or one that misses by far, must not squeeze the data.
    ax.set_ylim(*np.clip(ax.get_ylim(), low - (high - low) / 2, high + (high - low) / 2))
    column.label(ax.xaxis)
    ax.set_ylabel(style.plain(target))
    return ax


def _draw_band(
    ax: Axes,
    result: Result,
    predict: Callable[[Any, np.ndarray], Any],
    kind: str,
    level: float | None,
    clusters: Any,
) -> None:
    """Around the curve that was drawn last."""
    if level is None:
        return
    require_fraction("level", level)
    if result._problem is None:
        style.remark(ax, ["no confidence band: a pickled or copied fit has lost its data"])
        return
    ends = np.asarray(ax.lines[-1].get_xdata())[[0, -1]]
    grid, covariance = np.linspace(ends[0], ends[1], 400), result._covariance(kind, clusters)
    with np.errstate(all="ignore"):
        line, error = derived(
            lambda w: np.ravel(predict(w, grid)), result._parameters, result._point.x, covariance
        )
        reach = covariance.reach(level) * error
        low, high = style.bounded(line - reach), style.bounded(line + reach)
    if np.isfinite(low).any():
        label = f"{100 * level:g}% confidence band"
        ax.fill_between(grid, low, high, color=style.colour(0), alpha=0.22, lw=0, label=label)
        style.legend(ax)


def _draw_rows(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    rows = len(x)
    title = f"{rows:,} row{'s' * (rows != 1)}"
    if rows > _MOST_ROWS:
        chosen = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
        x, y, title = x[chosen], y[chosen], f"{_MOST_ROWS:,} of {title}"
    drawable = (np.abs(x) < style.LARGEST) & (np.abs(y) < style.LARGEST)
    if not drawable.all():
        x, y, title = x[drawable], y[drawable], f"{title}, {(~drawable).sum():,} not finite"
    style.headline(ax, title)
    if len(x) <= _MOST_DOTS:
        size, alpha = (14, 0.6) if len(x) <= 500 else (6, 0.35)
        ax.scatter(x, y, s=size, color=style.SLATE, alpha=alpha, lw=0, rasterized=len(x) > 500)
        return
    cells = ax.hexbin(
        x, y, gridsize=80, mincnt=1, cmap=_DENSITY, norm=LogNorm(1), lw=0.2, rasterized=True
    )
    bar = ax.figure.colorbar(cells, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label="rows in a cell")
    bar.ax.tick_params(labelsize="small")
