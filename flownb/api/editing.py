"""Trying one task."""


class Editing:
    """Mixed into `DAG`."""
