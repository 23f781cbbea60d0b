"""The checkpoint file: a NumPy archive of the runs so far, described by a JSON header."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import time
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from talweg.descent.claims import rounding
from talweg.descent.history import Recorder
from talweg.descent.loop import INTERRUPTED, Run
from talweg.descent.method import Claim, Trail
from talweg.descent.plan import Plan
from talweg.descent.problem import Point, Problem, Status, Verdict
from talweg.files import replacing
from talweg.graph import walk
from talweg.objective import TracedCost

FORMAT = "talweg checkpoint"
VERSION = 1
SHARE = 0.02  # of the run's time that saving may take
INTERVAL = 0.1  # seconds between saves, at the least

_SCALARS = ("iteration", "rate", "remark", "attempt")


class Checkpoint:
    """Saves and restores runs. `identity` names all that must be equal for a run to resume."""

    def __init__(self, path: str | os.PathLike[str], identity: dict[str, str]) -> None:
        self.path, self._identity = Path(path), identity
        self.due = -math.inf  # on the monotonic clock
        self._warned = False

    def save(self, runs: list[Run]) -> None:
        """Replace the file. Only the first save raises: a later failure should not end the run."""
        began = time.monotonic()
        arrays: dict[str, Any] = {}
        header = {
            "format": FORMAT,
            "version": VERSION,
            "identity": self._identity,
            "evaluations": runs[-1].problem.tally.evaluations,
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

    def load(self, problem: Problem) -> list[Run]:
        """The saved runs, of which all but the last have ended; none if there is no file."""
        if not self.path.is_file():
            return []
        header, arrays = self._read()
        if header["version"] != VERSION:
            raise self._refusal(f"has version {header['version']}; this talweg reads {VERSION}")
        for name, value in self._identity.items():
            if header["identity"].get(name) != value:
                raise self._refusal(f"is from a run with another {name}")
        try:
            runs = [_unpack(packed, arrays, problem) for packed in header["runs"]]
            saved = runs[-1].point
        except (LookupError, TypeError, ValueError) as error:
            raise self._refusal("is damaged") from error
        # Two costs may agree at the start, as a Huber loss does with a squared one.
        drift = abs(problem.evaluate(saved.x).value - saved.value)
        if not drift <= 100 * rounding(problem, saved):
            raise self._refusal("is from a run with another cost or data")
        runs[-1].verdict = INTERRUPTED  # it is judged anew, or goes on under a larger budget
        problem.tally.evaluations = header["evaluations"]
        self.due = time.monotonic() + INTERVAL
        return runs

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


def identify(problem: Problem, plan: Plan, points: list[Point], **rest: object) -> dict[str, str]:
    """What a resumed call must share with the saved one. Budgets are free to differ.

    The cost is known by its value and gradient at the starts, and by its graph if it has one.
    """
    setting = problem.cost.setting
    outline = [np.append(point.gradient, point.value) for point in points]
    if isinstance(cost := problem.cost, TracedCost):
        steps = [(node.operation.name, node.shape) for node in walk([cost.formula.cost])]
        outline += [np.array([repr(steps).encode()]), *map(np.ravel, cost.captured.values())]
    rate = plan.rate
    probes = [rate(count) for count in (*range(10), 50, 500)] if callable(rate) else []
    return {
        "data": " ".join(setting.data.map(_digest_rows)) if setting.data else "",
        "start": f"{setting.parameters.blocks} {_digest(*[point.x for point in points])}",
        "penalty": _digest(problem.l1, setting.l2),
        "set of bounds": _digest(problem.lower, problem.upper),
        "dtype": str(setting.dtype),
        "cost": _digest(*outline),
        "method": repr((plan.method, plan.batch, plan.shuffle)),
        "learning rate": f"{rate!r} {probes}",
        "seed": str(problem.seed),
    } | {name: repr(value) for name, value in rest.items()}


def _digest_rows(data: Any) -> str:
    parts = [(t.data, t.indices, t.indptr) if hasattr(t, "nnz") else [t] for t in data.columns]
    return _digest(*[array for arrays in parts for array in arrays])


def _digest(*arrays: np.ndarray | None) -> str:
    """A checksum of each array's numbers. Large ones are read in pieces, and never copied whole."""
    sums = []
    for array in arrays:
        total = 0
        if array is not None and array.size:
            length = max(1, (1 << 20) * len(array) // array.size)
            for start in range(0, len(array), length):
                total = zlib.crc32(np.ascontiguousarray(array[start : start + length]).data, total)
        sums.append(total)
    return f"{zlib.crc32(repr(sums).encode()):08x}"


def _pack(run: Run, arrays: dict[str, Any]) -> dict[str, Any]:
    """Describe `run` in JSON's terms, moving its arrays into `arrays`."""

    def stow(values: dict[str, Any]) -> dict[str, Any]:
        stowed = dict(values)
        for name, value in values.items():
            if isinstance(value, np.ndarray | np.generic):
                stowed[name] = {"array": (key := f"{len(arrays)}-{name}")}
                arrays[key] = value
        return stowed

    return {
        "run": stow({name: getattr(run, name) for name in _SCALARS} | {"start": run.problem.start}),
        "point": stow(run.point._asdict()),
        "state": stow(run.state),
        "history": stow(run.recorder.trail()._asdict()),
        "claim": run.claim and run.claim.name,
        "verdict": run.verdict[:3],
    }


def _unpack(packed: dict[str, Any], arrays: dict[str, np.ndarray], problem: Problem) -> Run:
    def fetch(part: str) -> dict[str, Any]:
        return {
            name: arrays[value["array"]][()] if isinstance(value, dict) else value
            for name, value in packed[part].items()
        }

    scalars = fetch("run")
    status, message, notes = packed["verdict"]
    return Run(
        dataclasses.replace(problem, start=scalars.pop("start")),
        Point(**fetch("point")),
        fetch("state"),
        Recorder(problem.start.size, Trail(**fetch("history")), scalars["iteration"]),
        claim=packed["claim"] and Claim[packed["claim"]],
        verdict=Verdict(Status(status), message, tuple(notes)),
        **scalars,
    )
