"""The user's rows: checked, read in place, sampled and shuffled."""
