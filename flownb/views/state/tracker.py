"""What a view knows of one DAG: its outline, and the results that colour it."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunType
from flownb.model.workflow import Workflow
from flownb.source import history
from flownb.views.state import queries
from flownb.views.state.outline import outline_of
from flownb.views.state.status import Status, status_of

_TESTS_RECALLED = 50


class Change(NamedTuple):
    """News from the engine. At the start of a run, the records are all that it has."""

    run: RunRecord
    records: Collection[TaskRecord]
    is_start: bool = False


class Result:
    """One task's instances in one run. Counts are kept up as they change, since a mapped task may have a million."""

    def __init__(self, run: RunRecord) -> None:
        self.run = run
        self.records: dict[int, TaskRecord] = {}
        #: One of the records that have notes.
        self.noted: TaskRecord | None = None
        self._counted: dict[int, str] = {}
        self._counts: Counter[str] = Counter()
        self._origins: set[str] = set()

    def put(self, record: TaskRecord) -> None:
        index = record.map_index
        if index < 0 and self.records and -1 not in self.records:
            return
        for replaced in {index, -1} & self.records.keys():
            self._counts[self._counted.pop(replaced)] -= 1
            del self.records[replaced]
        self.records[index], self._counted[index] = record, str(record.state or "none")
        self._counts[self._counted[index]] += 1
        self._origins.add(record.origin or "")
        self.noted = record if record.notes else self.noted

    def status(self, is_stale: bool) -> Status:
        status = status_of(self._counts, self._origins)
        # Only a result can be stale, and a mocked one is better described as that.
        has_result = status.state in ("success", "skipped") and status.mark != "mocked"
        return status._replace(mark="stale") if is_stale and has_result else status


class Tracker:
    """Follows the DAG's latest run, with later tests of the same date laid over it, unless it is pinned to one run."""

    def __init__(
        self, dag: Workflow, run: RunRecord | None = None, records: Iterable[TaskRecord] | None = None
    ) -> None:
        self.dag = dag
        self.outline = outline_of(dag)
        self._revision = dag.revision
        self.run: RunRecord | None = None
        """The run that was last started, of those on show."""
        self.is_pinned = False
        self.results: dict[str, Result] = {}
        self.statuses: dict[str, Status] = {}
        self._shown: dict[int, RunRecord] = {}
        self.stale: dict[str, str] = {}
        self._heard: set[int] = set()
        self._newest = 0
        self.show(run, records)

    def show(self, run: RunRecord | None, records: Iterable[TaskRecord] | None = None) -> None:
        """Pin a run, or with None follow the latest."""
        self.is_pinned = run is not None
        self._forget()
        if run:
            self._adopt(run, queries.records(run) if records is None else records)
            return
        recent = history.runs_of(self.dag, tests=True, limit=_TESTS_RECALLED)
        self._newest = recent[0].key if recent else 0
        wanted = []
        for earlier in recent:
            if not _same_date(earlier, recent[0]):
                break
            wanted.append(earlier)
            if earlier.run_type is not DagRunType.TEST:
                break
        for earlier in reversed(wanted):
            self._adopt(earlier, queries.records(earlier))

    def follow(self, dag: Workflow) -> None:
        """Take the DAG as it is now. `outline` stays the same object unless the shape has changed."""
        if dag is self.dag and dag.revision == self._revision:
            return
        self.dag, self._revision = dag, dag.revision
        if (outline := outline_of(dag)) != self.outline:
            self.outline, self.statuses = outline, {}
            self._restate(self.results)

    def catch_up(self) -> None:
        """Look for a run that another process has made."""
        latest = [] if self.is_pinned else history.runs_of(self.dag, tests=True, limit=1)
        if latest and latest[0].key > self._newest:
            self.show(None)

    def mark_stale(self, reasons: dict[str, str]) -> None:
        changed, self.stale = reasons.keys() ^ self.stale.keys(), reasons
        self._restate(changed)

    def reread_foreign(self) -> None:
        """Read the store again if a run on show is going and sends no news, as one in another process does."""
        if any(run.key not in self._heard for run in self.running()):
            current = {run.key: run for run in history.runs_of(self.dag, tests=True, limit=_TESTS_RECALLED)}
            self.show(current.get(self.run.key) if self.is_pinned and self.run else None)

    def absorb(self, changes: Iterable[Change]) -> None:
        for run, records, is_start in changes:
            self._newest = max(self._newest, run.key)
            if is_start and (run.key in self._shown or not self.is_pinned):
                if run.run_type is not DagRunType.TEST or not (self.run and _same_date(run, self.run)):
                    self._forget()
                self._adopt(run, records)
            elif run.key in self._shown:
                self._shown[run.key] = run
                self.run = run if self.run and self.run.key == run.key else self.run
                self._take(run, records)
            if run.key in self._shown:
                self._heard.add(run.key)

    def running(self) -> list[RunRecord]:
        return [run for run in self._shown.values() if run.state == "running"]

    def whole_run(self) -> RunRecord | None:
        """The run on show that is not just a test of one task."""
        return next((run for run in self._shown.values() if run.run_type is not DagRunType.TEST), None)

    def _forget(self) -> None:
        self.run, self.results, self.statuses, self._shown, self.stale = None, {}, {}, {}, {}
        self._heard = set()

    def _adopt(self, run: RunRecord, records: Iterable[TaskRecord]) -> None:
        self.run = self._shown[run.key] = run
        self._take(run, records)
        in_use = {result.run.key for result in self.results.values()}
        self._shown = {key: shown for key, shown in self._shown.items() if key in in_use or shown is run}

    def _take(self, run: RunRecord, records: Iterable[TaskRecord]) -> None:
        changed = set()
        for record in records:
            result = self.results.get(record.task_id)
            if result and result.run.key != run.key and (result.run.key > run.key or record.origin == "reused"):
                continue
            if not result or result.run.key != run.key:
                result = self.results[record.task_id] = Result(run)
            result.put(record)
            changed.add(record.task_id)
            if record.origin != "reused" and record.start and run.start and record.start >= run.start:
                self.stale.pop(record.task_id, None)
        self._restate(changed)

    def _restate(self, task_ids: Iterable[str]) -> None:
        for task_id in task_ids:
            if task_id in self.results and task_id in self.outline.tasks:
                self.statuses[task_id] = self.results[task_id].status(task_id in self.stale)


def _same_date(one: RunRecord, other: RunRecord) -> bool:
    return one.logical_date == other.logical_date
