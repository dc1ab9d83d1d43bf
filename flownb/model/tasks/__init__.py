"""Tasks, and the ways to group, map and connect them.

`operator.BaseOperator` is a task, and `operator.MappedOperator` one that runs once for each item. `xcom_arg.XComArg`
stands for a task's output, `group.TaskGroup` holds tasks, and `links` draws the edges. Start at `operator`.
"""
