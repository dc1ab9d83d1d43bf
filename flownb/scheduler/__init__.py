"""Runs the DAGs of a folder over time. Their code runs only in child processes."""
