"""What a run stores so that its results can be reused, and what it reuses of earlier ones."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from copy import copy

from flownb.engine.protocols import RunOptions
from flownb.fingerprint.cache import Remembering
from flownb.fingerprint.dag import Fingerprints
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.workflow import Workflow
from flownb.staleness import edits
from flownb.store.database import Store


def prepare(
    dag: Workflow, run: RunRecord, store: Store, options: RunOptions, changed: bool = False, refresh: Iterable[str] = ()
) -> None:
    """Fill in a run's fingerprints and, for `changed` or `refresh`, the results that it keeps."""
    again, mocked = task_ids_in(dag, refresh), set(options.mock)
    if not (changed or again):
        options.fingerprints = fingerprints(dag, mocked)
    else:
        from flownb.staleness.report import StalenessReport

        report = StalenessReport(dag, run, store, options.access, dag.task_dict.keys(), again, mocked)
        fresh = [task_id for task_id in dag.task_dict if task_id not in report.stale]
        options.fingerprints = _to_store(report, report.stale, mocked)
        options.kept = list(map(copy, report.records(fresh)))
        run.notes += report.reuse_note(fresh)


def fingerprints(dag: Workflow, unreal: Collection[str] = ()) -> dict[str, str | None]:
    """What to store with each result. That of a task in `unreal`, after one, or beyond comparing is not reused."""
    taker = Remembering(dag, only_if_repeated=True)
    return _to_store(Fingerprints(dag, taker, dag.task_dict), dag.task_dict, unreal)


def fingerprints_for_pull(dag: Workflow) -> dict[str, str]:
    """What to store with results that a server made. Tests then accept them, and `resume` can tell a later edit."""
    taken = Fingerprints(dag)
    return {task_id: edits.pulled(taken, task_id) for task_id in dag.task_dict}


def _to_store(taken: Fingerprints, task_ids: Iterable[str], unreal: Collection[str]) -> dict[str, str | None]:
    form, stored = edits.form_of(taken.dag), {}
    for task_id, reusable in taken.fingerprints_for(task_ids, unreal).items():
        found = reusable or edits.not_reusable(taken, task_id)
        stored[task_id] = found and found + form
    return stored


def incomplete(dag: Workflow, records: Iterable[TaskRecord]) -> list[TaskRecord]:
    """Results that a resumed run can't keep: of task cells that ran before another task read one of their variables."""
    from flownb.staleness.report import not_stored

    return [each for each in records if each.task_id in dag.task_dict and not_stored(each, dag.task_dict[each.task_id])]


def task_ids_in(dag: Workflow, names: Iterable[str]) -> set[str]:
    """The tasks that one or several ids name. A group stands for its tasks."""
    found: set[str] = set()
    for name in [names] if isinstance(names, str) else names:
        group = dag.task_group_dict.get(name)
        found.update(task.task_id for task in (group or [dag.get_task(name)]))
    return found
