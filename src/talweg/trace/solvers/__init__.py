"""SciPy's solvers inside a cost. `front` has their forms, and the rest are loops of the graph."""
