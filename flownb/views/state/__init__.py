"""What a view knows of a DAG and its runs. Start at `tracker`."""
