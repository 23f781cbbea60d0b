"""What a run gives back: the result, its history, its summary and its standard errors."""
