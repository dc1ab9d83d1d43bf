"""What a workflow is: DAGs, tasks, edges, schedules and the records of runs. It does no I/O.

`workflow.Workflow` is a DAG's definition, and `tasks/` has what it is made of. `records` is what is known of a run, and
`dialect` holds all that differs between Airflow 2 and 3. Start at `workflow`.
"""
