"""The one loop, with its methods, rates, verdict and result."""
