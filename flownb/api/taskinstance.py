"""`TaskInstance`: the result of one task in one run."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from flownb.api import display
from flownb.engine.task.accessors import instant
from flownb.model.records import TaskRecord
from flownb.model.states import State, TaskInstanceState
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.secrets.masking import mask_value
from flownb.views import hints

if TYPE_CHECKING:
    from flownb.api.dagrun import DagRun


class TaskInstance:
    """What `dag.test_task("total")` and `run.get_task_instance("total")` return."""

    def __init__(self, run: DagRun, record: TaskRecord) -> None:
        self.run = run
        self.record = record
        self.task_id = record.task_id
        self.map_index = record.map_index

    @property
    def state(self) -> TaskInstanceState | None:
        """Equal to Airflow's text: `ti.state == "success"`."""
        return self.record.state

    @property
    def failed(self) -> bool:
        return self.state not in State.success_states

    @property
    def try_number(self) -> int:
        return self.record.try_number

    @property
    def output(self) -> Any:
        """What the task returned, as the next task would receive it. Each read gives a new copy."""
        return self.xcom(RETURN_KEY)

    def xcom(self, key: str = RETURN_KEY) -> Any:
        """What it pushed under `key`, or None."""
        text = (self.record.xcoms or {}).get(key)
        if text is None:
            return None
        self.run.codec.require_value(text)
        return self.run.codec.view(text)

    def xcom_pull(self, task_ids: str | Iterable[str] | None = None, key: str = RETURN_KEY, default: Any = None) -> Any:
        """Airflow's way to read results after `dag.test()`: its own, another task's, or a list of several tasks'."""
        if not isinstance(task_ids, str | None):
            return [self.xcom_pull(task_id, key, default) for task_id in task_ids]
        found = [TaskInstance(self.run, each) for each in self.run.records(task_ids)] if task_ids else [self]
        values = [ti.xcom(key) for ti in found if key in (ti.record.xcoms or ())]
        return default if not values else values if task_ids and found[0].map_index >= 0 else values[0]

    @property
    def xcoms(self) -> dict[str, Any]:
        return {key: self.xcom(key) for key in self.record.xcoms or ()}

    @property
    def log(self) -> str:
        """What it printed and logged in all its tries, with any traceback."""
        return self.run.store.log(self.record)

    @property
    def error(self) -> str | None:
        """Why it failed, in a line: `"KeyError: 'amount'"`."""
        return self.record.error

    @property
    def exception(self) -> BaseException | None:
        """The exception itself, if the task failed in this process."""
        return self.record.exception

    @property
    def rendered(self) -> dict[str, Any]:
        """Its templated arguments after rendering, with secrets masked: `ti.rendered["bash_command"]`."""
        return dict(self.record.rendered or {})

    @property
    def notes(self) -> list[str]:
        return list(self.record.notes or ())

    @property
    def logical_date(self) -> datetime | None:
        return self.run.logical_date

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

    def as_json(self) -> dict[str, Any]:
        more = {"logical_date": self.logical_date, "output": mask_value(self.output), "rendered": self.rendered}
        return self.as_row() | more

    def as_row(self) -> dict[str, Any]:
        """Without its values, which may be big."""
        fields = ("task_id", "map_index", "state", "try_number", "start_date", "end_date", "duration", "error", "notes")
        return {name: getattr(self, name) for name in fields} | {"origin": self.record.origin}

    def summary(self) -> str:
        """Its state, date, interval and notes, and its output or traceback, as text: `print(ti.summary())`."""
        from flownb.views.results.text import task_text

        with hints.read_in(self.run._place):
            return task_text(self.run.dag, self.run.record, self._records())

    def _records(self) -> list[TaskRecord]:
        return [self.record]

    def _repr_html_(self) -> str:
        from flownb.views.results.cards import task_card

        with hints.read_in(self.run._place):
            return task_card(self.run.dag, self.run.record, self._records())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        display.pretty(self, printer, self.summary)

    def __repr__(self) -> str:
        index = f"[{self.map_index}]" if self.map_index >= 0 else ""
        return f"<TaskInstance {self.run.dag_id}.{self.task_id}{index}: {self.state}>"


class MappedResult(TaskInstance):
    """All the instances of a mapped task. Its state and error are those of the first that failed, if one did."""

    def xcom(self, key: str = RETURN_KEY) -> Any:
        return self.run.output(self.task_id, key)

    @property
    def log(self) -> str:
        return self.run.log(self.task_id)

    def _records(self) -> list[TaskRecord]:
        return self.run.records(self.task_id)
