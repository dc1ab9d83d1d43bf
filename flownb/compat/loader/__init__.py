"""Loading DAG files, notebooks and folders. Start at `load`."""
