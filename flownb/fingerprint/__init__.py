"""Digests of a task's code and values. Start at `task`."""
