"""The numerical parts that methods and the check share. Nothing here remembers a run."""
