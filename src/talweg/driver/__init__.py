"""From a call of `minimize` to its result: the options, the loop, the starts, checkpoints."""
