"""Pictures in files: one image, or a self-contained HTML page."""

import base64
import io
import os
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from matplotlib import pyplot, rc_context

from talweg.files import replacing
from talweg.plot.style import figure_of

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp", ".eps", ".tif", ".tiff", ".gif")
_DPI = 150

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: white;
       max-width: 58rem; margin: 2.5rem auto; padding: 0 1.25rem; overflow-wrap: break-word }}
h1 {{ font-size: 1.5rem; font-weight: 600 }}
p {{ margin: .5rem 0 }}
.verdict {{ margin: 1.25rem 0; padding: .75rem 1rem; border-left: 4px solid #d55e00;
           background: #fcf1e8 }}
.converged {{ border-color: #009e73; background: #e9f6f2 }}
.table {{ overflow-x: auto; margin: 1.5rem 0 }}
table {{ border-collapse: collapse; border-block: 1.5px solid #222;
        font-variant-numeric: tabular-nums }}
th {{ border-bottom: 1px solid #222; font-weight: 600 }}
th, td {{ padding: .2rem .9rem; text-align: right }}
th:first-child, td:first-child {{ text-align: left }}
tbody tr:nth-child(even) {{ background: #f5f7f9 }}
img {{ display: block; max-width: 100%; margin: 2rem 0 }}
</style>
<h1>{title}</h1>
<p class="verdict{mood}">{message}</p>
{blocks}
</html>
"""


def check(path: str | os.PathLike[str]) -> None:
    """Refuse a file name whose suffix is no picture format.

    >>> tw.plot.check("fit.doc")
    Traceback (most recent call last):
    ValueError: ...
    """
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ValueError(
            f"{os.fspath(path)} names no picture format. End it in one of {', '.join(_SUFFIXES)}."
        )


def save(picture: Any, path: str | os.PathLike[str]) -> None:
    """Write what a drawing function returned, in the format of the suffix, and close it.

    >>> tw.plot.save(tw.plot.residuals([1, 3], [2, 2]), "residuals.svg")
    """
    check(path)
    with replacing(path) as temporary:
        _write(picture, temporary, Path(path).suffix[1:].lower())


def report(
    path: str | os.PathLike[str], title: str, message: str, blocks: Iterable[Any], status: str = ""
) -> None:
    """Write one HTML page that needs no other file. All text is escaped.

    Under the verdict's `message` come the `blocks`: a string is a paragraph, a list of rows is a
    table whose first row is the header, and anything else is a picture, which is closed.

    >>> run = tw.minimize(lambda w: w**2, 5.0, learning_rate=0.4, max_iter=3)
    >>> tw.plot.report("run.html", "A parabola", run.message, ["Three steps.", run.plot()])
    """
    page = _PAGE.format(
        title=escape(title),
        mood=" converged" * (status == "converged"),
        message=escape(message),
        blocks="\n".join(map(_block, blocks)),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _write(picture: Any, file: Any, format: str) -> None:
    figure = figure_of(picture)
    figure.savefig(file, format=format, dpi=_DPI, bbox_inches="tight")
    pyplot.close(figure)


def _block(block: Any) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    if isinstance(block, Sequence):
        body = "".join(_row("td", row) for row in block[1:])
        head = _row("th", block[0])
        return f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
    labels = (f"{ax.get_ylabel()} against {ax.get_xlabel()}" for ax in figure_of(block).axes)
    description = escape("; ".join(dict.fromkeys(labels)))
    image = io.BytesIO()
    # Text stays text, so the browser's fonts supply the scripts that Matplotlib's lack.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        _write(block, image, "svg")
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<img src="{source}" alt="{description}">'


def _row(tag: str, cells: Sequence[Any]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"
