"""The IPython extension: the magics, and what keeps each DAG in step with the cells that define it.

`hooks.ShellHooks` hears of each `cell.Cell` that runs, and tells `tracking`, which records what the cell defined.
Start at `extension.load`.
"""
