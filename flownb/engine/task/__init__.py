"""Running one try of one task. Start at `run`."""
