"""Which task instances of a run are to run again. It needs only a DAG's shape, which is all that the dashboard has."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from flownb.model.records import TaskRecord
from flownb.model.workflow import Workflow
from flownb.views.graph.scene import Outline
from flownb.views.state.outline import outline_of


def clear(
    dag: Workflow, records: Collection[TaskRecord], chosen: Iterable[TaskRecord], downstream: bool = True
) -> None:
    """`clear_in`, for a DAG whose code is at hand."""
    if chosen := list(chosen):
        clear_in(outline_of(dag), records, chosen, downstream)


def clear_in(
    outline: Outline, records: Collection[TaskRecord], chosen: Iterable[TaskRecord], downstream: bool = True
) -> None:
    """Reset `chosen`, and with `downstream` those that follow them. Logs and try counts stay."""
    known = [record for record in chosen if record.task_id in outline.tasks]
    for record in with_following(outline, records, known) if downstream else known:
        record.state = record.start = record.end = record.xcoms = record.error = record.exception = None
        record.origin = record.fingerprint = record.notes = record.asset_events = record.sequence = None


def with_following(outline: Outline, records: Collection[TaskRecord], chosen: Iterable[TaskRecord]) -> list[TaskRecord]:
    """`chosen`, what follows them, and the setups of any teardown among those.

    Inside a mapped group only the same indexes follow.
    """
    indexes: dict[str, set[int]] = {}
    for record in chosen:
        indexes.setdefault(record.task_id, set()).add(record.map_index)
    whole: set[str] = set()
    for task_id in outline.tasks:
        own = indexes.get(task_id)
        group = _mapped_group(outline, task_id) if own and -1 not in own else None
        for after in outline.downstream[task_id] if own or task_id in whole else ():
            if own and group and task_id not in whole and _mapped_group(outline, after) == group:
                indexes.setdefault(after, set()).update(own)
            else:
                whole.add(after)
    for task_id in [name for name in whole if outline.tasks[name].role == "teardown"]:
        whole.update(before for before in outline.upstream[task_id] if outline.tasks[before].role == "setup")
    return [each for each in records if each.task_id in whole or each.map_index in indexes.get(each.task_id, ())]


def _mapped_group(outline: Outline, task_id: str) -> str | None:
    around = reversed(outline.ancestors(outline.tasks[task_id]))
    return next((group for group in around if outline.groups[group].mapped), None)
