"""The checkpoint file: a NumPy archive of the runs so far, described by a JSON header."""

from __future__ import annotations

import json
import math
import os
import time
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from talweg.driver import version_1
from talweg.driver.archive import pack, unpack
from talweg.driver.loop import INTERRUPTED, Run
from talweg.driver.stopping import Alert, Monitor
from talweg.files import replacing
from talweg.methods.method import Trail, Underway
from talweg.numerics.problem import Point, Problem
from talweg.objective.identity import Part, difference
from talweg.optimality.verdict import Status, Verdict
from talweg.results.history import Recorder

FORMAT = "talweg checkpoint"
VERSION = 2
SHARE = 0.02  # of the run's time that saving may take
INTERVAL = 0.1  # seconds between saves, at the least

_FIELDS = {
    "point": Point, "monitor": Monitor, "iteration": int, "rate": float, "alert": Alert,
    "diverged": bool, "remark": str, "underway": Underway, "attempt": int, "retried": bool,
}  # fmt: skip

Begin = Callable[[Point, int, np.ndarray], Run[Any]]  # a new run at a point, attempt and start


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
        self._probes: list[tuple[float, float]] = []
        self._warned = False

    def save(self, runs: list[Run[Any]]) -> None:
        """Replace the file. Only the first save raises: a later failure should not end the run."""
        began = time.monotonic()
        arrays: dict[str, Any] = {}
        header = {
            "format": FORMAT,
            "version": VERSION,
            "identity": self._identity,
            "settings": self._settings,
            "probes": self._probes,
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

    def load(self, problem: Problem, first: Point, begin: Begin) -> list[Run[Any]]:
        """The saved runs, of which all but the last have ended; none if there is no file."""
        self._probes = [(point.value, point.magnitude) for point in (first, *_probes(problem))]
        if not self.path.is_file():
            return []
        header, arrays = self._read()
        if (version := header["version"]) not in (1, VERSION):
            raise self._refusal(f"has version {version}; this talweg reads up to {VERSION}")
        try:
            other = self._difference(header, problem)
            runs = (
                []
                if other
                else [_unpack(each, arrays, problem, begin, version) for each in header["runs"]]
            )
        except (LookupError, TypeError, ValueError) as error:
            raise self._refusal("is damaged") from error
        if other := other or _other_run(problem, runs):
            raise self._refusal(f"is from a run with another {other}")
        runs[-1].verdict = INTERRUPTED  # it is judged anew, or goes on under a larger budget
        problem.tally.passes, problem.tally.extra = header["evaluations"], header.get("extra", 0.0)
        self.due = time.monotonic() + INTERVAL
        return runs

    def _difference(self, header: dict[str, Any], problem: Problem) -> str | None:
        """The name of what differs, if anything does."""
        if header["version"] == 1:
            ours, theirs = self._settings | version_1.identity(problem), header["identity"]
            return next((name for name in ours if ours[name] != theirs[name]), None)
        if other := difference(header["identity"], self._identity):
            return other
        for name, value in self._settings.items():
            if header["settings"][name] != value:
                return name
        pairs = zip(header["probes"], self._probes, strict=True)
        return None if all(_agree(problem, saved, *ours) for (saved, _), ours in pairs) else "cost"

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
        return header, arrays

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} {reason}. It was left as it is: "
            "name another file, or delete it to start afresh."
        )


def _probes(problem: Problem) -> list[Point]:
    """The cost around the start and across zero, since two costs may agree at the start."""
    start = problem.start
    way = np.where(start, start, 1.0) * (1 + np.arange(start.size) % 7) / 16
    with problem.probing():
        return [
            problem.evaluate(problem.project(x)) for x in (start + way, start - way, -start - way)
        ]


def _agree(problem: Problem, saved: float, value: float, magnitude: float) -> bool:
    """To half the digits, which leaves room for another processor's rounding of any sound cost."""
    if not math.isfinite(value + magnitude):
        return not math.isfinite(saved)
    return abs(saved - value) <= math.sqrt(problem.precision.value) * magnitude


def _other_run(problem: Problem, runs: list[Run[Any]]) -> str | None:
    """What differs, by the history of the last run: the cost must still be what it was there."""
    if runs[0].problem.start.shape != problem.start.shape or not np.allclose(
        runs[0].problem.start, problem.start, 1e-12, 1e-15 * np.abs(problem.start).max()
    ):
        return "start"
    trail = runs[-1].trail()
    floor = problem.precision.value**0.5 * abs(trail.cost[0])  # an exact fit is all rounding
    for k in {0, len(trail.cost) // 2, len(trail.cost) - 1}:
        with problem.probing():
            point = problem.evaluate(trail.params[k])
        if not _agree(problem, trail.cost[k], point.value, point.magnitude + floor):
            return "cost or data"
    return None


def _pack(run: Run[Any], arrays: dict[str, Any]) -> dict[str, Any]:
    parts = {name: getattr(run, name) for name in _FIELDS}
    parts |= {"start": run.problem.start, "state": run.state, "history": run.recorder.trail()}
    return {name: pack(part, arrays) for name, part in parts.items()} | {"verdict": run.verdict[:3]}


def _unpack(
    packed: dict[str, Any],
    arrays: dict[str, np.ndarray],
    problem: Problem,
    begin: Begin,
    version: int,
) -> Run[Any]:
    if version == 1:
        fields, point, state, columns = (
            version_1.fetch(packed[part], arrays) for part in ("run", "point", "state", "history")
        )
        start, trail = fields.pop("start"), Trail(**columns)
        fields["point"] = Point(**point)
    else:
        fields = {name: unpack(packed[name], kind, arrays) for name, kind in _FIELDS.items()}
        start, trail = (
            unpack(packed["start"], np.ndarray, arrays),
            unpack(packed["history"], Trail, arrays),
        )
    run = begin(fields["point"], fields["attempt"], start)
    run.problem.first_value = float(trail.cost[0])
    vars(run).update(fields)
    run.recorder = Recorder(start.size, trail, run.iteration)
    if version == 1:
        version_1.restore(run, state, packed["claim"])
    else:
        run.state = unpack(packed["state"], type(run.state), arrays)
    status, message, notes = packed["verdict"]
    run.verdict = Verdict(Status(status), message, tuple(notes))
    return run
