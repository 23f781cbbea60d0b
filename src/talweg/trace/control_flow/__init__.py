"""Python's branches on computed values: every path is followed, and the results are merged."""
