"""What would go wrong with a DAG on Airflow, as a list of `Finding`s. `flownb check` and export both use it.

Start at `check`. `code` and `passwords` need only the source, so they come before any of it is executed. `tasks` and
`runs` need the DAG, and `providers` asks the installed ones. `places` applies the comment that silences a line.
"""
