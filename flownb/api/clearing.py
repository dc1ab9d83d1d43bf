"""Which task instances of a run are to run again."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from flownb.model.records import TaskRecord
from flownb.model.workflow import Workflow


def clear(
    dag: Workflow, records: Collection[TaskRecord], chosen: Iterable[TaskRecord], downstream: bool = True
) -> None:
    """Reset `chosen`, what follows them, and the setups of any teardown among those. Logs and try counts stay."""
    indexes: dict[str, set[int]] = {}
    for record in chosen:
        if record.task_id in dag.task_dict:
            indexes.setdefault(record.task_id, set()).add(record.map_index)
    whole = _following(dag, indexes) if downstream else set()
    for task_id in [name for name in whole if dag.task_dict[name].is_teardown]:
        whole |= {task.task_id for task in dag.task_dict[task_id].upstream_list if task.is_setup}
    for record in records:
        if record.task_id in whole or record.map_index in indexes.get(record.task_id, ()):
            record.state = record.start = record.end = record.xcoms = record.error = record.exception = None
            record.origin = record.fingerprint = record.notes = record.asset_events = record.sequence = None


def _following(dag: Workflow, indexes: dict[str, set[int]]) -> set[str]:
    """The tasks to clear whole. Inside a mapped group only the same indexes follow, and are added to `indexes`."""
    outside: set[str] = set()
    for task in dag.topological_sort():
        group, own = task.get_closest_mapped_task_group(), indexes.get(task.task_id)
        for after in task.downstream_list if own else ():
            if own and group and -1 not in own and after.get_closest_mapped_task_group() is group:
                indexes.setdefault(after.task_id, set()).update(own)
            else:
                outside.add(after.task_id)
    return outside | dag.reach(outside)
