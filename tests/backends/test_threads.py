"""talweg as a guest in the user's process."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl

import talweg as tw
from talweg.backends import deadline, threads


def fit(seed, **options):
    """Large enough to be compiled and to use threads. The minimum is the log of the mean."""
    y = np.random.default_rng(seed).exponential(size=1_000_000)
    options = {"threads": 2} | options
    result = tw.minimize(lambda w, y: np.exp(w) - w * y + np.sin(y), 1.0, y, **options)
    assert result.params == pytest.approx(np.log(y.mean()), abs=1e-9)
    return result.params


def test_fits_in_threads_give_the_same_bits_and_restore_blas():
    fit(0)
    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = threadpoolctl.threadpool_info()
        assert list(pool.map(fit, range(8))) == [fit(seed, threads=1) for seed in range(8)]
        assert threadpoolctl.threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forking_while_another_thread_fits():
    expected = fit(0)
    with ThreadPoolExecutor(1) as pool:
        busy = [pool.submit(fit, seed, dtype=float, l2=1e-300) for seed in range(5)]
        child = multiprocessing.get_context("fork").Process(
            target=lambda: os._exit(int(fit(0) != expected))
        )
        child.start()
        child.join(60)
        child.kill()
    assert child.exitcode == 0
    assert all(each.exception() is None for each in busy)


def test_joblibs_processes_share_the_cores():
    def work(seed):
        y = np.random.default_rng(seed).normal(size=100)
        result = tw.minimize(lambda w, y: (w - y) ** 2, 0.0, y)
        return result.params - y.mean(), threads.usable_cores()

    with joblib.parallel_config("loky", inner_max_num_threads=1):
        outcomes = joblib.Parallel(2)(joblib.delayed(work)(seed) for seed in range(2))
    assert np.array(outcomes) == pytest.approx(np.array([[0, 1], [0, 1]]))


def test_threads_are_done_without_while_python_exits():
    code = (
        "import atexit; from talweg.backends.threads import each; each(abs, [1, 2], 2);"
        "atexit.register(lambda: print(each(abs, [-1, -2], 2)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[1, 2]\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_helpers_follow_a_change_of_affinity():
    def where(_):
        both.wait(30)
        return os.sched_getaffinity(0)

    both, allowed = threading.Barrier(2), os.sched_getaffinity(0)
    threads.each(where, [0, 1], 2)
    os.sched_setaffinity(0, one := {min(allowed)})
    try:
        assert threads.usable_cores() == 1
        assert threads.each(where, [0, 1], 2) == [one, one]
    finally:
        os.sched_setaffinity(0, allowed)


V1 = {"cpu/cpu.cfs_quota_us": "250000", "cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, sys.maxsize),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/", V1, 3),
        ("2:cpu:/", V1 | {"cpu/cpu.cfs_quota_us": "-1"}, sys.maxsize),
        ("2:cpu:/a", V1 | {"cpu/a/cpu.cfs_quota_us": "5", "cpu/a/cpu.cfs_period_us": "10"}, 1),
        (None, {}, sys.maxsize),
    ],
)
def test_the_tightest_quota_is_rounded_up(tmp_path, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads._quota(tmp_path) == cores


def test_a_pass_is_given_up_at_the_deadline():
    with deadline.until(time.monotonic() - 1), pytest.raises(deadline.OutOfTime):
        threads.each(abs, [1, 2], 1)
    assert threads.each(abs, [-1], 1) == [1]


def test_a_rehearsal_stops_at_the_first_pass():
    done, begun = [], threading.Event()
    with threads.rehearsing(lambda: (begun.set(), threads.each(done.append, [1], 1)), True):
        assert begun.wait(30)
    assert not done


def test_max_time_cuts_a_long_step_short(monkeypatch):
    calls = []

    def cost(w):
        calls.append(None)
        return np.sum(w**4)

    monkeypatch.setattr(time, "monotonic", lambda: len(calls) / 100)
    result = tw.minimize(cost, np.ones(30), gradient="finite differences", max_time=3)
    assert result.status == "budget"
    assert time.monotonic() < 4.1


def test_a_helper_without_a_core_rests(monkeypatch):
    monkeypatch.setattr(threads, "_resting_until", 0.0)
    stints, second = [], threading.Event()

    def kept_waiting():
        stints.append(second.set() if stints else second.wait(0.04))

    with threads.helped(kept_waiting, 1):
        assert not second.wait(0.2)
    assert len(stints) <= 1
