"""What a workflow is: DAGs, tasks, edges, schedules and the records of runs. It does no I/O.

`workflow.Workflow` is a DAG's definition, and `operator.BaseOperator` a task; `xcom_arg.XComArg` stands for a task's
output. `dialect` holds all that differs between Airflow 2 and 3. Start at `workflow`.
"""
