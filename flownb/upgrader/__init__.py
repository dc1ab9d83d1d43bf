"""`flownb upgrade`: converts a whole Airflow 2 or 1.10 project for Airflow 3, in place.

In other `processes`, the `planner` loads the project and works out a `Plan`, with the rewriting that export uses. Then
`verify` loads a copy that has the plan's changes, and compares the `Facts` of each DAG from the two. Only then is
anything written. The result is an `Upgrade`. Start at `pipeline`, which lists the steps.
"""
