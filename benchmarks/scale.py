"""Runs on large data and long lives: python -m benchmarks.scale [RUN ...]

Each prints its figures, and the exit status tells whether every answer was right.
"""

import argparse
import gc
import logging
import multiprocessing
import os
import pickle
import statistics
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import talweg as tw
from benchmarks.harness import duration, warm
from benchmarks.passes import curve, logistic

MEGABYTE = 1 << 20
COLUMNS = 32
TRUTH = np.cos(np.arange(COLUMNS)) / 4


def block(seed, rows):
    """Rows of a logistic model, with the label in the last column."""
    random = np.random.default_rng(seed)
    table = random.standard_normal((rows, COLUMNS + 1))
    table[:, -1] = random.logistic(size=rows) < table[:, :-1] @ TRUTH
    return table


def newton_step(table, w):
    """The distance to the minimum of the logistic loss, by NumPy alone."""
    gradient, hessian = 0, 0
    for part in np.array_split(table, len(table) // 50_000 + 1):
        X, y = part[:, :-1], part[:, -1]
        chance = 1 / (1 + np.exp(-X @ w))
        gradient, hessian = gradient + (chance - y) @ X, hessian + X.T * (chance - chance**2) @ X
    return np.abs(np.linalg.solve(hessian, gradient)).max()


def _fit_under_cap(path, cap, options):
    import resource  # Unix only

    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    table, start = np.load(path, mmap_mode="r"), time.perf_counter()
    try:
        np.empty(cap, np.uint8)
    except MemoryError:
        result = tw.minimize(logistic, np.zeros(COLUMNS), (table[:, :-1], table[:, -1]), **options)
        return result, time.perf_counter() - start
    raise OSError("This system does not enforce RLIMIT_DATA.")


def capped(cap=400 * MEGABYTE, times=4):
    """A memory-mapped file, fitted by a process whose private memory the kernel caps."""
    length = 100_000
    rows = -(-times * cap // (8 * (COLUMNS + 1) * length)) * length
    right = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        table = np.lib.format.open_memmap(path, "w+", float, (rows, COLUMNS + 1))
        for start in range(0, rows, length):
            table[start : start + length] = block(start, length)
        table.flush()
        for options, tolerance in (({}, 1e-8), ({"method": "sgd"}, 0.05)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                result, seconds = child.submit(_fit_under_cap, path, cap, options).result()
            error = newton_step(table, result.params)
            right &= result.converged and error < tolerance
            print(
                f"{options.get('method', 'auto')}: {table.nbytes / MEGABYTE:.0f} MB under a cap of "
                f"{cap / MEGABYTE:.0f} MB, {result.status} in {duration(seconds)}, "
                f"{error:.1e} from the minimum"
            )
    return right


class Traffic:
    """Counts the rounds of fits on a cluster, and the bytes of their arguments and results."""

    def __enter__(self):
        from talweg.data.dask.workers import Cluster

        self.rounds, self.bytes, self._run = 0, 0, Cluster.run

        def counted(place, function, handles, calls, threads):
            results = self._run(place, function, handles, calls, threads)
            self.rounds += 1
            self.bytes += sum(len(pickle.dumps(each)) for each in (*calls.values(), *results))
            return results

        Cluster.run = counted
        return self

    def __exit__(self, *_):
        from talweg.data.dask.workers import Cluster

        Cluster.run = self._run


def _passes(name, cost, w, local, remote):
    here, there = (tw.compile(cost, w, data, threads=2) for data in (local, remote))
    expected = np.hstack(here.value_and_gradient(w))
    race = warm(
        {
            "threads": lambda: here.value_and_gradient(w),
            "cluster": lambda: there.value_and_gradient(w),
        },
        lambda answer: np.allclose(np.hstack(answer), expected, rtol=1e-9, atol=1e-13),
        repeats=3,
    )
    threads, workers = race.seconds.values()
    print(
        f"a {name} pass over {here.cost.rows:,} rows: {duration(workers)} on the cluster, "
        f"{duration(threads)} on threads, {workers / threads:.2f}x (target: at most 1.3x)"
    )
    return not race.wrong


def cluster(rows=10_000_000, partitions=8):
    """Two worker processes on loopback, beside two threads of one process."""
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    length, start = rows // partitions, np.zeros(COLUMNS)
    blocks = [dask.delayed(block)(seed, length) for seed in range(partitions)]
    table = np.concatenate(dask.compute(*blocks))
    lazy = da.concatenate([da.from_delayed(b, (length, COLUMNS + 1), float) for b in blocks])

    def cost(w, row):
        return logistic(w, row[:-1], row[-1])

    alone = tw.minimize(cost, start, table, threads=2)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as workers,
        Client(workers) as client,
    ):
        lazy = lazy.persist()
        narrow = np.abs(table[:, 0]), table[:, 1].copy()
        spread = tuple(each.persist() for each in (abs(lazy[:, 0]), lazy[:, 1] + 0))
        right = _passes("logistic", cost, TRUTH, table, lazy)
        right &= _passes("curve", curve, np.ones(8), narrow, spread)
        with Traffic() as traffic:
            whole = tw.minimize(cost, start, lazy)
        print(
            f"a fit: {traffic.rounds} rounds and {traffic.bytes / MEGABYTE:.1f} MB, "
            f"for {table.nbytes / MEGABYTE:.0f} MB of data in {partitions} partitions"
        )
        victims = [psutil.Process(min(client.run(os.getpid).values()))]

        def kill(state):
            if victims:
                victims.pop().kill()

        broken = tw.minimize(cost, start, lazy, callback=kill)
    errors = [np.abs(result.params - alone.params).max() for result in (whole, broken)]
    print(f"from the one-machine fit: {errors[0]:.1e}; with a killed worker: {errors[1]:.1e}")
    return broken.converged and not victims and right and max(errors) < 1e-9


def different_cost(number):
    """A cost whose graph spells out `number`, with its minimum at 1."""
    functions = [(np.sin, np.tanh, np.arctan)[int(digit)] for digit in np.base_repr(number, 3)]

    def cost(w, x):
        term = (w - 1) * x
        for function in functions:
            term = function(term)
        return term**2

    return cost


def lifetime(fits=10_000, compiled_every=20):
    """Memory over many fits of different costs, of which some are large enough to compile."""
    small, large = (np.linspace(0.1, 0.5, rows) for rows in (20, 400_000))
    sizes, right = [], True
    for number in range(fits):
        rows = small if number % compiled_every else large
        result = tw.minimize(different_cost(number + 3**9), 0.5, rows)
        right &= result.converged and abs(result.params - 1) < 1e-6
        if not (number + 1) % (fits // 10):
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss / MEGABYTE)
    print(f"resident MB after each tenth of {fits:,} fits:", *[f"{size:.0f}" for size in sizes])
    return right and sizes[-1] < 1.05 * sizes[4]


def waves(terms):
    return lambda w, x, y: (sum(np.sin(w[k % 4] * x[0] + (k + 2)) for k in range(terms)) - y) ** 2


def _pass_and_memory(cost, rows, columns, parameters):
    random = np.random.default_rng(0)
    data = random.standard_normal((rows, columns)), random.integers(0, 2, rows).astype(float)
    w, times = np.full(parameters, 0.01), []
    objective = tw.compile(cost, w, data)
    for _ in range(8):
        start = time.perf_counter()
        objective.value_and_gradient(w)
        times.append(time.perf_counter() - start)
    tracemalloc.start()
    tw.minimize(cost, w, data, max_iter=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return statistics.median(times[1:]), peak / MEGABYTE, data[0].nbytes / MEGABYTE


def growth():
    """Ten times the rows, the parameters and the operations."""
    pairs = {
        "rows": [(logistic, rows, 20, 20) for rows in (1_000_000, 10_000_000)],
        "parameters": [(logistic, 200_000, width, width) for width in (100, 1000)],
        "operations": [(waves(terms), 500_000, 1, 4) for terms in (4, 40)],
    }
    for name, cases in pairs.items():
        (short, *small), (long, *large) = (_pass_and_memory(*case) for case in cases)
        memory = ", then ".join(f"{peak:.0f} MB beside {size:.0f}" for peak, size in (small, large))
        print(
            f"{name}: a pass takes {duration(short)}, then {duration(long)} "
            f"({long / short:.1f}x); a fit allocates {memory} of data"
        )
    return True


if __name__ == "__main__":
    runs = {run.__name__: run for run in (capped, cluster, lifetime, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help=f"all by default: {', '.join(runs)}")
    names = parser.parse_args().runs or list(runs)
    if unknown := set(names) - set(runs):
        parser.error(f"no such run: {', '.join(unknown)}")
    failed = [name for name in names if not runs[name]()]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
