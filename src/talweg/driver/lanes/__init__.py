"""Small fits side by side, one in each lane of the processor's vectors."""
