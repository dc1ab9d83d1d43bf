"""The IPython extension: the magics, and the tracking that keeps each DAG in step with the cells that define it.

`hooks.ShellHooks` hears of each cell that runs and tells the `session.Session`. One run of a cell is a
`transaction.Edit`, which is kept or undone whole. A `dag_state.DagState` records which cell owns each task and edge of
one DAG. `task_cells` makes the operators of `%%task` cells. Start at `extension.load`, then read `session`.
"""
