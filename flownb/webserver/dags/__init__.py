"""The pages about DAGs, and their actions.

`list_page` draws all DAGs, and `dag_page` one, from a `DagView` of its place. `navigation` has the actions that only
move, and `steering` those of an operator. Start at `view`.
"""
