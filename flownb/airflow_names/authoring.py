"""The names with which code defines, wires and runs DAGs, for reading that code without executing it."""

import re

# Methods and attributes of DAGs and tasks.
RUNNING = {
    *("run", "test", "test_task", "backfill", "graph", "grid", "next_runs", "check", "stale_tasks", "runs"),
    *("execute", "cli", "clear", "tree_view", "pull"),
}
PLAIN_ATTRIBUTES = {"task_id", "dag_id", "task_ids", "group_id", "upstream_task_ids", "downstream_task_ids", "dialect"}
WIRING = {
    *("set_upstream", "set_downstream", "set_dependency", "set_edge_info", "add_task", "add_tasks", "add"),
    *("as_setup", "as_teardown", "add_inlets", "add_outlets", "remove_task", "remove_edge", "remove_group"),
}

# Functions and classes.
WIRING_FUNCTIONS = ("chain", "chain_linear", "cross_downstream")
TASK_DECORATORS = ("task", "task_group", "setup", "teardown")
OPERATOR = re.compile(
    r"(Operator|Sensor|SensorAsync|TaskMarker|TaskGroup)$|\.(operators|sensors|transfers)\.\w+\.[A-Z]\w+$"
)
#: Modules that are named like the `dag` and `asset` decorators.
NOT_DECORATORS = ("airflow.models.dag", "definitions.dag", "definitions.asset")
