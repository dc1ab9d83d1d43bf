"""The commands that `%flow` and `flownb` share.

Each module lists its `COMMANDS`, and each `table.Command` only parses its arguments and calls the Python API. A
`table.Request` finds the DAG and the run meant, and `output` writes a result as text or JSON. Start at `table`.
"""
