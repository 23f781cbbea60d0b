"""A descent as a GIF."""

import base64
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from talweg.files import replacing
from talweg.plot import style
from talweg.plot.landscapes import Limits, draw_curve, draw_map
from talweg.plot.paths import draw_paths
from talweg.plot.section import Names, Path, Runs, Section, leader, moved_most
from talweg.results.result import Result

_MOST_FRAMES = 40
_SECONDS, _SLOWEST_FRAME, _LAST_FRAME = 6.0, 0.6, 2.0


@dataclass(frozen=True)
class Animation:
    """A GIF, which a notebook shows inline."""

    gif: bytes = field(repr=False)

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{base64.b64encode(self.gif).decode()}"
        return f'<img src="{source}" alt="The iterates of a descent, one after another">'


def animate(
    result: Result | Runs,
    path: str | os.PathLike[str] | None = None,
    *,
    parameters: Sequence[int | str] | None = None,
    xlim: Limits = None,
    ylim: Limits = None,
    names: Names = None,
) -> Animation:
    """A GIF in which the iterates appear on the curve or the map of one or two `parameters`.

    Of a long run it shows a selection of the iterates, evenly spread along the way. Several runs
    on one cost race each other. With a `path`, the GIF is also written there.

    >>> run = tw.minimize(lambda w: w**2, 5.0, learning_rate=0.4, max_iter=3)
    >>> tw.plot.animate(run).gif[:3]
    b'GIF'
    """
    if path is not None and not os.fspath(path).lower().endswith(".gif"):
        raise ValueError(f"An animation is a GIF, so {os.fspath(path)} must end in .gif.")
    parameters = moved_most(leader(result)) if parameters is None else parameters
    if isinstance(parameters, str) or len(parameters) not in (1, 2):
        raise ValueError(f"An animation needs a list of one or two parameters, not {parameters!r}.")
    section, hops = Section(result, parameters, names), len(parameters) == 1
    figure = Figure((6.4, 4.4), dpi=100, layout="compressed")
    canvas, ax = FigureCanvasAgg(figure), style.prepared(figure.add_subplot())
    paths = draw_curve(ax, section, xlim, ylim) if hops else draw_map(ax, section, xlim, ylim, True)
    last = max(each.iteration[-1] for each in paths)
    verdict = ax.get_title("left") or f"iteration {last:,}"
    title = ax.set_title(verdict, loc="left", fontsize="medium", animated=True)
    canvas.draw()
    background, scenery = canvas.copy_from_bbox(figure.bbox), set(ax.get_children())

    frames = []
    for moment in np.union1d(_moments(ax, paths), [last]):
        canvas.restore_region(background)
        draw_paths(ax, paths, hops, until=moment)
        title.set_text(verdict if moment == last else f"iteration {moment:,}")
        ax.draw_artist(title)
        added = [artist for artist in ax.get_children() if artist not in scenery]
        for artist in sorted(added, key=lambda artist: artist.get_zorder()):
            ax.draw_artist(artist)
            artist.remove()
        frames.append(np.array(canvas.buffer_rgba())[..., :3])
    animation = Animation(_encoded(frames))
    if path is not None:
        with replacing(path) as temporary:
            temporary.write_bytes(animation.gif)
    return animation


def _encoded(frames: list[np.ndarray]) -> bytes:
    # With one palette for all frames, only what changes between them is stored. Pillow matches
    # colours to a given palette only roughly, so the scenery keeps the first frame's exact match.
    ends = np.concatenate([frames[0], frames[-1]])
    palette = Image.fromarray(ends).quantize(255, Image.Quantize.MEDIANCUT)
    first = palette.crop((0, 0, palette.width, palette.height // 2))
    others = []
    for frame in frames[1:]:
        rough = Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
        others.append(first.copy())
        others[-1].paste(rough, mask=Image.fromarray((frame != frames[0]).any(axis=2)))
    seconds = [min(_SECONDS / len(frames), _SLOWEST_FRAME)] * len(others) + [_LAST_FRAME]
    durations = [1000 * each for each in seconds] if others else 1000 * _LAST_FRAME
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=others, duration=durations, loop=0)
    return file.getvalue()


def _moments(ax: Axes, paths: list[Path]) -> np.ndarray:
    """Iterations between which the paths together cover equal distances on the screen."""
    iteration = np.concatenate([each.iteration[1 : each.near] for each in paths])
    shares = [ax.transLimits.transform(each.points[: each.near]) for each in paths]
    steps = np.concatenate([np.hypot(*np.diff(each, axis=0).T) for each in shares])
    order = np.argsort(iteration, kind="stable")
    # A cap on each step keeps a few great leaps from using up the frames.
    covered = np.cumsum(np.minimum(steps[order], 0.03))
    marks = np.linspace(0, covered[-1:], _MOST_FRAMES, endpoint=False).ravel()
    return np.union1d([0], iteration[order][np.searchsorted(covered, marks)])
