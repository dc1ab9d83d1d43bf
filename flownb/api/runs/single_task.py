"""Testing one task: find what it needs, reuse or run that, then run the task alone."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.api.dagrun import DagRun
from flownb.api.runs import launch, options
from flownb.api.taskinstance import MappedResult, TaskInstance
from flownb.engine.protocols import Job, RunOptions
from flownb.engine.runner import Runner
from flownb.engine.task import run as attempt
from flownb.engine.task.instance import RuntimeTaskInstance
from flownb.model import runtime, scope
from flownb.model.dates import When
from flownb.model.errors import FlownbError, listed
from flownb.model.records import PARTIAL, TaskRecord
from flownb.model.states import State
from flownb.model.tasks.operator import BaseOperator
from flownb.operators.calling import wants
from flownb.operators.python import CallsFunction
from flownb.secrets.masking import mask_value
from flownb.source import history
from flownb.source.task_cells import operator
from flownb.staleness import edits, known, reads, reuse
from flownb.staleness.reasons import Cause
from flownb.staleness.report import StalenessReport, without_spares
from flownb.store.database import open_store
from flownb.store.xcom.codec import Codec
from flownb.views.hints import variable_of

if TYPE_CHECKING:
    from flownb.api.dag import DAG

#: Trigger rules under which a task is meant to run after a failure.
_AFTER_FAILURE = frozenset(
    {"all_done", "all_failed", "one_failed", "one_done", "one_success", "always", "none_skipped"}
)


class UpstreamNeeded(FlownbError):
    """A task reads an output that is missing or stale."""

    def __init__(self, cause: str, fix: str = "", hint: str = "") -> None:
        super().__init__(f"{cause} Run it too: {fix}{hint}" if fix else cause)
        self.cause, self.hint = cause, hint


class Asked(NamedTuple):
    """The arguments of `DAG.test_task` that say what to test."""

    task_id: str
    logical_date: When | None
    conf: Mapping[str, Any] | None
    manual: bool
    dated: bool | None
    map_index: int | None
    upstream: bool
    refresh: Collection[str] = ()
    inputs: Mapping[str, Any] | None = None
    xcoms: Any = None


class SingleTaskTest:
    """A task that is ready to `run`, or to give its `arguments`.

    Making one finds the results before the task, and runs the tasks that lack one if that was asked for.
    """

    def __init__(self, dag: DAG, asked: Asked, how: options.How) -> None:
        self.dag, self.asked, self.task_id = dag, asked, asked.task_id
        self._known = known.take(dag)
        self.record = launch.new_test(dag, asked.logical_date, asked.conf, asked.manual, asked.dated, self._known)
        self.task = dag.get_task(asked.task_id)
        self.store = open_store()
        self.options = options.for_run(dag, self.record, how)
        self.options.retries = "never"
        is_mapped = self.task.get_needs_expansion()
        if not is_mapped and asked.map_index not in (None, -1):
            raise FlownbError(f"{asked.task_id} is not mapped, so it has no map_index.")
        self.map_index = asked.map_index if is_mapped else None
        #: The results that the task can read: those that were made for this test, and the fresh ones, by task.
        self.kept: list[TaskRecord] = []
        self._fresh: set[str] = set()
        #: The tasks before it that have no result fit to read.
        self.lacking: set[str] = set()
        #: The task and its neighbours: all of the DAG that its run has to plan.
        self._near: list[str] = []
        #: The tasks whose results are made up, or made from what is.
        self._unreal = set(self.options.mock)
        #: A task before it that had to run, and failed.
        self._failed: TaskRecord | None = None
        self._gather()

    def _gather(self) -> None:
        dag, asked, task_id, mocked = self.dag, self.asked, self.task_id, self.options.mock.keys()
        above = self._known.above(task_id) if self._known else dag.reach([task_id], upstream=True)
        refreshed = reuse.task_ids_in(dag, asked.refresh) - {task_id}
        for name in sorted(refreshed - above):
            raise FlownbError(f"{name} is not upstream of {task_id}, so refreshing it would change nothing here.")
        given = self._take_handmade(asked.inputs, asked.xcoms)
        self.report = StalenessReport(
            dag, self.record, self.store, self.options.access, above, refreshed, mocked, self._known
        )
        by_hand = bool(asked.inputs or given)
        self._unreal |= given | ({task_id} if by_hand else set())
        read = self._reads(given)
        self._near = [*read, *self._unreal, *dag.upstream[task_id], task_id, *dag.downstream[task_id]]
        if not by_hand and (asked.upstream or reads.mentions_a_pull(self.task)):
            read |= dag.upstream[task_id]
        due = self._needed(read | (dag.reach(refreshed) | refreshed) & above, given)
        if not (asked.upstream or refreshed or due <= mocked):
            missing = read & due
            raise self._refusal(min(missing - mocked or missing), due)
        unfit = self.report.stale | given
        fresh = self._fresh = above - unfit if unfit else above
        self.lacking = self.report.stale - due - given
        self.record.notes += self.report.reuse_note(fresh)
        if self.record.setup.pulled_from:
            self._note_edits_since_pull(fresh)
        if due:
            self._run_first(due)
        if stood_in := sorted((given | mocked) & above):
            self.record.notes.append(f"Mocked: {listed(stood_in)}. The result is not reused as a real one.")
        if not by_hand:
            self._note_lacking(read)

    def _take_handmade(self, inputs: Mapping[str, Any] | None, xcoms: Any) -> set[str]:
        if not (inputs or xcoms):
            return set()
        from flownb.api.runs import inputs as handmade

        if inputs:
            if self.task.is_mapped and self.map_index is not None:
                raise FlownbError(f"inputs gives {self.task_id} its item, so leave map_index out.")
            self.task = handmade.with_inputs(self.task, inputs)
        if xcoms:
            codec = Codec(self.dag.dialect, self.store.files)
            records = handmade.xcom_records(self.dag, xcoms, codec, self.record.notes)
            self.kept += [record for record in records if record.task_id != self.task_id]
        given = {record.task_id for record in self.kept}
        made_by_hand = dict.fromkeys(sorted(given), "XComs") | ({self.task_id: "inputs"} if inputs else {})
        self.record.setup = replace(self.record.setup, inputs=made_by_hand)
        return given

    def _reads(self, given: set[str]) -> set[str]:
        """The tasks whose outputs are its arguments."""
        found = reads.arguments_from(self.task)
        for source, key in sorted(found):
            self.dag.get_task(source)
            if source in given and not any(key in (each.xcoms or ()) for each in self.kept if each.task_id == source):
                raise FlownbError(
                    f'{self.task_id} reads the XCom {key!r} of {source}. Add ("{source}", "{key}") to xcoms.'
                )
        return {source for source, _ in found}

    def _needed(self, wanted: set[str], given: set[str]) -> set[str]:
        """The stale ones of these, and of what they need in turn. A mock needs nothing, unless it is mapped."""
        due: set[str] = set()
        todo = list(wanted)
        while todo:
            name = todo.pop()
            if name in self.report.stale and name not in due and name not in given:
                due.add(name)
                todo += () if self._stands_alone(name) else self.dag.upstream[name]
        return due

    def _stands_alone(self, task_id: str) -> bool:
        return task_id in self.options.mock and not self.dag.task_dict[task_id].get_needs_expansion()

    def _refusal(self, source: str, among: Collection[str]) -> UpstreamNeeded:
        report = self.report
        culprit = source if report.reason(source).cause is Cause.NOT_RUN else report.cause_above(source, among)
        why: str = report.reason(culprit)
        if report.reason(culprit).cause is Cause.NOT_RUN:
            day = self.record.logical_date and self.record.logical_date.astimezone(self.dag.timezone)
            why += f" for {day:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if day else " without a date"
            why += " with this conf" if self.record.conf else ""
        chain = source if culprit == source else f"{source}. That follows {culprit}"
        return UpstreamNeeded(
            f"{self.task_id} needs the output of {chain}, which {why}.", self._fix(), self._other_date()
        )

    def _other_date(self) -> str:
        latest = [] if self.report.results else history.runs_of(self.dag, tests=True, limit=1)
        if not (latest and latest[0].logical_date):
            return ""
        conf = f", conf={mask_value(latest[0].conf)}" if latest[0].conf else ""
        return f'\nThe latest stored results are for logical_date="{latest[0].logical_date.isoformat()}"{conf}.'

    def _fix(self) -> str:
        """The call that was made, with `upstream=True`."""
        date, conf, manual = self.asked.logical_date, self.asked.conf, self.asked.manual
        asked = {
            "logical_date": date and str(date),
            "conf": conf,
            "manual": manual or None,
            "dated": self.asked.dated,
            "map_index": self.map_index,
        }
        given = "".join(f"{name}={mask_value(value)!r}, " for name, value in asked.items() if value is not None)
        return f'{variable_of(self.dag)}.test_task("{self.task_id}", {given}upstream=True)'

    def _run_first(self, due: set[str]) -> None:
        chosen = replace(
            self.options, kept=[*self.kept, *self._reused()], only=due, forced=list(filter(self._stands_alone, due))
        )
        chosen.fingerprints = self.report.fingerprints_for(due, self._unreal - {self.task_id})
        with operator.testing():
            first = launch.start(self.dag, replace(self.record, notes=[]), chosen)
        made = [record for record in first.plan.records() if record.task_id in due]
        self.kept += [without_spares(record, self.dag.task_dict[record.task_id]) for record in made]
        self._near += due
        self._failed = next((record for record in made if record.state is State.FAILED), None)
        ran = [name for name in first.plan.nodes if name in due and name not in self.options.mock]
        notes = [f"{record.task_id}: {note}" for record in made for note in record.notes or ()]
        self.record.notes += [*([f"Ran first: {listed(ran)}."] if ran else []), *first.run.notes, *notes]

    def _reused(self, among: Iterable[str] | None = None) -> list[TaskRecord]:
        return self.report.records(self._fresh if among is None else self._fresh.intersection(among))

    def _note_edits_since_pull(self, reused: set[str]) -> None:
        pulled = self.report.records(name for name in reused if self.report.results[name].is_pulled)
        if edited := sorted(edits.since(self.dag, pulled, made_here=True).certain):
            self.record.notes.append(
                f"It has the server's output of {listed(edited)}, edited here since. "
                f'To use the new code: refresh=["{edited[0]}"].'
            )

    def _note_lacking(self, read: set[str]) -> None:
        if lacking := sorted(self.lacking & self.dag.upstream[self.task_id]):
            self.record.notes.append(
                f"It follows {listed(lacking)} without reading any output, so it ran although that has no fresh result."
                f" To run that first: {self._fix()}"
            )
        records = (each for each in (*self.kept, *self._reused(read)) if each.task_id in read)
        if skipped := [each.task_id for each in records if each.state is State.SKIPPED]:
            self.record.notes.append(f"It reads {listed(sorted(set(skipped)))}, which was skipped, and so gets None.")

    def run(self, background: bool = False) -> TaskInstance:
        dag, task_id = self.dag, self.task_id
        chosen = self._options_for_the_task()
        chosen.fingerprints = self.report.fingerprints_for([task_id], self._unreal)
        if self.map_index is not None:
            chosen.fingerprints = {task_id: PARTIAL}
        if self._failed and not (self.task.trigger_rule in _AFTER_FAILURE or self.task.is_teardown):
            return self._held_up(self._failed)
        with operator.testing():
            runner = launch.start(self._dag_with_the_task(), self.record, chosen, background, self.store)
        if self._known:
            self._known.tested(task_id, self.record, self.store)
        run = DagRun(dag, self.record, runner.store, runner)
        records = run.records(task_id)
        pulls = {name for record in records if record.error for name in record.uses or ()}
        for source in sorted(self.lacking):
            if f"xcom:{source}" in pulls:
                raise self._refusal(source, self.report.stale)
        first = next((record for record in records if record.state not in State.success_states), records[0])
        whole = self.map_index is None and first.map_index >= 0
        return (MappedResult if whole else TaskInstance)(run, first)

    def _options_for_the_task(self) -> RunOptions:
        alone = {self.task_id}
        kept = [*self.kept, *self._reused(self._near)]
        chosen = replace(self.options, kept=kept, only=alone, forced=alone, map_index=self.map_index)
        chosen.part, chosen.others = dict.fromkeys(self._near), lambda: self._reused(self._fresh.difference(self._near))
        chosen.unavailable = {name: f"It pulls from {name}, which has no fresh result." for name in self.lacking}
        return chosen

    def _dag_with_the_task(self) -> DAG:
        if self.task is self.dag.task_dict[self.task_id]:
            return self.dag
        other = copy(self.dag)
        other.task_dict = {**self.dag.task_dict, self.task_id: self.task}
        return other

    def _held_up(self, failed: TaskRecord) -> TaskInstance:
        record = TaskRecord(self.task_id, -1, self.task.operator_name, State.UPSTREAM_FAILED)
        record.error, record.exception = f"{failed.task_id} failed first: {failed.error}", failed.exception
        record.log = self.store.log(failed)
        kept = [*self.kept, *self._reused(), record]
        runner = launch.start(self.dag, self.record, replace(self.options, kept=kept, only=()))
        return TaskInstance(DagRun(self.dag, self.record, runner.store, runner), record)

    def arguments(self) -> dict[str, Any]:
        """What the task would be given. Nothing is run or stored for it."""
        if self._failed:
            raise FlownbError(f"{self._failed.task_id} failed first: {self._failed.error}")
        if self.task.get_needs_expansion() and self.map_index is None:
            raise FlownbError(f"{self.task_id} is mapped. Choose one of its instances with map_index (--map-index).")
        runner = Runner(self.dag, self.record, self.store, self._options_for_the_task())
        runner.plan.decide()
        job = Job(runner.info, self.task, -1 if self.map_index is None else self.map_index, 1, 1, 0)
        ti = RuntimeTaskInstance(job, runner.host)
        with scope.holding(runtime.current, ti):
            return _arguments_of(attempt.prepare(ti), ti.context)


def _arguments_of(task: BaseOperator, context: Any) -> dict[str, Any]:
    if isinstance(task, operator.CellTask):
        return task.arguments(context)
    if not isinstance(task, CallsFunction):
        return {name: getattr(task, name) for name in task.template_fields}
    call = wants(task.python_callable).signature.bind(*task.op_args, **task.determine_kwargs(context))
    call.apply_defaults()
    return dict(call.arguments)
