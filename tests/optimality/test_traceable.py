"""A lane runs the trace of the step, the tolerances and the check's first tests, so they must keep
to what `talweg.trace.unrolled` follows."""

from talweg import graph
from talweg.driver.lanes.tracing import VECTORS, Variant, traced
from talweg.objective.rewrites.structure import Form


def test_a_turn_reads_all_that_it_is_given():
    turn = traced(Variant(2, Form(), True, VECTORS, 1e-10))
    assert {*turn.found, *turn.vectors} <= set(graph.walk(turn.updates))
