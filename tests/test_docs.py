"""The manual's code, the examples, the picture script and the docstrings' examples all run."""

import contextlib
import doctest
import importlib
import inspect
import io
import itertools
import linecache
import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import talweg as tw
from talweg.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOCUMENTED = [path for path in sorted(ROOT.glob("src/**/*.py")) if b">>> " in path.read_bytes()]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
ASSUMED = {"np": np, "tw": tw}  # by the examples of public names

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")


def name(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Work in an empty folder with a copy of the examples, and open no window."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    monkeypatch.setattr(pyplot, "show", lambda: None)
    yield
    pyplot.close("all")


def run_page(page):
    """Run a page's blocks in order. A `text` block right after one is what that must print."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for match in FENCE.finditer(text):
        language, code = match.groups()
        line = text.count("\n", 0, match.start(2))
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if language == "sh":
                run_commands(code)
            elif language == "python" and ">>> " in code:
                run_session(code, namespace, str(page), line)
            elif language == "python":
                run_cell("\n" * line + code, namespace, f"<{page.name} at line {line}>")
            else:
                assert language in ("console", "math", "text"), f"Line {line} is never run."
        shown = FENCE.match(text, match.end() + 2)
        if shown and shown[1] == "text":
            same = doctest.OutputChecker().check_output(shown[2], printed.getvalue(), FLAGS)
            assert same, f"Line {line} prints:\n{printed.getvalue()}"


def run_cell(source, namespace, cell):
    """As a notebook does, so that the source of loops can be found."""
    linecache.cache[cell] = len(source), None, source.splitlines(True), cell
    exec(compile(source, cell, "exec"), namespace)


def run_session(text, namespace, place, line=0):
    test = doctest.DocTestParser().get_doctest(text, {}, place, place, line)
    test.globs, complaints = namespace, []
    doctest.DocTestRunner(optionflags=FLAGS).run(test, None, complaints.append, False)
    assert not complaints, "".join(complaints)


def run_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith("talweg "):
            words = shlex.split(line, comments=True)[1:]
            with pytest.raises(SystemExit) as exit:
                main(list(itertools.takewhile(lambda word: word not in ("|", ">"), words)))
            assert exit.value.code in (0, 1), line  # 1 is a verdict other than "converged".


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_a_page_runs(page):
    run_page(page)


@pytest.mark.parametrize(
    "block",
    [
        "python\n>>> 1 + 1\n3",
        "python\nassert 1 == 2",
        "python\nprint(1)\n```\n\n```text\n2",
        "py\nprint(1)",
        "sh\ntalweg minimize 'w +'",
        "sh\ntalweg minimize 'w^2'\n```\n\n```text\n...diverged...",
    ],
)
def test_a_wrong_page_fails(block):
    page = Path("page.md")
    page.write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(page)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def public_names():
    found = {}
    for module in (tw, tw.methods, tw.rates, tw.plot, tw.estimators):
        found |= {f"{module.__name__}.{key}": getattr(module, key) for key in module.__all__}
    for kind in (tw.Result, tw.Results, tw.Objective):
        members = [key for key in vars(kind) if not key.startswith("_")]
        found |= {f"talweg.{kind.__name__}.{key}": getattr(kind, key) for key in members}
    del found["talweg.Result.unstarted"], found["talweg.plot.model"]  # which only talweg calls
    return {key: value for key, value in found.items() if not inspect.ismodule(value)}


PUBLIC = public_names()


@pytest.mark.parametrize("public", PUBLIC)
def test_a_public_name_has_an_example_that_a_reader_can_run(public):
    text = PUBLIC[public].__doc__ or ""
    assert doctest.DocTestParser().get_examples(text)
    run_session(text, dict(ASSUMED), public)


def test_the_api_reference_shows_every_public_name():
    shown = re.findall(r"^::: (\S+)", prose(ROOT / "docs/api.md"), re.MULTILINE)
    assert not [key for key in PUBLIC if not {key, key.rpartition(".")[0]} & set(shown)]


@pytest.mark.parametrize("source", DOCUMENTED, ids=name)
def test_the_other_docstrings(source):
    parts = source.relative_to(ROOT / "src").with_suffix("").parts
    module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
    tests = [test for test in doctest.DocTestFinder().find(module) if test.examples]
    assert tests
    for test in tests:
        if test.docstring not in [each.__doc__ for each in PUBLIC.values()]:
            run_session(test.docstring, test.globs, test.name)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=name)
def test_an_example_finds_its_answer(example):
    found = runpy.run_path(f"examples/{example.name}", run_name="__main__")
    assert found["result"].converged if "result" in found else found["accuracy"] > 0.95


def test_the_script_makes_every_picture():
    made = Path("made")
    made.mkdir()
    runpy.run_path(str(ROOT / "docs/pictures/make.py"))["main"](made)
    kept = {path.name for path in ROOT.glob("docs/pictures/*.*")} - {"make.py"}
    assert {path.name for path in made.iterdir()} == kept
