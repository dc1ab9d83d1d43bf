"""What a view knows of one DAG: its outline, and the results that colour it."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from flownb.model.records import PARTIAL, RunRecord, TaskRecord
from flownb.model.states import DagRunType
from flownb.model.workflow import Workflow
from flownb.source import history
from flownb.store import overview
from flownb.store.database import open_store
from flownb.views.format import task_state
from flownb.views.state import queries
from flownb.views.state.outline import outline_of, still_holds
from flownb.views.state.status import Status, status_of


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
        self.records[index], self._counted[index] = record, task_state(record)
        self._counts[self._counted[index]] += 1
        self._origins.add(record.origin or "")
        self.noted = record if record.notes else self.noted

    def status(self) -> Status:
        return status_of(self._counts, self._origins)


class Tracker:
    """One run, with the later tests of its date laid over it. Unless it is pinned, that is the run last worked on."""

    def __init__(
        self, dag: Workflow, run: RunRecord | None = None, records: Iterable[TaskRecord] | None = None
    ) -> None:
        self.dag = dag
        self.outline = outline_of(dag)
        self._revision = dag.revision
        #: Of the run and the tests on show, the one that was last started.
        self.run: RunRecord | None = None
        #: The run on show that is not just a test of one task.
        self.whole_run: RunRecord | None = None
        self.is_pinned = False
        self.shows_tests = True
        #: The latest of each task, and those of the whole run alone.
        self.results: dict[str, Result] = {}
        self._own_results: dict[str, Result] = {}
        self.statuses: dict[str, Status] = {}
        self.stale: dict[str, str] = {}
        #: How many runs and tests of the DAG it has heard start, on show or not.
        self.starts = 0
        self._shown: dict[int, RunRecord] = {}
        self._heard: set[int] = set()
        self.show(run, records)

    def show(self, run: RunRecord | None, records: Iterable[TaskRecord] | None = None) -> None:
        """Pin a run as it is, without tests. With None, follow the latest."""
        self.is_pinned, self.shows_tests = run is not None, run is None
        if run:
            self._forget(run)
            self._adopt(run, queries.records(run) if records is None else records)
        else:
            self._read(history.latest(self.dag))

    def pick(self, run: RunRecord) -> None:
        """Pin a run to work on: the tests of its date are laid over it."""
        self.is_pinned = self.shows_tests = True
        self._read(run)

    def follow(self, dag: Workflow) -> None:
        """Take the DAG as it is now. `outline` stays the same object unless the shape has changed."""
        is_same = dag is self.dag and still_holds(self.outline, dag, self._revision)
        self.dag, self._revision = dag, dag.revision
        if not is_same and (outline := outline_of(dag)) != self.outline:
            self.outline, self.statuses = outline, {}
            self._restate(self.results)

    def catch_up(self) -> None:
        """Look for a run that another process has made or changed."""
        latest = None if self.is_pinned or self.running() else history.latest(self.dag)
        if latest and (latest.key not in self._shown or self._shown[latest.key].end != latest.end):
            self._read(latest)

    def mark_stale(self, reasons: dict[str, str]) -> None:
        changed, self.stale = reasons.keys() ^ self.stale.keys(), reasons
        self._restate(changed)

    def reread_foreign(self) -> None:
        """Read the store again if a run on show is going and sends no news, as one in another process does."""
        if self.run and any(run.key not in self._heard for run in self.running()):
            pinned = open_store().run_by_key((self.whole_run or self.run).key) if self.is_pinned else None
            self.pick(pinned) if pinned and self.shows_tests else self.show(pinned)

    def absorb(self, changes: Iterable[Change]) -> None:
        for run, records, is_start in changes:
            self.starts += is_start
            if is_start and self._follows(run):
                if run.run_type is not DagRunType.TEST:
                    self._forget(run)
                elif not _same_date(run, self.run):
                    self._read(run)
                self._adopt(run, records)
            elif run.key in self._shown:
                self._update(run)
                self._take(run, records)
            if run.key in self._shown:
                self._heard.add(run.key)

    def running(self) -> list[RunRecord]:
        return [run for run in self._shown.values() if run.state == "running"]

    def tested(self) -> list[str]:
        """The tasks whose result on show is from a test."""
        shown = self.outline.tasks.keys() & self.results.keys()
        return [task for task in self.outline.tasks if task in shown and self.results[task].run.run_type == "test"]

    def _follows(self, run: RunRecord) -> bool:
        is_test_on_show = self.shows_tests and run.run_type is DagRunType.TEST and _same_date(run, self.run)
        return not self.is_pinned or run.key in self._shown or is_test_on_show

    def _read(self, run: RunRecord | None) -> None:
        """Show what the store has for the date of this run or test."""
        self._forget(run)
        if run is None:
            return
        store = open_store()
        store.mark_orphans()
        under = (overview.run_under(store, run) if run.run_type is DagRunType.TEST else None) or run
        self._adopt(store.run_by_key(under.key) or under, store.tasks(under.key))
        for key, task_ids in overview.tests_after(store, under).items():
            if test := store.run_by_key(key):
                self._adopt(test, store.tasks(key, task_ids))
        if under is not run:
            self._adopt(store.run_by_key(run.key) or run, ())

    def _forget(self, coming: RunRecord | None) -> None:
        """What is stale stays so on the same date, until it runs again."""
        self.stale = self.stale if coming and _same_date(coming, self.run) else {}
        self.run = self.whole_run = None
        self.results, self._own_results, self.statuses, self._shown, self._heard = {}, {}, {}, {}, set()

    def _adopt(self, run: RunRecord, records: Iterable[TaskRecord]) -> None:
        ended = [key for key, shown in self._shown.items() if shown is not self.whole_run and shown.state != "running"]
        for key in ended:
            del self._shown[key]
        self.run = run
        self._update(run)
        self._take(run, records)

    def _update(self, run: RunRecord) -> None:
        self._shown[run.key] = run
        self.run = run if self.run and self.run.key == run.key else self.run
        self.whole_run = self.whole_run if run.run_type is DagRunType.TEST else run

    def _take(self, run: RunRecord, records: Iterable[TaskRecord]) -> None:
        changed = set()
        for record in records:
            task_id, result = record.task_id, self.results.get(record.task_id)
            if run is self.whole_run:
                own = self._own_results.get(task_id) or self._own_results.setdefault(task_id, Result(run))
                own.put(record)
                self.results.setdefault(task_id, own)
            elif result and result.run.key == run.key:
                result.put(record)
            elif result is None or _replaces(record, run, result):
                self.results[task_id] = Result(run)
                self.results[task_id].put(record)
            changed.add(task_id)
            if record.origin != "reused" and record.start and run.start and record.start >= run.start:
                self.stale.pop(task_id, None)
        self._restate(changed)

    def _restate(self, task_ids: Iterable[str]) -> None:
        for task_id in task_ids:
            if task_id in self.results and task_id in self.outline.tasks:
                self.statuses[task_id] = self._status(task_id)

    def _status(self, task_id: str) -> Status:
        result, own = self.results[task_id], self._own_results.get(task_id)
        status = result.status()
        # Only a result can be stale, and a mocked one is better described as that.
        if task_id in self.stale and status.state in ("success", "skipped") and status.mark != "mocked":
            return status._replace(mark="stale")
        if own and own is not result and not status.mark and status.state not in ("running", own.status().state):
            return status._replace(mark="tested")
        return status


def _replaces(record: TaskRecord, test: RunRecord, earlier: Result) -> bool:
    """A test also holds the results that it reads or mocks, and that of one mapped instance is not the task's."""
    has_run = record.state is not None and not record.origin
    return has_run and record.fingerprint != PARTIAL and test.key > earlier.run.key


def _same_date(one: RunRecord, other: RunRecord | None) -> bool:
    return other is not None and one.logical_date == other.logical_date
