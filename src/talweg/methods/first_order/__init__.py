"""Update rules, and the ways to choose their learning rate."""
