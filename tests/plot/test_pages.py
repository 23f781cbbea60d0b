import base64
import io
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image, ImageSequence

import talweg as tw
from talweg import plot
from tests.plot.reading import bowl, square


@pytest.mark.parametrize(
    ("name", "signature"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")]
)
def test_the_suffix_picks_the_format(name, signature):
    plot.save(plot.residuals([1, 2], [2, 1]), name)
    assert Path(name).read_bytes().startswith(signature)
    assert not pyplot.get_fignums()


def test_a_failed_picture_leaves_the_old_file():
    Path("a.png").write_text("old")
    ax = plot.residuals([1, 2], [2, 1])
    with pytest.raises(ValueError, match="no picture format"):
        plot.save(ax, "a.csv")
    ax.set_title(r"$\no{$")
    with pytest.raises(ValueError):
        plot.save(ax, "a.png")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def test_a_report_is_self_contained_and_keeps_text_as_text():
    name = '"><script>价格</script>{0}'
    picture = plot.residuals([1, 2], [2, 1], target=name)
    plot.report("a.html", name, name, [name, [[name], [name]], picture], name)
    page = Page(Path("a.html").read_text(encoding="utf-8"))
    assert page.texts.count(name) == 6
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    (image,) = (attributes for tag, attributes in page.tags if tag == "img")
    kind, content = image["src"].split(",")
    assert kind == "data:image/svg+xml;base64" and name in image["alt"]
    assert f"predicted {name}" in ElementTree.fromstring(base64.b64decode(content)).itertext()


def orange(frame):
    red, _, blue = np.asarray(frame.convert("RGB"), int).T
    return (red - blue > 100).sum()


@pytest.mark.parametrize(("cost", "start"), [(square, 5.0), (bowl, [3.0, 2.0])])
def test_an_animation_adds_a_step_in_each_frame(cost, start):
    plot.animate(tw.minimize(cost, start, learning_rate=0.1, max_iter=3), "a.gif")
    with Image.open("a.gif") as image:
        ink = [orange(frame) for frame in ImageSequence.Iterator(image)]
    assert len(ink) == 4 and (np.diff(ink) > 0).all()


def test_a_run_without_steps_is_one_frame():
    result = tw.minimize(square, 0.0)
    plot.animate(result, "a.gif")
    with Image.open("a.gif") as image:
        assert image.n_frames == 1
    with pytest.raises(ValueError, match=r"must end in \.gif"):
        plot.animate(result, "a.mp4")


def test_without_matplotlib_the_message_says_what_to_install():
    code = "import sys; sys.modules['matplotlib'] = None; import talweg.plot"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install matplotlib" in run.stderr


def test_a_race_shows_inline_and_needs_no_file():
    runs = [tw.minimize(square, 5.0, learning_rate=rate, max_iter=3) for rate in (0.1, 0.8)]
    (text,) = re.findall('src="data:image/gif;base64,(.*?)"', plot.animate(runs)._repr_html_())
    with Image.open(io.BytesIO(base64.b64decode(text))) as gif:
        assert gif.n_frames == 4
    assert not os.listdir()
