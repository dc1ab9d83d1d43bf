"""Which task instances a resumed run does again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Sequence

from flownb.api import clearing
from flownb.model.records import TaskRecord
from flownb.model.states import State
from flownb.model.workflow import Workflow
from flownb.staleness import reads, reuse
from flownb.store import files
from flownb.store.database import Store
from flownb.views.listing import some


def clear_unfinished(
    dag: Workflow, store: Store, records: Sequence[TaskRecord], mocked: Collection[str], edited: Collection[str] = ()
) -> list[str]:
    """Clear what failed, and the successful tasks whose outputs the rest can't use. Returns notes that name those.

    An output can't be used if its file is damaged, its task is among the `edited`, or it was made from such a task's.
    """
    failed = [record for record in records if record.state in State.failed_states]
    clearing.clear(dag, records, [*failed, *reuse.incomplete(dag, records)])
    by_task: dict[str, list[TaskRecord]] = {task_id: [] for task_id in dag.task_dict}
    for record in records:
        by_task.get(record.task_id, []).append(record)
    unfinished = {
        task_id for task_id, own in by_task.items() if not own or any(each.state not in State.finished for each in own)
    }
    succeeded = {task_id for task_id, own in by_task.items() if any(each.state is State.SUCCESS for each in own)}

    @functools.cache
    def sources(task_id: str) -> set[str]:
        """The tasks whose outputs it reads. A mock reads none."""
        task = dag.task_dict[task_id]
        if task_id in mocked and not task.get_needs_expansion():
            return set()
        uses = (name.partition(":") for record in by_task[task_id] for name in record.uses or ())
        pulled = {source for kind, _, source in uses if kind == "xcom"} | reads.pulled_from(task)
        return ({source for source, _ in reads.arguments_from(task)} | pulled) & succeeded

    needed = _reached(unfinished, sources)
    fixed = needed.intersection(edited) - unfinished
    again = set(fixed)
    for task in dag.topological_sort() if fixed else ():
        if task.task_id in needed and sources(task.task_id) & again:
            again.add(task.task_id)
    between = again - fixed - unfinished
    clearing.clear(dag, records, [record for name in again for record in by_task[name]], downstream=False)

    def damaged_sources(task_id: str) -> set[str]:
        return {name for name in sources(task_id) if files.first_damage(store.files, files.named_by(by_task[name]))}

    damaged = _reached(unfinished | again, damaged_sources) - again
    clearing.clear(dag, records, [record for name in damaged for record in by_task[name]], downstream=False)
    # A mapped task that has finished some of its instances did those on the old output.
    readers = [name for name in unfinished & succeeded if sources(name) & again]
    clearing.clear(dag, records, [record for name in readers for record in by_task[name]])
    kept = sorted(set(edited) - again - damaged - set(readers))
    notes = [
        fixed and f"Ran again, because of edits since: {some(sorted(fixed), 20)}.",
        between and f"Ran again, to pass the new output on: {some(sorted(between), 20)}.",
        damaged and f"Ran again, because a stored file was missing or damaged: {some(sorted(damaged), 20)}.",
        kept and f'Edited since, but kept as it ran: {some(kept)}. To run it again: clear("{kept[0]}").resume().',
    ]
    return [note for note in notes if isinstance(note, str)]


def _reached(start: Iterable[str], following: Callable[[str], set[str]]) -> set[str]:
    """All that is one or more steps from `start`."""
    found: set[str] = set()
    todo = list(start)
    while todo:
        new = following(todo.pop()) - found
        found |= new
        todo += new
    return found
