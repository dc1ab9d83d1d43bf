"""Which stored results are still fresh, and why the others are not."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Collection, Iterable
from collections.abc import Set as AbstractSet
from dataclasses import replace
from pathlib import Path

from flownb import project
from flownb.engine.task import outside
from flownb.engine.task.instance import digest
from flownb.engine.task.reads import MOST_FILES
from flownb.fingerprint import task as fingerprint
from flownb.fingerprint.cache import Remembering
from flownb.fingerprint.dag import Fingerprints
from flownb.fingerprint.values import Incomparable
from flownb.model.errors import AirflowNotFoundException, FlownbError
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.runtime import Access
from flownb.model.states import State
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.xcom_arg import RETURN_KEY, SKIP_KEY
from flownb.model.workflow import Workflow
from flownb.source.task_cells.operator import CellTask
from flownb.staleness.known import Known
from flownb.staleness.reasons import Cause, Reason, changed
from flownb.staleness.results import latest_results
from flownb.store import files, run_variables
from flownb.store.database import Store
from flownb.store.results import Result

NOT_RUN = Reason(Cause.NOT_RUN, "has not run")


class StalenessReport(Fingerprints):
    """Weighs the stored results of `task_ids`, which include all that is upstream of them, for one date and conf."""

    def __init__(
        self,
        dag: Workflow,
        run: RunRecord,
        store: Store,
        access: Access,
        task_ids: AbstractSet[str],
        refresh: Collection[str] = (),
        replaced: Collection[str] = (),
        known: Known | None = None,
    ) -> None:
        self.run, self.access, self._store = run, access, store
        taker, results = Remembering(dag), latest_results(store, run, task_ids, known.results if known else None)
        self.results = results.by_task
        if known:
            known.update(results, taker)
        doubtful = task_ids - known.fresh if known else task_ids
        super().__init__(dag, taker, doubtful)
        self._uses: dict[str, str | None] = {}
        #: The tasks that are stale for a reason of their own, each with a phrase that follows "which".
        self.causes = {
            task_id: Reason(Cause.REFRESHED, "is to be refreshed") for task_id in refresh if task_id in task_ids
        }
        self.causes |= {task_id: Reason(Cause.MOCKED, "is mocked") for task_id in replaced if task_id in task_ids}
        for task_id in doubtful:
            if task_id in self.causes:
                continue
            if cause := self._cause(task_id):
                self.causes[task_id] = cause
            elif known and _depends_only_on_code(self.results[task_id]):
                known.add_fresh(task_id, taker)
        self.stale = dag.reach(self.causes).union(self.causes).intersection(task_ids) if self.causes else set()

    def reason(self, task_id: str) -> Reason:
        """Why a task in `stale` is there."""
        if task_id in self.causes:
            return self.causes[task_id]
        return Reason(Cause.FOLLOWS, f"follows {min(self.dag.upstream[task_id] & self.stale)}, which is not fresh")

    def _cause(self, task_id: str) -> Reason | None:
        result = self.results.get(task_id)
        if result is None:
            return NOT_RUN
        if not result.succeeded:
            return Reason(Cause.FAILED, "did not succeed when it last ran")
        task, now = self.dag.task_dict[task_id], self._taken.get(task_id) or self.current(task_id)
        if result.fingerprint != now and not result.is_pulled:  # What a server made is the point of pulling it.
            return _difference(task, result.fingerprint, now)
        for before in self.dag.upstream[task_id]:
            other = self.results.get(before)
            if other and (other.run_key > result.run_key or (other.ended_after(result) and result.records[0].end)):
                return changed(f"{before} has run again since")
        if result.files and (damage := files.first_damage(self._store.files, result.files)):
            return changed(f"the file that holds its output is {damage}")
        record = result.records[0]
        if record.xcoms and SKIP_KEY in record.xcoms and _cuts_off_too_little(task, record.xcoms[SKIP_KEY]):
            return changed("the tasks that it skips changed")
        if isinstance(task, CellTask) and (variable := not_stored(record, task)):
            return Reason(Cause.INCOMPLETE, f"ran before any task read {variable}, so it did not store that")
        for name, then in result.uses.items():
            if name == "uncounted:":
                return Reason(Cause.UNCERTAIN, f"may be stale: it reads over {MOST_FILES:,} files")
            if what := self._changed_use(task, name, then):
                return changed(what)
        return None

    def _changed_use(self, task: BaseOperator, name: str, then: str) -> str | None:
        kind, _, what = name.partition(":")
        if kind in ("spare", "wrote"):
            return None
        if kind in outside.READERS:
            return self._changed_outside(task, name, then)
        if kind == "changed":
            return (
                f"it changes {what} in place"
                if isinstance(task, CellTask) and what in task.handover.read_later
                else None
            )
        if kind == "xcom":
            is_upstream = not what or what in task.upstream_task_ids or what in task.get_flat_relative_ids(True)
            return None if is_upstream else f"it pulls from {what}, which is not upstream of it"
        if kind == "params":
            now = _digest_now(lambda: task.params.merged(self.run.conf).validate())
            return None if now == then else "its params changed"
        if kind not in _READERS:
            return "it reads other runs"
        if name not in self._uses:
            self._uses[name] = _digest_now(lambda: _READERS[kind](what, self), kind == "file")
        return None if self._uses[name] == then else f"the {kind} {os.path.basename(what)} changed"

    def _changed_outside(self, task: BaseOperator, name: str, then: str) -> str | None:
        if name not in self._uses:
            own_folder = project.task_folder(self.dag.fileloc) if name == "folder:" else None
            self._uses[name] = outside.digest(str(own_folder)) if own_folder else outside.digest_now(name)
        kind, _, what = name.partition(":")
        if self._uses[name] == then or (kind == "path" and self._is_as_left_by_later_task(task, what)):
            return None
        if kind == "environment":
            return f"the environment variable {what} changed" if what else "the environment changed"
        if kind == "folder":
            return "the working directory changed"
        is_one_file = kind == "path" and not (os.path.isdir(what) or outside.is_pattern(what))
        return f"the file {os.path.basename(what)} changed" if is_one_file else f"the files in {_shown(what)} changed"

    def _is_as_left_by_later_task(self, task: BaseOperator, database: str) -> bool:
        """A DAG often loads its results into the database file that it reads. That alone outdates nothing."""
        if not outside.is_database(database):
            return False
        written = (result.uses.get(f"wrote:{database}") for result in self._later_results(task))
        return self._uses[f"path:{database}"] in written

    def _later_results(self, task: BaseOperator) -> Iterable[Result]:
        later = self.dag.reach([task.task_id])
        results = latest_results(self._store, self.run, later).by_task
        return [result for task_id, result in results.items() if task_id in later]

    def cause_above(self, task_id: str, among: Collection[str]) -> str:
        """The first task, from the top, whose staleness reaches this one."""
        above = self.dag.reach([task_id], upstream=True) | {task_id}
        causes = above.intersection(self.causes, among)
        real = {each for each in causes if self.causes[each].cause is not Cause.MOCKED} or causes
        return next((task.task_id for task in self.dag.topological_sort() if task.task_id in real), task_id)

    def records(self, task_ids: Iterable[str]) -> list[TaskRecord]:
        """Shared with later reports: read them, and don't change them."""
        found = (record for task_id in task_ids for record in self.results[task_id].records)
        return [without_spares(each, self.dag.task_dict.get(each.task_id)) if each.uses else each for each in found]

    def reuse_note(self, task_ids: Collection[str]) -> list[str]:
        """What was reused and how old it is, since data outside the DAG may have moved on."""
        if not task_ids:
            return []
        oldest = next(task_id for task_id in self.results if task_id in task_ids)
        age = _age(time.time() - self.results[oldest].end)
        what = (
            f"{oldest}, from {age} ago"
            if len(task_ids) == 1
            else f"{len(task_ids)} tasks, the oldest ({oldest}) from {age} ago"
        )
        return [
            f'Reused {what}. Outside data other than local files is not tracked. To run it again: refresh=["{oldest}"].'
        ]


