"""What a view knows of a DAG and its runs.

A `Tracker` follows a DAG in this process, and gives each task a `Status`. `summary` turns a DAG into JSON, so that the
dashboard can show it without its code. `queries` and `logs` read the store. Start at `tracker`.
"""
