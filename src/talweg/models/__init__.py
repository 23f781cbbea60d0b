"""Ready models: costs for one row, the columns that feed them, and the file that keeps them."""
