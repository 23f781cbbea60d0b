"""Where the partitions of Dask data live: in this process, or on the active client's workers.

A partition is a tuple of arrays. Both places run `function(partition, *arguments)` beside it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import dask

from talweg.backends.loop import Loop
from talweg.backends.threads import each
from talweg.graph.serialisation import dumps, loads

Calls = Mapping[int, tuple[Any, ...]]  # the further arguments, by the partition's position


class Here:
    """The local scheduler loads the partitions, and our threads work on them."""

    def keep(self, tasks: Sequence[Any]) -> list[Any]:
        """Compute Dask's delayed `tasks`, and return handles that stand for their results."""
        return list(dask.compute(*tasks))

    def run(
        self, function: Callable[..., Any], handles: Sequence[Any], calls: Calls, threads: int
    ) -> list[Any]:
        """One round: the results of `calls`, in their order."""
        return each(lambda k: function(handles[k], *calls[k]), list(calls), threads)


class Cluster:
    """A round is one task for each thread of each worker, since a task costs a millisecond.

    The scheduler keeps the recipe of every partition, and makes it again if its worker dies.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._homes: dict[Any, tuple[str, int]] = {}  # by key: a worker, and one of its threads

    def keep(self, tasks: Sequence[Any]) -> list[Any]:
        # Targets and weights are sent inside the tasks, so that a dead worker's can be sent again.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
            return self._client.compute(list(tasks), optimize_graph=False)

    def run(
        self, function: Callable[..., Any], handles: Sequence[Any], calls: Calls, threads: int
    ) -> list[Any]:
        homes = self._homes
        if any(handles[k].key not in homes for k in calls):
            homes = self._homes = self._locate(handles)
        groups: dict[tuple[str, int], list[int]] = {}
        for k in calls:
            groups.setdefault(homes[handles[k].key], []).append(k)
        futures = [
            self._client.submit(
                _serve,
                _Sealed(function, [calls[k] for k in group]),
                *[handles[k] for k in group],
                pure=False,
                workers=[worker],
                allow_other_workers=True,
            )
            for (worker, _), group in groups.items()
        ]
        results: dict[int, Any] = {}
        replies = self._client.gather(futures)
        for ((worker, _), group), (found, values) in zip(groups.items(), replies, strict=True):
            results.update(zip(group, values, strict=True))
            if found != worker:
                self._homes = {}
        return [results[k] for k in calls]

    def _locate(self, handles: Sequence[Any]) -> dict[Any, tuple[str, int]]:
        from distributed import wait

        with self._client.as_current():
            wait(handles)
        holders, threads = self._client.who_has(handles), self._client.nthreads()
        load = dict.fromkeys(threads, 0)
        homes = {}
        for handle in handles:
            # A partition that failed, or is being made again, has no holder: any worker will do.
            known = [worker for worker in holders.get(handle.key, ()) if worker in load]
            worker = min(known or load, key=load.__getitem__, default="")
            homes[handle.key] = worker, load.get(worker, 0) % threads.get(worker, 1)
            if worker:
                load[worker] += 1
        return homes


Place = Here | Cluster


def active_place() -> Place:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return Cluster(client) if hasattr(client, "who_has") else Here()


class _Sealed:
    """Keeps Dask from searching the arguments for keys and collections."""

    def __init__(self, function: Callable[..., Any], arguments: list[tuple[Any, ...]]) -> None:
        self.function, self.arguments = function, arguments


def _serve(work: _Sealed, *partitions: Any) -> tuple[str, list[Any]]:
    from distributed import get_worker

    pairs = zip(partitions, work.arguments, strict=True)
    return get_worker().address, [work.function(part, *rest) for part, rest in pairs]


@lru_cache(maxsize=64)
def packed(loop: Loop) -> bytes:
    return dumps(loop)


@lru_cache(maxsize=64)
def unpacked(message: bytes) -> Loop:
    """A worker builds each loop once, and so compiles it once, for its own processor."""
    return loads(message)
