"""Which task instances a resumed run does again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Sequence

from flownb.api import clearing
from flownb.model.errors import listed
from flownb.model.records import TaskRecord
from flownb.model.states import State
from flownb.model.workflow import Workflow
from flownb.staleness import reads, reuse
from flownb.staleness.edits import Edits
from flownb.store import files
from flownb.store.database import Store


def clear_unfinished(
    dag: Workflow, store: Store, records: Sequence[TaskRecord], mocked: Collection[str], edits: Edits | None = None
) -> list[str]:
    """Clear what failed, and the successful tasks whose outputs the rest can't use. Returns notes that name those.

    An output can't be used if its file is damaged, its task is among the `edits`, or it was made from such a task's.
    """
    edited, maybe_edited = edits or (set(), set())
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
    fixed = (needed & edited) - unfinished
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
    kept = sorted(edited - again - damaged - set(readers))
    unknown = sorted((needed & maybe_edited) - again - damaged)
    return [
        *_ran_again("because of edits since", fixed),
        *_ran_again("to pass the new output on", between),
        *_ran_again("because a stored file was missing or damaged", damaged),
        *_kept("Edited since, but kept as it ran", kept),
        *_kept("Kept, but it ran from other code or libraries, which may hide an edit", unknown),
    ]


def _ran_again(why: str, task_ids: Collection[str]) -> list[str]:
    return [f"Ran again, {why}: {listed(sorted(task_ids), 20)}."] if task_ids else []


def _kept(why: str, task_ids: Sequence[str]) -> list[str]:
    return [f'{why}: {listed(task_ids)}. To run it again: clear("{task_ids[0]}").resume().'] if task_ids else []


def _reached(start: Iterable[str], following: Callable[[str], set[str]]) -> set[str]:
    """All that is one or more steps from `start`."""
    found: set[str] = set()
    todo = list(start)
    while todo:
        new = following(todo.pop()) - found
        found |= new
        todo += new
    return found
