"""Python's loops, lifted into loops of the graph by tracing one turn for all.

A *turn* is one iteration. `syntax` rewrites each loop to call `lifting`, which has `turn` trace the
body with leaves in place of all that it changes, and has `closing` make a `scan` or a `while` of
that. A loop that cannot be lifted is unrolled: Python runs it as it is written.
"""
