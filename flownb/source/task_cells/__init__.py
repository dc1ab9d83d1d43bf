"""`%%task` cells as functions. Start at `wiring`."""
