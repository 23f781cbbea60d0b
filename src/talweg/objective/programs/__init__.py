"""From a cost's graph to the programs that give its value, derivatives and steps."""
