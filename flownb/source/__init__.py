"""Reads notebooks and Python files without running them, and without IPython.

`cells` reads a file into `Cell`s and `statements` splits them. `magic_lines` and `declarations` say what the magics'
lines mean, and `scopes` which names a block reads and binds. `task_cells` turns `%%task` cells into functions,
`tracer` works out what each statement does, and `program` joins it all into the plain Python that defines the DAGs.
Start at `program.program.Source`.
"""
