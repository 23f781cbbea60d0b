"""Many fits of one cost: their arguments, and the ways to run them."""
