"""What is compared, as JSON. Both sides import this, so it uses the standard library alone."""

import dataclasses
from datetime import datetime

BOOKKEEPING = ("skipmixin_key", "_link_")


def of_structure(dag):
    """`task_ids` and `edges`, sorted."""
    return {
        "task_ids": sorted(task.task_id for task in dag.tasks),
        "edges": sorted([task.task_id, down] for task in dag.tasks for down in task.downstream_task_ids),
    }


def of_run(state, tasks, xcoms):
    """`state`, and `states`, `tries` and `xcoms` by name: `total`, `add[2]`, `add[2] return_value`."""
    tasks = list(tasks)
    return {
        "state": str(state),
        "states": {
            _name(task, index): str(state) if isinstance(state, str) else None for task, index, state, _ in tasks
        },
        "tries": {_name(task, index): int(tries) for task, index, _, tries in tasks},
        "xcoms": {
            f"{_name(task, index)} {key}": describe(value)
            for task, index, key, value in xcoms
            if not key.startswith(BOOKKEEPING)
        },
    }


def of_refusal(error):
    """The facts of a run that could not start."""
    return {"state": "refused", "why": f"{type(error).__name__}: {error}"}


def describe(value):
    """Text like `repr`, but the same for equal values of the same type in any process."""
    kind = type(value).__name__
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{key!r}: {describe(item)}" for key, item in value.items())) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(describe, value)) + "]"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(describe, value)) + ")"
    if isinstance(value, set | frozenset):
        return f"{kind}({', '.join(sorted(map(describe, value)))})"
    if isinstance(value, datetime):
        return f"{kind}({value.isoformat()})"
    if dataclasses.is_dataclass(value):
        return f"{kind}({describe(vars(value))})"
    if kind == "DataFrame":
        return f"DataFrame({list(map(str, value.dtypes))}, {value.to_json(orient='split', date_format='iso')})"
    return repr(value)


def _name(task_id, map_index):
    return task_id if map_index < 0 else f"{task_id}[{map_index}]"