def _depends_only_on_code(result: Result) -> bool:
    """Files, Variables and the like may change at any time."""
    return not (result.files or result.is_pulled) and all(name.startswith("spare:") for name in result.uses)


def _connection(conn_id: str, access: Access) -> object:
    from flownb.secrets import connections

    # Only its address is read, so it need not have been allowed.
    allowed = access._replace(allow=frozenset({access.redirect.get(conn_id, conn_id)}))
    try:
        return connections.target(connections.get_connection(conn_id, allowed))
    except AirflowNotFoundException:
        return None


#: How to read again each kind of thing in `TaskRecord.uses`.
_READERS: dict[str, Callable[[str, StalenessReport], object]] = {
    "variable": lambda key, report: run_variables.get(report.run.setup, key),
    "connection": lambda conn_id, report: _connection(conn_id, report.access),
    "file": lambda path, _: Path(path).read_text(encoding="utf-8"),
}


def _shown(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)


def _digest_now(read: Callable[[], object], is_template: bool = False) -> str | None:
    try:
        value = read()
    except (FlownbError, OSError, ValueError):
        return None
    return digest(value) if is_template else outside.digest(value)


def _difference(task: BaseOperator, before: str | None, now: str | Exception) -> Reason:
    if isinstance(now, Incomparable):
        return Reason(Cause.UNCERTAIN, f"may be stale: it uses {now} and flownb can't tell whether that has changed")
    if isinstance(now, Exception):
        return Reason(Cause.REFUSED, f"can't run: {str(now).rstrip('.')}")
    if before is None:
        return Reason(Cause.NOT_REAL, "last ran on mocked or hand-made values, or under the scheduler")
    own = getattr(getattr(task, "python_callable", None), "__name__", None)
    words = {fingerprint.ARGUMENTS: "its arguments or upstream tasks", own: "its code"}
    names = [words.get(name, name) for name in fingerprint.changes(before, now)][:3]
    return changed(f"{' and '.join(names) or 'something that it uses'} changed")


