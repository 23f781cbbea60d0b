"""The two ways to run a graph: NumPy's, which defines its meaning, and native code."""
