"""Constraints: read from SciPy's forms, traced or else called, and joined into one vector."""

from talweg.objective.constraints.joined import Constraint, Constraints
from talweg.objective.constraints.reading import read_constraints

__all__ = ["Constraint", "Constraints", "read_constraints"]