def _cuts_off_too_little(task: BaseOperator, decision: str) -> bool:
    """A short circuit stores the ids that it skipped, and tasks may have been added after it since."""
    if '"skipped"' not in decision:
        return False
    whole = getattr(task, "ignore_downstream_trigger_rules", False)
    after = task.get_flat_relatives() if whole else task.downstream_list
    return any(not each.is_teardown and json.dumps(each.task_id) not in decision for each in after)


def not_stored(record: TaskRecord, task: BaseOperator) -> str | None:
    """A variable of a task cell's that another has begun to read since it ran."""
    if not isinstance(task, CellTask) or record.state is not State.SUCCESS or record.origin == "mocked":
        return None
    missing = task.handover.outputs.difference(record.xcoms or ())
    return min(missing) if missing else None


def without_spares(record: TaskRecord, task: BaseOperator | None) -> TaskRecord:
    """A tested task cell stores all its variables. Other tasks get only those that a whole run would have stored."""
    if not (record.uses and record.xcoms and isinstance(task, CellTask)):
        return record
    outputs = task.handover.outputs
    xcoms = {key: text for key, text in record.xcoms.items() if key in outputs or f"spare:{key}" not in record.uses}
    if len(xcoms) < len(record.xcoms):
        if not outputs:
            del xcoms[RETURN_KEY]
        elif xcoms[RETURN_KEY].startswith("{"):  # A long one lies in a file, and is left whole.
            returned = json.loads(xcoms[RETURN_KEY])
            xcoms[RETURN_KEY] = json.dumps({key: value for key, value in returned.items() if key in outputs})
    return replace(record, xcoms=xcoms)


def _age(seconds: float) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    return next((f"{seconds // size:.0f} {unit}" for unit, size in units if seconds >= 2 * size), f"{seconds:.0f} s")
