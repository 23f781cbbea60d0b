"""Times contenders side by side, and checks that their answers agree."""

import compileall
import math
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROWS = {}  # name: (function, target)


def row(name, target):
    """Register a function that returns a Race."""

    def register(function):
        ROWS[name] = function, target
        return function

    return register


@dataclass
class Race:
    seconds: dict  # by contender
    wrong: set = field(default_factory=set)  # the contenders whose answers are not right
    note: str = ""

    @property
    def best_peer(self):
        """The fastest with a right answer, or None."""
        right = [name for name in self.seconds if name != "talweg" and name not in self.wrong]
        return min(right, key=self.seconds.get, default=None)

    @property
    def ratio(self):
        return self.seconds.get(self.best_peer, math.nan) / self.seconds["talweg"]

    @property
    def outcome(self):
        return (
            f"{float(format(self.ratio, '.2g')):g}x {self.best_peer}"
            if self.best_peer
            else "no peer is right"
        )


def geometric_mean(races):
    """Several named races as one, against the best peer of each. Those without one are left out."""
    held = [race for race in races.values() if race.best_peer]
    seconds = {"talweg": statistics.geometric_mean(x.seconds["talweg"] for x in races.values())}
    if held:
        seconds = {
            "talweg": statistics.geometric_mean(x.seconds["talweg"] for x in held),
            "the best for each": statistics.geometric_mean(x.seconds[x.best_peer] for x in held),
        }
    notes = [f"{name} {duration(x.seconds['talweg'])}, {x.outcome}" for name, x in races.items()]
    wrong = {"talweg"} & set().union(*[race.wrong for race in races.values()])
    return Race(seconds, wrong, "; ".join(notes))


def judged(times, answers, is_right, per=1):
    seconds = {name: statistics.median(each) / per for name, each in times.items()}
    return Race(seconds, {name for name, answer in answers.items() if not is_right(answer)})


def warm(contenders, is_right, rounds=5, repeats=1, per=1):
    """The median of calls after a first. Contenders take turns, so that noise falls on all."""
    answers = {name: run() for name, run in contenders.items()}
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.15)  # until the last contender's threads have stopped spinning
            for _ in range(repeats):
                start = time.perf_counter()
                run()
                times[name].append(time.perf_counter() - start)
    return judged(times, answers, is_right, per)


def cold(contenders, is_right, *arguments, rounds=3):
    """The median of first calls, each in a new process, with an empty cache on disk.

    A contender is a module-level function that imports, loads its data, and returns what to time.
    That gives a number, or comes with a second function that makes one of its answer, untimed.
    """
    return _first_calls(contenders, is_right, arguments, rounds, empty_cache)


def cached(contenders, is_right, *arguments, rounds=3):
    """The same, with talweg's cache filled by an earlier process."""
    with empty_cache() as environment:
        _first_call(contenders["talweg"], arguments, environment)
        filled = partial(nullcontext, environment)
        return _first_calls(contenders, is_right, arguments, rounds, filled)


@contextmanager
def empty_cache():
    """The environment for processes that share a new folder for talweg's machine code."""
    with tempfile.TemporaryDirectory() as folder:
        yield os.environ | {"TALWEG_CACHE_DIR": folder}


def _first_calls(contenders, is_right, arguments, rounds, cache):
    times, answers = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, prepare in contenders.items():
            with cache() as environment:
                seconds, answers[name] = _first_call(prepare, arguments, environment)
            times[name].append(seconds)
    return judged(times, answers, is_right)


def _first_call(prepare, arguments, environment):
    output = subprocess.check_output(
        [sys.executable, "-c", "from benchmarks.harness import serve; serve()"],
        input=pickle.dumps((prepare, arguments)),
        cwd=ROOT,
        env=environment,
    )
    return [float(word) for word in output.split()[-2:]]


def serve():
    prepare, arguments = pickle.load(sys.stdin.buffer)
    prepared = prepare(*arguments)
    run, judge = prepared if isinstance(prepared, tuple) else (prepared, float)
    time.sleep(0.15)
    start = time.perf_counter()
    answer = run()
    print(time.perf_counter() - start, judge(answer))


def prepare_bytecode():
    """As pip does on installing, and as the peers have it."""
    compileall.compile_dir(ROOT / "src", quiet=1)


def jax_float64():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax, jax.numpy


def duration(seconds):
    unit, size = next(
        pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= pair[1]
    )
    return f"{seconds / (size or 1e-9):.3g} {unit}"
