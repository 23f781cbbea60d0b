"""Python's loops, lifted into loops of the graph by tracing one turn for all."""
