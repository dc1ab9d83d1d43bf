"""Keeps each DAG what Restart and Run All would give, while cells are run, edited and deleted in any order.

One run of a cell is a `transaction.Edit`, which is kept or undone whole. A `dag_state.DagState` records which cell owns
each task and edge of one DAG. `task_cells` makes the operators of `%%task` cells, as `relinking` wires them. Start at
`session.Session`.
"""
