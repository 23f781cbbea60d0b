"""Reads the checkpoints of format version 1, whose state is one flat table for every method."""

import dataclasses
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from talweg.driver.loop import Run
from talweg.driver.stopping import Alert
from talweg.methods.first_order.halving import HalvingState, Metric
from talweg.methods.first_order.scheduled import ScheduledState
from talweg.methods.first_order.searches import SearchedState
from talweg.methods.first_order.updater import Memory, Preconditioner
from talweg.methods.history import History
from talweg.methods.method import Underway
from talweg.numerics.problem import Point, Problem
from talweg.optimality.verdict import Status, Verdict

Table = Mapping[str, Any]
Resume = Callable[[Point, int, History], Run[object]]  # a run at this point, in this attempt


def difference(header: Table, arrays: Table, settings: Table, problem: Problem) -> str | None:
    """The name of what differs, among the parts that are the same on every processor."""
    sums = [0 if side is None else zlib.crc32(side.data) for side in (problem.lower, problem.upper)]
    bounds, dtype = f"{zlib.crc32(repr(sums).encode()):08x}", str(problem.cost.setting.dtype)
    for name, ours in {**settings, "set of bounds": bounds, "dtype": dtype}.items():
        if header["identity"].get(name, ours) != ours:
            return name
    start, saved = problem.start, _fetch(header["runs"][0]["run"], arrays)["start"]
    same = saved.shape == start.shape and np.allclose(saved, start, 1e-12, 1e-15 * abs(start).max())
    return None if same else "start"


def unpack(packed: Table, arrays: Table, resume: Resume) -> Run[object]:
    fields, point = _fetch(packed["run"], arrays), Point(**_fetch(packed["point"], arrays))
    del fields["start"]  # the history has it
    run = resume(point, fields["attempt"], History(**_fetch(packed["history"], arrays)))
    status, message, notes = packed["verdict"]
    vars(run).update(fields, verdict=Verdict(Status(status), message, tuple(notes)))
    _restore(run, _fetch(packed["state"], arrays), packed["claim"])
    return run


def _fetch(table: Table, arrays: Table) -> dict[str, Any]:
    return {
        name: arrays[value["array"]][()] if isinstance(value, dict) else value
        for name, value in table.items()
    }


def _restore(run: Run[object], saved: Table, claim: str | None) -> None:
    """Give an update rule all that it remembered. The other methods begin anew at their point."""
    state, monitor = run.state, run.monitor
    run.diverged = claim == "DIVERGED"
    run.alert = {"DONE": Alert.NEAR, "STUCK": Alert.STUCK}.get(claim or "")
    monitor.lowest = saved.get("lowest", run.point.value)
    monitor.progress_at = saved.get("lowest_at", run.iteration)
    monitor.anchor, monitor.milestone = run.point, run.point.x
    if isinstance(state, SearchedState):
        state.rate = saved["rate"]
    if not isinstance(state, ScheduledState | HalvingState):
        return
    slots = [value for name, value in sorted(saved.items()) if name.startswith("slot ")]
    state.memory = Memory(slots, **_matching(Memory, saved))
    state.iteration = saved["iteration"]
    if "underway" in saved:
        run.underway = Underway(saved["underway"], saved["batches"] / saved["steps"])
    if isinstance(state, ScheduledState):
        state.growth = dataclasses.replace(state.growth, **_matching(type(state.growth), saved))
        state.stretch = saved["stretch"]
    else:
        state.rate, state.stale, state.epsilon = saved["rate"], saved["stale"], saved.get("epsilon")
        state.lowest = saved["lowest"]
        state.progress_at = max(saved["lowest_at"], saved["halved_at"])
        state.metric = Metric(saved.get("metric"), **_matching(Metric, saved))
        if "l1" in saved:
            state.preconditioner = Preconditioner(*map(saved.get, Preconditioner._fields))


def _matching(kind: type, saved: Table) -> dict[str, Any]:
    return {each.name: saved[each.name] for each in dataclasses.fields(kind) if each.name in saved}
