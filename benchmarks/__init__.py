"""talweg beside its peers. docs/benchmarks.md has the method and the figures."""

import os

# The user's own cache stays out of every figure. The harness gives its processes another.
os.environ.setdefault("TALWEG_CACHE_DIR", "")
