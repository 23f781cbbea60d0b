"""Parameters, data, and the objective that joins them to a cost."""

from talweg.data.table import Data
from talweg.objective.cost import Cost, Evaluation, Records, Rule, Setting, Stepper
from talweg.objective.objective import Objective, build, compile
from talweg.objective.parameters import Parameters
from talweg.objective.traced import TracedCost

__all__ = [
    "Cost", "Data", "Evaluation", "Objective", "Parameters", "Records", "Rule", "Setting",
    "Stepper", "TracedCost", "build", "compile",
]  # fmt: skip
