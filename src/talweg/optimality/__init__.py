"""Whether a point is a minimum. The answer belongs to no method."""
