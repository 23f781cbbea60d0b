import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import talweg
from talweg.backends import cache
from talweg.backends.native import linking

posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")


class Counted:
    def __init__(self):
        self.calls = 0

        @cache.on_disk
        def repeated(text, times=2):
            self.calls += 1
            return [text] * times

        self.repeated = repeated


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setenv("TALWEG_CACHE_DIR", str(tmp_path))
    return Counted()


def entries(folder):
    return sorted(path for path in folder.glob("code-*/*/*"))


def test_a_call_is_made_once(kept):
    assert [kept.repeated("a"), kept.repeated("a"), kept.calls] == [["a", "a"], ["a", "a"], 1]
    assert [kept.repeated("a", times=1), kept.repeated("b"), kept.calls] == [["a"], ["b", "b"], 3]


def test_what_cannot_be_serialised_is_not_kept(kept, tmp_path):
    assert kept.repeated(len) == [len, len]
    assert cache.on_disk(lambda: len)() is len
    assert not entries(tmp_path)


def test_every_damage_is_seen(kept, tmp_path):
    kept.repeated("a")
    (path,) = entries(tmp_path)
    whole = path.read_bytes()
    places = [*range(0, len(whole), 97), *range(len(whole) - 24, len(whole))]
    damaged = [whole[:k] + bytes([whole[k] ^ 2]) + whole[k + 1 :] for k in places]
    damaged += [b"", whole[:-1], whole[:4], whole + b" ", bytes(len(whole))]
    for calls, content in enumerate(damaged, 2):
        path.write_bytes(content)
        assert (kept.repeated("a"), kept.calls) == (["a", "a"], calls)
        assert path.read_bytes() == whole


def test_an_entry_under_another_name_is_ignored(kept, tmp_path):
    kept.repeated("a")
    (first,) = entries(tmp_path)
    kept.repeated("b")
    (second,) = set(entries(tmp_path)) - {first}
    second.write_bytes(first.read_bytes())
    assert kept.repeated("b") == ["b", "b"]


@posix
@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.chmod(0o666),
        lambda path: path.parents[1].chmod(0o777),
        lambda path: path.symlink_to(path.rename(path.with_name("elsewhere"))),
        lambda path: (path.unlink(), os.mkfifo(path, 0o600)),
        lambda path: (path.unlink(), path.mkdir()),
        lambda path: (shutil.rmtree(path.parent), path.parent.touch()),
    ],
)
def test_only_private_files_are_read(kept, tmp_path, spoil):
    kept.repeated("a")
    (path,) = entries(tmp_path)
    assert [each.stat().st_mode & 0o777 for each in (path, path.parents[1])] == [0o600, 0o700]
    spoil(path)
    assert (kept.repeated("a"), kept.calls) == (["a", "a"], 2)


@posix
def test_the_files_of_another_user_are_not_read(kept, tmp_path, monkeypatch):
    kept.repeated("a")
    (tmp_path / f"code-{os.geteuid()}").rename(tmp_path / f"code-{os.geteuid() + 1}")
    monkeypatch.setattr(cache, "_USER", os.geteuid() + 1)
    assert (kept.repeated("a"), kept.calls) == (["a", "a"], 2)


def test_a_folder_that_cannot_be_made_or_written_is_no_error(kept, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert kept.repeated("a") == ["a", "a"] and not entries(tmp_path)
    (tmp_path / "file").touch()
    monkeypatch.setenv("TALWEG_CACHE_DIR", str(tmp_path / "file" / "below"))
    assert kept.repeated("a") == ["a", "a"]


def test_the_default_folder_is_the_users_and_an_empty_name_is_none(kept, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("TALWEG_CACHE_DIR", "")
    kept.repeated("a")
    assert not list(tmp_path.iterdir())
    monkeypatch.delenv("TALWEG_CACHE_DIR")
    kept.repeated("a")
    assert len(entries(tmp_path / "talweg")) == 1


@pytest.mark.parametrize("length", [1, 3000])
def test_the_folder_is_bounded_and_keeps_what_is_used(kept, tmp_path, monkeypatch, length):
    for name, value in {"_SHARDS": 1, "_SHARD_ENTRIES": 8, "_SHARD_BYTES": 50_000}.items():
        monkeypatch.setattr(cache, name, value)
    (tmp_path / "thesis.tex").touch()
    for k in range(20):
        for path in entries(tmp_path):  # as if time passed
            os.utime(path, (0, path.stat().st_mtime - 1))
        kept.repeated("used")
        kept.repeated(f"{k:2}" + "x" * length)
    assert kept.calls == 21
    kept.repeated("x" * 50_000)
    sizes = [path.stat().st_size for path in entries(tmp_path)]
    assert 1 < len(sizes) <= 8 and sum(sizes) <= 50_000 and (tmp_path / "thesis.tex").exists()


def test_writers_and_readers_share_a_folder(kept, monkeypatch):
    monkeypatch.setattr(cache, "_SHARDS", 1)
    monkeypatch.setattr(cache, "_SHARD_ENTRIES", 3)
    texts = [str(k % 5) * 20_000 for k in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(kept.repeated, texts)) == [[text, text] for text in texts]


SCRIPT = """
import json, sys, numpy as np, talweg as tw
from talweg import graph

derivatives, pull_back = [], graph.pull_back
graph.pull_back = graph.transforms.pull_back = lambda *x: derivatives.append(1) or pull_back(*x)
x = np.linspace(0, 1, 200_000)
cost = lambda w, x: np.logaddexp(0, w[0] * x) + np.cosh(w[1] - x) - np.arctan(w[0]) / 2
fit = tw.compile(cost, [0.5, 0.5], x)
numbers = [*np.append(*fit.value_and_gradient([0.3, 0.1])), *fit.hessian([0.3, 0.1]).ravel()]
options = {"method": "adam", "learning_rate": 0.01, "batch_size": 8, "max_iter": 1}
numbers += list(tw.minimize(cost, [0.5, 0.5], x, **options).params)
print(json.dumps({
    "bits": [float(number).hex() for number in numbers],
    "derivatives": len(derivatives),
    "compiled": "talweg.backends.native.kernel" in sys.modules,
}))
"""


def run(script, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))


def test_a_second_process_builds_nothing_and_gets_the_same_bits(tmp_path):
    first, second = (run(SCRIPT, TALWEG_CACHE_DIR=tmp_path) for _ in range(2))
    assert first["compiled"] and first["derivatives"]
    assert second["bits"] == first["bits"] == run(SCRIPT)["bits"]
    assert not second["derivatives"]
    assert not (second["compiled"] and linking.SUITS_HOST)


def test_an_edit_of_the_source_changes_every_key(tmp_path, monkeypatch):
    def environment(imported):
        monkeypatch.setattr(cache, "_IMPORTED", imported)
        return cache._environment.__wrapped__()

    package = shutil.copytree(Path(talweg.__file__).parent / "backends", tmp_path / "talweg")
    monkeypatch.setattr(cache, "_PACKAGE", str(package))
    edited, later = package / "native" / "ir.py", 1 << 62
    before = environment(later)
    assert before and before == environment(later)
    edited.write_text(edited.read_text("utf-8").replace("fadd", "fsub"), "utf-8")
    os.utime(edited, ns=(later - 10**9,) * 2)
    assert environment(later) not in (before, None)
    assert environment(later - 2 * 10**9) is None  # this process runs the source as it was
