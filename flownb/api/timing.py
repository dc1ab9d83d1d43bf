"""A DAG over time."""


class Timing:
    """Mixed into `DAG`."""
