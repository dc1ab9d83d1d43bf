"""`DagRun`: one run of a DAG, finished or going."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Self, Unpack

from flownb.api import display, registry
from flownb.api.runs import interrupts, launch, options
from flownb.api.taskinstance import TaskInstance
from flownb.engine import events
from flownb.engine.task.accessors import instant
from flownb.model.dialect import DIALECTS
from flownb.model.errors import FlownbError, TaskNotFound
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunState
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.secrets.masking import remember_within
from flownb.staleness import edits, reuse
from flownb.store.database import Store
from flownb.store.xcom.codec import Codec
from flownb.views import hints

if TYPE_CHECKING:
    from pandas import DataFrame

    from flownb.api.dag import DAG
    from flownb.engine.runner import Runner
    from flownb.views.widget.widget import GraphView

_SECONDS_TO_STOP = 2


class DagRun:
    """What `dag.run()` returns, and `dag.get_run()` finds after a restart."""

    def __init__(
        self,
        dag: DAG,
        record: RunRecord,
        store: Store,
        runner: Runner | None = None,
        how: Mapping[str, Any] | None = None,
    ) -> None:
        self.dag = dag
        self.store = store
        self.codec = Codec(DIALECTS[record.dialect], store.files)
        self.dag_id = record.dag_id
        self.run_id = record.run_id
        self.run_type = record.run_type
        self.conf = record.conf
        self.logical_date = record.logical_date
        self.data_interval_start = record.data_interval_start
        self.data_interval_end = record.data_interval_end
        #: With `follow=True`, the runs that its assets triggered, directly or not.
        self.followed: list[DagRun] = []
        #: The arguments that this object's run was given. The store has most of them, but not `allow` or a client.
        self._how = how or {}
        self._record = record
        #: Where it was asked for, and so whose syntax its hints have when it is shown.
        self._place = hints.place.get()
        if record.conf:
            remember_within(record.conf, f"the conf of a run of {record.dag_id}")  # An XCom may repeat a password.
        self._runner = runner

    @property
    def runner(self) -> Runner | None:
        """The `Runner` in this process that has the run's present state in memory. None if only the store has it."""
        runner = launch.active.get((self.store.home, self._record.key), self._runner)
        self._runner = None if runner and runner.done.is_set() and self.store.has_changed(runner.run) else runner
        return self._runner

    @property
    def record(self) -> RunRecord:
        runner = self.runner
        self._record = runner.run if runner else self.store.run_by_key(self._record.key) or self._record
        return self._record

    def records(self, task_id: str | None = None) -> list[TaskRecord]:
        """Its task instances, or one task's, in the DAG's order."""
        if runner := self.runner:
            nodes = runner.plan.nodes
            chosen = nodes.values() if task_id is None else [nodes[task_id]] if task_id in nodes else []
            return [record for node in chosen for record in list(node.instances.values())]
        position = {name: index for index, name in enumerate(self.dag.task_dict)}
        stored = self.store.tasks(self._record.key, None if task_id is None else [task_id])
        if self.state not in ("success", "failed"):
            # A task is stored when it starts or is decided, so a run that is not over has some still to come.
            wanted = position.keys() if task_id is None else position.keys() & {task_id}
            to_come = wanted - {record.task_id for record in stored}
            stored += [TaskRecord(name, -1, self.dag.task_dict[name].operator_name) for name in to_come]
        return sorted(stored, key=lambda record: position.get(record.task_id, len(position)))

    @property
    def state(self) -> DagRunState:
        """Equal to Airflow's text: `run.state == "success"`. Ours has `stopping` and `interrupted` too."""
        record, runner = self.record, self._runner
        is_stopping = runner and runner.is_stopping and record.state is DagRunState.RUNNING
        return DagRunState.STOPPING if is_stopping else record.state

    @property
    def failed(self) -> bool:
        ended_badly = self.state in (DagRunState.FAILED, DagRunState.INTERRUPTED)
        return ended_badly or any(run.failed for run in self.followed)

    @property
    def is_rehearsal(self) -> bool:
        """Whether it has mocks, redirects or hand-made inputs, or was pulled. Real runs don't see a rehearsal.

        >>> sales.run(mock={"total": 0}).is_rehearsal
        True
        """
        return self.record.setup.is_rehearsal

    @property
    def start_date(self) -> datetime | None:
        return instant(self.record.start)

    @property
    def end_date(self) -> datetime | None:
        return instant(self.record.end)

    @property
    def duration(self) -> timedelta | None:
        start, end = self.start_date, self.end_date
        return end - start if start and end else None

    @property
    def notes(self) -> list[str]:
        """What to know beside the result, such as the callbacks that were not called."""
        of_tasks = (f"{record.task_id}: {note}" for record in self.records() for note in record.notes or ())
        return list(dict.fromkeys([*self.record.notes, *of_tasks]))

    @property
    def task_instances(self) -> DataFrame:
        """A row for each task instance: its state, tries, times and error."""
        from flownb.views import frames

        return frames.task_instances(self.records())

    @property
    def xcoms(self) -> DataFrame:
        """A row for each XCom, with secrets masked."""
        from flownb.views import frames

        return frames.xcoms(self.records(), self.codec)

    def get_task_instances(self, state: str | Iterable[str] | None = None) -> list[TaskInstance]:
        wanted = options.names(state)
        return [TaskInstance(self, record) for record in self.records() if not wanted or record.state in wanted]

    def get_task_instance(self, task_id: str, map_index: int = -1) -> TaskInstance:
        """One task's result: `run.get_task_instance("total").error`."""
        return self._instances(task_id, map_index)[0]

    def output(self, task_id: str, key: str = RETURN_KEY, map_index: int | None = None) -> Any:
        """What a task returned, or pushed under `key`. For a mapped task, a list: `run.output("total")`."""
        found = self._instances(task_id, map_index)
        if found[0].map_index >= 0 and map_index is None:
            return [ti.xcom(key) for ti in found if key in (ti.record.xcoms or ())]
        ti = found[0]
        if ti.failed and key not in (ti.record.xcoms or ()):
            reason = f"it failed with {ti.error}" if ti.error else f"its state is {ti.state or 'none'}"
            raise FlownbError(f"{task_id} has no output in this run: {reason}")
        return ti.xcom(key)

    def log(self, task_id: str, map_index: int | None = None) -> str:
        """What a task printed and logged, with any traceback: `print(run.log("total"))`."""
        found = self._instances(task_id, map_index)
        if len(found) == 1:
            return found[0].log
        return "".join(f"--- {task_id}[{ti.map_index}] ---\n{log}" for ti in found if (log := ti.log))

    def _instances(self, task_id: str, map_index: int | None) -> list[TaskInstance]:
        records = self.records(task_id)
        if not records:
            self.dag.get_task(task_id)
            raise TaskNotFound(f"{task_id} was no part of the run {self.run_id}.")
        chosen = [TaskInstance(self, record) for record in records if map_index in (None, record.map_index)]
        if not chosen:
            first, last = records[0].map_index, records[-1].map_index
            has = "is not mapped, so give no map_index" if last < 0 else f"takes a map_index from {first} to {last}"
            raise TaskNotFound(f"In this run {task_id} {has}.")
        return chosen

    def wait(self, timeout: float | None = None) -> Self:
        """Block until a background run ends, or for `timeout` seconds: `dag.run(background=True).wait().state`."""
        if runner := self.runner:
            with interrupts.explained(lambda: f"Stopped waiting. {self.run_id} goes on until run.stop()."):
                runner.done.wait(timeout)
        return self

    def stop(self) -> Self:
        """Stop a background run. It can be resumed once it reads as `interrupted`, no longer as `stopping`."""
        if runner := self.runner:
            runner.stop()
        elif self.state is DagRunState.RUNNING:
            raise FlownbError(f"Another process is running {self.run_id}. Stop it there.")
        while runner and not runner.done.wait(0.05) and not runner.is_stopping:
            pass
        return self.wait(_SECONDS_TO_STOP)

    def clear(self, *task_ids: str | Iterable[str], downstream: bool = True, map_index: int | None = None) -> Self:
        """Forget the results of these tasks (of all, if none is named) and of those that follow them.

        `resume` then runs them again, and keeps the rest: `run.clear("total").resume()`.
        """
        from flownb.api import clearing

        self._take_over()
        records = self.records()
        named = {
            ti.task_id for group in task_ids for name in options.names(group) for ti in self._instances(name, map_index)
        }
        chosen = [r for r in records if (r.task_id in named or not task_ids) and map_index in (None, r.map_index)]
        clearing.clear(self.dag, records, chosen, downstream)
        record = self.record
        record.state, record.end = DagRunState.QUEUED, None
        with self.store.transaction():
            self.store.replace_tasks(record.key, records)
            self.store.save_run(record)
        for listener in events.listeners:
            listener.run_changed(record, records)
        return self

    def resume(self, *, background: bool = False, **how: Unpack[options.How]) -> Self:
        """Run what failed, was cleared or never ran, with the DAG as it is now, and with the run's mocks and redirects.

        A task that succeeded runs again if it was edited since and the rest of the run reads its output. The options
        are those of `DAG.run`, and add to those that the run was made with.

        >>> sales.run("2025-03-10").resume()
        """
        from flownb.api.runs import resume

        self._take_over()
        record, records = self.record, self.records()
        given = {**self._repeated(record, how), **how}
        chosen = options.for_run(self.dag, record, given)
        mocked = [*chosen.mock, *(task.task_id for task in records if task.origin == "mocked")]
        chosen.fingerprints, chosen.kept = reuse.fingerprints(self.dag, mocked), records
        edited = edits.since(self.dag, records, made_here=record.key in self.store.made_here)
        record.notes = resume.clear_unfinished(self.dag, self.store, records, chosen.mock, edited)
        self._how = given
        record.start = None  # As on Airflow, so that its duration leaves out the time in which it lay idle.
        self._runner = launch.start(self.dag, record, chosen, background, self.store)
        return self

    def compare(self, other: DagRun | TaskInstance | str | None = None) -> DataFrame:
        """A row for each state and XCom that differs in another run, DataFrames by row and column.

        other: a run, its id, the result of `test_task`, or the address of a run on a real Airflow. By default a pulled
            run's original as the server has it now, or else the run before this one.

        >>> sales.run().compare(sales.run()).empty
        True
        """
        from flownb.api import comparing

        return comparing.differences(self, other)

    def _repeated(self, record: RunRecord, how: options.How) -> dict[str, Any]:
        """Those of this object's earlier arguments that the store could not keep."""
        names = ["allow", *([] if "executor" in how or record.setup.execution else ["executor", "workers", "fresh"])]
        repeated = {name: value for name, value in self._how.items() if name in names}
        mocks = self._how.get("mock") or {}
        # An exception, for one, is stored only as its class and its message.
        inexact = {task_id for task_id, stored in record.setup.mocks.items() if not isinstance(stored, str)}
        if exact := {task_id: mocks[task_id] for task_id in inexact & mocks.keys() & self.dag.task_dict.keys()}:
            repeated["mock"] = exact
        return repeated

    def _take_over(self) -> None:
        """Go by the store from here on, since another object or process may have changed the run."""
        self._runner = None
        if self.state is DagRunState.STOPPING:
            raise FlownbError(f"{self.run_id} is still stopping: a task's work has not ended. Wait with run.wait().")
        if self.state is DagRunState.RUNNING:
            raise FlownbError(f"{self.run_id} is still running. Wait for it, or stop it with run.stop().")
        if not self.store.run_by_key(self._record.key):
            raise FlownbError(f"{self.run_id} has been deleted by `flownb clean`. Run its date again.")
        self.dag = registry.latest(self.dag)
        launch.make_ready(self.dag)

    def as_json(self) -> dict[str, Any]:
        fields = "dag_id run_id state logical_date data_interval_start data_interval_end start_date end_date notes"
        tasks = [ti.as_row() for ti in self.get_task_instances()]
        more = {"is_rehearsal": self.is_rehearsal, "task_instances": tasks}
        return {name: getattr(self, name) for name in fields.split()} | more

    # Showing it

    def graph(self) -> GraphView:
        """The DAG's graph with this run's states: `run.graph()`."""
        return self.dag.graph(self)

    def gantt(self) -> GraphView:
        """When each of its tasks ran: `run.gantt()`."""
        return self.dag.gantt(self)

    def summary(self) -> str:
        """Its state, date, interval, notes and failures, as text: `print(run.summary())`."""
        from flownb.views.results.text import run_text

        with hints.read_in(self._place):
            return run_text(self.dag, self.record, self.records())

    def _repr_html_(self) -> str:
        from flownb.views.results.cards import run_card

        with hints.read_in(self._place):
            return run_card(self.dag, self.record, self.records())

    def _ipython_display_(self) -> None:
        from flownb.views import frontend
        from flownb.views.display import display as show

        if self.state == "running" and frontend.mode() != "text":
            show(self.dag._request(self))
        else:
            frontend.publish({"text/plain": self.summary(), "text/html": self._repr_html_()})

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        display.pretty(self, printer, self.summary)

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} {self.run_id}: {self.state}>"
