"""Reads the checkpoints of format version 1, whose state is one flat table for every method."""

import dataclasses
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from talweg.driver.loop import Run
from talweg.driver.stopping import Alert
from talweg.methods.first_order.halving import HalvingState, Metric
from talweg.methods.first_order.scheduled import ScheduledState
from talweg.methods.first_order.searches import SearchedState
from talweg.methods.first_order.updater import Memory, Preconditioner
from talweg.methods.method import Underway
from talweg.numerics.problem import Problem


def identity(problem: Problem) -> dict[str, str]:
    """The parts of its identity that are the same on every processor, besides the settings."""
    bounds = [
        0 if side is None else zlib.crc32(side.data) for side in (problem.lower, problem.upper)
    ]
    return {
        "set of bounds": f"{zlib.crc32(repr(bounds).encode()):08x}",
        "dtype": str(problem.cost.setting.dtype),
    }


def fetch(table: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {
        name: arrays[value["array"]][()] if isinstance(value, dict) else value
        for name, value in table.items()
    }


def restore(run: Run[Any], saved: Mapping[str, Any], claim: str | None) -> None:
    """Give an update rule all that it remembered. The other methods begin anew at their point."""
    state, monitor = run.state, run.monitor
    run.diverged = claim == "DIVERGED"
    run.alert = {"DONE": Alert.NEAR, "STUCK": Alert.STUCK}.get(claim or "")
    monitor.lowest, monitor.progress_at = (
        saved.get("lowest", run.point.value),
        saved.get("lowest_at", run.iteration),
    )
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
        state.lowest, state.progress_at = (
            saved["lowest"],
            max(saved["lowest_at"], saved["halved_at"]),
        )
        state.metric = Metric(saved.get("metric"), **_matching(Metric, saved))
        if "l1" in saved:
            state.preconditioner = Preconditioner(*map(saved.get, Preconditioner._fields))


def _matching(kind: type, saved: Mapping[str, Any]) -> dict[str, Any]:
    return {
        field.name: saved[field.name] for field in dataclasses.fields(kind) if field.name in saved
    }
