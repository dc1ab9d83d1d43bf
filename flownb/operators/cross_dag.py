"""Operators that tie DAGs together: one starts another, or waits for another."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta
from typing import Any

from flownb import project
from flownb.model import dates, errors, limits
from flownb.model.params import NOTSET
from flownb.model.states import DagRunState, State
from flownb.model.tasks.operator import BaseOperator
from flownb.operators.base_sensor import BaseSensorOperator, pause
from flownb.operators.calling import keywords_for
from flownb.operators.python import EmptyOperator


class TriggerDagRunOperator(BaseOperator):
    """Starts a run of another DAG, and with `wait_for_completion` takes on its result.

    >>> TriggerDagRunOperator(task_id="next", trigger_dag_id="report", conf={"day": "{{ ds }}"})
    """

    template_fields = (
        *("trigger_dag_id", "trigger_run_id", "logical_date"),
        *("conf", "wait_for_completion", "skip_when_already_exists"),
    )
    ui_color = "#ffefeb"

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: dict[str, Any] | str | None = None,
        logical_date: str | datetime | None = NOTSET,
        execution_date: str | datetime | None = None,
        reset_dag_run: bool = False,
        wait_for_completion: bool = False,
        poke_interval: float = 60,
        allowed_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        skip_when_already_exists: bool = False,
        fail_when_dag_is_paused: bool = False,
        note: str | None = None,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.trigger_dag_id = trigger_dag_id
        self.trigger_run_id = trigger_run_id
        self.conf = conf
        self.logical_date = _renamed(self, logical_date, execution_date)
        self.reset_dag_run = reset_dag_run
        self.wait_for_completion = wait_for_completion
        self.poke_interval = poke_interval
        self.allowed_states = [DagRunState(state) for state in allowed_states or ["success"]]
        self.failed_states = [DagRunState(state) for state in (["failed"] if failed_states is None else failed_states)]
        self.skip_when_already_exists = skip_when_already_exists
        self.fail_when_dag_is_paused = fail_when_dag_is_paused
        self.note = note
        self.deferrable = deferrable
        self.waits = bool(wait_for_completion)

    def execute(self, context: Any) -> None:
        ti, dialect = context["ti"], self.dag.dialect
        asked = self.logical_date
        date = (
            dates.now()
            if asked is NOTSET or (dialect.always_dated and not asked)
            else asked and dates.utc(dates.parse(asked))
        )
        try:
            conf = json.loads(self.conf if isinstance(self.conf, str) else json.dumps(self.conf))
        except (TypeError, ValueError) as error:
            raise ValueError(f"The conf for {self.trigger_dag_id} must be JSON: {error}") from None
        if self.trigger_run_id:
            pattern = project.airflow_option("scheduler", "allowed_run_id_pattern", limits.RUN_ID_PATTERN)
            limits.require_run_id(str(self.trigger_run_id), pattern, dialect)
        request = {
            "dag_id": self.trigger_dag_id,
            "run_id": str(self.trigger_run_id or ""),
            "logical_date": date or None,
            "conf": conf,
            "reset": self.reset_dag_run,
            "unless_paused": self.fail_when_dag_is_paused,
            "note": self.note,
            "by": ti.task_id + (f"[{ti.map_index}]" if ti.map_index >= 0 else ""),
            "is_retry": ti.try_number > 1,
        }
        ti.use("elsewhere:trigger", None)
        run_id, is_started = ti.host.trigger(request)
        if not is_started:
            error_type = errors.AirflowSkipException if self.skip_when_already_exists else errors.AirflowException
            raise error_type(f"{self.trigger_dag_id} already has the run {run_id}. reset_dag_run=True runs it again.")
        self.log.info("Triggered %s: %s", self.trigger_dag_id, run_id)
        ti.xcom_push("trigger_run_id", run_id)
        if dialect.execution_date and date:
            ti.xcom_push("trigger_logical_date_iso", date.isoformat())
        if self.wait_for_completion:
            self._wait(ti, run_id)

    def _wait(self, ti: Any, run_id: str) -> None:
        seconds = 0.005  # Looking is cheap here, so it starts well below poke_interval.
        while True:
            state = ti.host.run_state(self.trigger_dag_id, run_id)
            if state in self.failed_states or state in (None, DagRunState.INTERRUPTED):
                raise errors.AirflowException(f"The run {run_id} of {self.trigger_dag_id} is {state or 'gone'}.")
            if state in self.allowed_states:
                return
            pause(seconds := min(seconds * 1.5, self.poke_interval, 1))


class ExternalTaskSensor(BaseSensorOperator):
    """Waits for another DAG's run, tasks or group at the same logical date, or `execution_delta` before it.

    >>> ExternalTaskSensor(task_id="wait", external_dag_id="sales", external_task_id="total", failed_states=["failed"])
    """

    template_fields = ("external_dag_id", "external_task_id", "external_task_ids", "external_task_group_id")
    ui_color = "#4db7db"

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float | None = None,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        if poll_interval is not None:
            kwargs.setdefault("poke_interval", poll_interval)
        if deferrable:
            kwargs["mode"] = "reschedule"  # It frees its slot between looks just the same.
        super().__init__(**kwargs)
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.external_task_ids = [external_task_id] if external_task_id else external_task_ids or None
        self.external_task_group_id = external_task_group_id
        self.allowed_states = list(allowed_states or ["success"])
        self.skipped_states = list(skipped_states or ())
        self.failed_states = list(failed_states or ())
        self.execution_delta = execution_delta
        self.execution_date_fn = execution_date_fn
        self.check_existence = check_existence
        self.deferrable = deferrable
        targets = sum(map(bool, (external_task_id, external_task_ids, external_task_group_id)))
        if targets > 1:
            raise ValueError(f"Give {self.task_id} one of external_task_id, external_task_ids, external_task_group_id.")
        if execution_delta is not None and execution_date_fn:
            raise ValueError(f"Give {self.task_id} either execution_delta or execution_date_fn, not both.")
        states = self.allowed_states + self.skipped_states + self.failed_states
        for state in states:
            if states.count(state) > 1:
                raise ValueError(
                    f"{self.task_id} lists the state {state!r} twice among its allowed, skipped and failed."
                )
            if state not in (State.task_states if targets else list(DagRunState)):
                raise ValueError(
                    f"{self.task_id} waits on {state!r}, which is no state of a {'task' if targets else 'run'}."
                )

    def poke(self, context: Any) -> bool:
        ti, wanted = context["ti"], self._dates(context)
        ti.use("elsewhere:sensor", None)
        task_ids = self.external_task_ids
        if self.check_existence or self.external_task_group_id:
            task_ids = ti.host.existing_tasks(self.external_dag_id, task_ids, self.external_task_group_id)
        found = {date: ti.host.runs(self.external_dag_id, logical_date=date, limit=1) for date in wanted}
        states = [state for runs in found.values() for state in self._states(ti, runs, task_ids)]
        what = self.external_task_group_id or ", ".join(task_ids or ()) or "the run"
        subject = f"{what} of {self.external_dag_id} for {', '.join(date.isoformat() for date in wanted)}"
        is_done = all(state in self.allowed_states for state in states)
        bad, skipped = (
            [state for state in states if state in some] for some in (self.failed_states, self.skipped_states)
        )
        if (is_done or bad or skipped) and self.dag.dialect.pushes_external_run_ids:
            ti.xcom_push("external_run_ids", sorted(run.run_id for runs in found.values() for run in runs))
        if bad or skipped:
            error = errors.AirflowException if bad and not self.soft_fail else errors.AirflowSkipException
            raise error(f"It waited for {subject}, and found it {(bad or skipped)[0]}.")
        if not is_done:
            self.log.info("Waiting for %s: %s.", subject, self._found(ti, states, wanted))
        return is_done

    def _dates(self, context: Any) -> list[datetime]:
        date = context.get("logical_date") or context["dag_run"].run_after
        if self.execution_date_fn:
            rest = {key: context[key] for key in context if key not in ("logical_date", "execution_date")}
            keywords = keywords_for(self.execution_date_fn, [date], rest | {"context": context})
            date = self.execution_date_fn(date, **keywords)
        moments = [dates.utc(dates.parse(one)) for one in (date if isinstance(date, list) else [date])]
        return [moment - (self.execution_delta or timedelta()) for moment in moments]

    def _states(self, ti: Any, runs: list[Any], task_ids: Collection[str] | None) -> list[str | None]:
        if not runs or task_ids is None:
            return [runs[0].state if runs else "missing"]
        found = {(name, state) for name, _, state, *_ in ti.host.states(runs[0].key) if name in task_ids}
        return [state for _, state in found] + [None] * len(set(task_ids) - {name for name, _ in found})

    def _found(self, ti: Any, states: list[str | None], wanted: list[datetime]) -> str:
        if "missing" not in states:
            return ", ".join(sorted({state or "not run" for state in states}))
        for date in wanted:
            runs = functools.partial(ti.host.runs, self.external_dag_id, logical_date=date, limit=1)
            if not runs() and runs(seen_by=None):
                return "that date has only been rehearsed, with mocks or other redirects, which does not count"
        latest = ti.host.runs(self.external_dag_id, limit=1)
        if not latest:
            return "that DAG has no run yet"
        return f"there is no run of exactly that date (its latest is for {latest[0].logical_date}; see execution_delta)"


class ExternalTaskMarker(EmptyOperator):
    """Records that a task of another DAG depends on this one. It shows in `flownb.dependencies`."""

    template_fields = ("external_dag_id", "external_task_id", "logical_date")
    ui_color = "#4db7db"

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: str | datetime | None = "{{ logical_date.isoformat() }}",
        execution_date: str | datetime | None = None,
        recursion_depth: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.logical_date = _renamed(self, logical_date, execution_date)
        self.recursion_depth = recursion_depth


def _renamed(task: BaseOperator, logical_date: Any, execution_date: Any) -> Any:
    if execution_date is not None and task.has_dag() and not task.dag.dialect.execution_date:
        raise TypeError(f"{task.task_id}: Airflow 3 has no execution_date. Write logical_date.")
    return logical_date if execution_date is None else execution_date
