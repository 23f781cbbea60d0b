"""The checkpoint file: a NumPy archive of the runs so far, described by a JSON header."""

from __future__ import annotations

import json
import math
import os
import time
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from talweg.driver import version_1
from talweg.driver.archive import pack, unpack
from talweg.driver.loop import Run
from talweg.driver.version_1 import Resume, Table
from talweg.files import replacing
from talweg.methods.history import History
from talweg.numerics.problem import Point, Problem, Tally
from talweg.objective.identity import Part, difference

FORMAT = "talweg checkpoint"
VERSION = 2
SHARE = 0.02  # of the run's time that saving may take
INTERVAL = 0.1  # seconds between saves, at the least

# A run is saved whole, but for its problem, and with the history in place of its recorder.
_FIELDS = get_type_hints(Run)
del _FIELDS["problem"], _FIELDS["recorder"]


class Checkpoint:
    """Saves and restores runs. A run resumes only with the same `identity` and `settings`.

    The cost itself is known by its values alone, since its graph may change with an upgrade and
    its last bits with the processor.
    """

    def __init__(
        self, path: str | os.PathLike[str], identity: dict[str, Part], settings: dict[str, str]
    ) -> None:
        self.path, self._identity, self._settings = Path(path), identity, settings
        self.due = -math.inf  # on the monotonic clock
        self._probes: list[float] = []
        self._warned = False
        self._saved = self._read() if self.path.is_file() else None
        # Why the runs are on finite differences, if earlier ones showed the trace to be wrong.
        self.fallback: list[str] = self._saved[0].get("fallback", []) if self._saved else []

    def begin_again(self, fallback: list[str]) -> None:
        """Give up the runs so far, for runs on the function itself."""
        self.fallback, self._saved = fallback, None

    def save(self, runs: list[Run[object]]) -> None:
        """Replace the file. Only the first save raises: a later failure should not end the run."""
        began = time.monotonic()
        arrays: dict[str, Any] = {}
        header = {
            "format": FORMAT,
            "version": VERSION,
            "identity": self._identity,
            "settings": self._settings,
            "probes": self._probes,
            "fallback": self.fallback,
            "evaluations": runs[-1].problem.tally.passes,
            "extra": runs[-1].problem.tally.extra,
            "runs": [_pack(run, arrays) for run in runs],
        }
        try:
            with replacing(self.path) as temporary, temporary.open("wb") as file:
                np.savez(file, header=np.array(json.dumps(header).encode()), **arrays)
        except OSError as error:
            if self.due == -math.inf:
                raise
            if not self._warned:
                message = f"The checkpoint {self.path} is whole but out of date: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            self._warned = True
        now = time.monotonic()
        self.due = now + max(INTERVAL, (now - began) / SHARE)

    def load(self, problem: Problem, resume: Resume) -> list[Run[object]]:
        """The saved runs, or none if there is no file."""
        uncounted = replace(problem, tally=Tally(probing=True))
        in_steps = replace(uncounted, cost=problem.cost.sampled())  # where dropout shows
        probes = [in_steps.evaluate(x) for x in _around_start(problem)]
        self._probes = [point.value for point in probes]
        if not self._saved:
            return []
        (header, arrays), self._saved = self._saved, None
        try:
            if header["version"] == 1:
                other = version_1.difference(header, arrays, self._settings, problem)
                read, suspect = version_1.unpack, "cost or data"
            else:
                other, read, suspect = self._difference(header), _unpack, "cost"
            runs = [] if other else [read(each, arrays, resume) for each in header["runs"]]
            known = list(zip(probes, header.get("probes", ()), strict=False))
            if not (other or _is_same_cost(uncounted, known, runs[-1].history())):
                other = suspect
        except (LookupError, TypeError, ValueError) as error:
            raise self._refusal("is damaged") from error
        if other:
            raise self._refusal(f"is from a run with another {other}")
        problem.tally.passes, problem.tally.extra = header["evaluations"], header.get("extra", 0.0)
        self.due = time.monotonic() + INTERVAL
        return runs

    def _difference(self, header: Table) -> str | None:
        """The name of what differs, if anything does."""
        ours, theirs = self._settings, header["settings"]
        changed = (name for name in ours if ours[name] != theirs[name])
        return difference(header["identity"], self._identity) or next(changed, None)

    def _read(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        with self.path.open("rb") as file:
            try:
                # Check every sum first, so that a damaged array header is never believed.
                if zipfile.ZipFile(file).testzip() is not None:
                    raise ValueError("wrong checksum")
                file.seek(0)
                arrays = dict(np.load(file, allow_pickle=False))
                header = json.loads(arrays["header"].item())
                if header["format"] != FORMAT or "version" not in header:
                    raise ValueError("wrong format")
            except Exception as error:  # zipfile alone raises six kinds on a damaged archive
                raise self._refusal("is damaged, or is not a talweg checkpoint") from error
        if (version := header["version"]) not in (1, VERSION):
            raise self._refusal(f"has version {version}; this talweg reads up to {VERSION}")
        return header, arrays

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} {reason}. It was left as it is: "
            "name another file, or delete it to start afresh."
        )


def _around_start(problem: Problem) -> list[np.ndarray]:
    """Points on both sides of the start and across zero, since two costs may agree on a path."""
    start = problem.start
    way = np.where(start, start, 1.0) * (1 + np.arange(start.size) % 7) / 16
    return [problem.project(x) for x in (start + way, start - way, -start - way)]


def _is_same_cost(problem: Problem, known: list[tuple[Point, float]], history: History) -> bool:
    """Whether the cost has its saved values, at the `known` points and at three of `history`.

    Half the digits must agree, which leaves room for another processor's rounding.
    """
    history = history.select(~np.isnan(history.cost))  # which were deferred
    rows = {0, len(history) // 2, len(history) - 1}
    pairs = known + [(problem.evaluate(history.params[k]), history.cost[k]) for k in rows]
    share = math.sqrt(problem.precision.value)
    floor = share * abs(history.cost[0])  # an exact fit is all rounding
    return all(
        abs(saved - point.value) <= share * (point.magnitude + floor)
        if math.isfinite(point.value + point.magnitude)
        else not math.isfinite(saved)
        for point, saved in pairs
    )


def _pack(run: Run[object], arrays: dict[str, Any]) -> dict[str, Any]:
    parts = {name: getattr(run, name) for name in _FIELDS} | {"history": run.recorder.history()}
    return {name: pack(part, arrays) for name, part in parts.items()}


def _unpack(packed: Table, arrays: Table, resume: Resume) -> Run[object]:
    history = unpack(packed["history"], History, arrays)
    run = resume(unpack(packed["point"], Point, arrays), packed["attempt"], history)
    for name, kind in (_FIELDS | {"state": type(run.state)}).items():
        if name in packed or name != "validation":  # which earlier files lack
            setattr(run, name, unpack(packed[name], kind, arrays))
    return run
