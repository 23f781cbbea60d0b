"""All the constraints of a problem, as one vector: lower ≤ c(x) ≤ upper."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from talweg.objective import matrices
from talweg.objective.constraints.functions import Called, Function, Traced
from talweg.objective.fallback import warn
from talweg.objective.matrices import Matrix
from talweg.trace import Untraceable

_MOST_NAMES = 8


class Constraint(NamedTuple):
    """One of the user's. The sides are infinite where open, and equal for an equality."""

    name: str
    function: Function
    lower: np.ndarray
    upper: np.ndarray
    note: str = ""

    def untraced(self, called: Called, reason: Untraceable) -> Constraint:
        if called.given_jacobian:
            return self._replace(function=called)
        note = f"Finite differences are used for {self.name}, since it cannot be traced: {reason}"
        warn(note)
        return self._replace(function=called, note=note)


class Constraints:
    """Each element of a constraint is a *row*."""

    def __init__(self, members: Sequence[Constraint]) -> None:
        self.members = list(members)
        self.lower = np.concatenate([each.lower for each in members])
        self.upper = np.concatenate([each.upper for each in members])
        self.size = len(self.lower)
        self.notes = [each.note for each in members if each.note]
        self._functions = [each.function for each in members]
        sizes = [each.size for each in self._functions]
        self._ends = np.cumsum(sizes)
        self.is_linear = np.repeat([each.is_linear for each in self._functions], sizes)
        self.is_exact = all(each.is_exact for each in self._functions)

    def values(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([each.values(x) for each in self._functions])

    def jacobian(self, x: np.ndarray) -> Matrix:
        return matrices.stacked([each.jacobian(x) for each in self._functions])

    def hessians(self, x: np.ndarray, weights: np.ndarray) -> list[Matrix]:
        """The terms of the Hessian of weightsᵀc."""
        pairs = zip(self._functions, self.split(weights), strict=True)
        return [each.hessian(x, part) for each, part in pairs if not each.is_linear]

    def breaches(self, values: np.ndarray) -> np.ndarray:
        """How far each row lies above its upper side, or (negative) below its lower."""
        return values - np.clip(values, self.lower, self.upper)

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """An array for each of the members."""
        return np.split(rows, self._ends[:-1])

    def names(self, which: np.ndarray) -> str:
        """The marked rows, as in `constraints[0] and constraints[2] (rows 1, 4)`."""
        listed = []
        for member, marks in zip(self.members, self.split(which), strict=True):
            rows = np.flatnonzero(marks).tolist()
            if 0 < len(rows) < len(marks):
                more = f" and {len(rows) - _MOST_NAMES:,} more" if len(rows) > _MOST_NAMES else ""
                shown = ", ".join(map(str, rows[:_MOST_NAMES]))
                listed.append(f"{member.name} (row{'s' if len(rows) > 1 else ''} {shown}{more})")
            elif rows:
                listed.append(member.name)
        if len(listed) > _MOST_NAMES:
            listed[_MOST_NAMES:] = [f"{len(listed) - _MOST_NAMES:,} more"]
        return " and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))

    def mismatch(self, x: np.ndarray, rows: np.ndarray) -> tuple[str, int, float, float] | None:
        """The name, column, given and measured slope of a wrong `jac`, among the marked rows."""
        for member, marks, end in zip(self.members, self.split(rows), self._ends, strict=True):
            if found := member.function.mismatch(x, marks):
                row = np.arange(self.size) == end - len(marks) + found.row
                return self.names(row), found.column, found.given, found.measured
        return None

    def fallback_at(self, x: np.ndarray) -> Constraints | None:
        """The constraints to use instead, if a graph differs from its function at `x`."""
        for k, member in enumerate(members := list(self.members)):
            if isinstance(member.function, Traced):
                try:
                    member.function.verify(x)
                except Untraceable as reason:
                    members[k] = member.untraced(member.function.called, reason)
                    return Constraints(members)
        return None
