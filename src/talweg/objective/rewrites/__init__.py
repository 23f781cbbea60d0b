"""What a cost's graph shows about it, and the graphs that follow from that."""
