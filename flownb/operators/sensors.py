"""The standard sensors."""

from __future__ import annotations

import os
from collections.abc import Collection
from datetime import datetime, time, timedelta
from typing import Any

from flownb.model import dates, runtime
from flownb.model.errors import AirflowFailException, AirflowNotFoundException
from flownb.operators.base_sensor import BaseSensorOperator, PokeReturnValue, pause
from flownb.operators.bash import RunsProgram, inherited_environment
from flownb.operators.branching import run_moment, week_days
from flownb.operators.python import CallsFunction
from flownb.operators.triggers import DateTimeTrigger, FileTrigger, has_file


class PythonSensor(CallsFunction, BaseSensorOperator):
    """Waits until a function returns something true: `PythonSensor(task_id="ready", python_callable=is_ready)`."""

    def poke(self, context: Any) -> bool | PokeReturnValue:
        answer = self.call(context)
        return answer if isinstance(answer, PokeReturnValue) else bool(answer)


class BashSensor(RunsProgram, BaseSensorOperator):
    """Waits until a command exits with 0: `BashSensor(task_id="up", bash_command="pg_isready")`."""

    template_fields = ("bash_command", "env")

    def __init__(
        self,
        *,
        bash_command: str,
        env: dict[str, str] | None = None,
        output_encoding: str = "utf-8",
        retry_exit_code: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.output_encoding = output_encoding
        self.retry_exit_code = retry_exit_code

    def poke(self, context: Any) -> bool:
        env = inherited_environment(runtime.in_this_thread()) if self.env is None else self.env
        code, _ = self.run_bash(self.bash_command, env)
        if code and self.retry_exit_code not in (None, code):
            raise AirflowFailException(f"The command exited with code {code}, not with {self.retry_exit_code} or 0.")
        return not code


class _Deferrable(BaseSensorOperator):
    """With `deferrable`, it waits in a trigger. Starting or ending there only saves Airflow a worker's start."""

    deferrable = False

    def __init__(
        self,
        *,
        deferrable: bool = False,
        start_from_trigger: bool = False,
        end_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.deferrable = deferrable or self.deferrable
        self.start_from_trigger = start_from_trigger
        self.end_from_trigger = end_from_trigger
        self.trigger_kwargs = trigger_kwargs

    def execute_complete(self, context: Any, event: Any = None) -> None:
        pass


class FileSensor(_Deferrable):
    """Waits for a file that matches a pattern, under the `path` of its connection.

    >>> FileSensor(task_id="landed", filepath="/data/{{ ds }}/*.csv")
    """

    template_fields = ("filepath", "fs_conn_id")

    def __init__(self, *, filepath: str, fs_conn_id: str = "fs_default", recursive: bool = False, **kwargs: Any):
        super().__init__(**kwargs)
        self.filepath = filepath
        self.fs_conn_id = fs_conn_id
        self.recursive = recursive

    def _pattern(self, context: Any) -> str:
        try:
            base = getattr(context["conn"], self.fs_conn_id).extra_dejson.get("path", "")
        except AirflowNotFoundException:
            if self.fs_conn_id != "fs_default" or not self.dag.dialect.has_fs_default:
                raise
            base = "/"
        return os.path.join(base, self.filepath)

    def poke(self, context: Any) -> bool:
        return has_file(self._pattern(context), self.recursive)

    def execute(self, context: Any) -> None:
        if not self.deferrable:
            super().execute(context)
        elif not self.poke(context):
            trigger = FileTrigger(self._pattern(context), self.recursive, self.poke_interval)
            self.defer(trigger=trigger, method_name="execute_complete", timeout=self.timeout)


class _Until(_Deferrable):
    def moment(self, context: Any) -> datetime:
        raise NotImplementedError

    def poke(self, context: Any) -> bool:
        return dates.now() > self.moment(context)

    def execute(self, context: Any) -> Any:
        if not self.deferrable:
            return super().execute(context)
        self.defer(trigger=DateTimeTrigger(self.moment(context)), method_name="execute_complete")


class DateTimeSensor(_Until):
    """Waits until an instant: `DateTimeSensor(task_id="noon", target_time="{{ ds }}T12:00")`."""

    template_fields: Collection[str] = ("target_time",)

    def __init__(self, *, target_time: str | datetime, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def moment(self, context: Any) -> datetime:
        return dates.parse(self.target_time)


class TimeSensor(_Until):
    """Waits until a time of today, in the DAG's time zone: `TimeSensor(task_id="six", target_time=time(6))`."""

    def __init__(self, *, target_time: time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def moment(self, context: Any) -> datetime:
        zone = self.dag.timezone
        return datetime.combine(context["ti"].start_date.astimezone(zone), self.target_time, zone)


def _minutes(span: timedelta | str | int) -> timedelta:
    return span if isinstance(span, timedelta) else timedelta(minutes=int(span))


class TimeDeltaSensor(_Until):
    """Waits until `delta` after the data interval's end: `TimeDeltaSensor(task_id="lag", delta=timedelta(hours=1))`."""

    template_fields: Collection[str] = ("delta",)

    def __init__(self, *, delta: timedelta | str | int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def moment(self, context: Any) -> datetime:
        base: datetime = context.get("data_interval_end") or context["dag_run"].run_after
        return dates.utc(base) + _minutes(self.delta)

    def execute(self, context: Any) -> Any:
        if not self.deferrable:
            return super().execute(context)
        if self.poke(context):
            return True
        self.defer(trigger=DateTimeTrigger(self.moment(context)), method_name="execute_complete", timeout=self.timeout)


class WaitSensor(_Until):
    """Waits for a while: a timedelta, or minutes."""

    template_fields = ("time_to_wait",)

    def __init__(self, time_to_wait: timedelta | str | int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_to_wait = time_to_wait

    def moment(self, context: Any) -> datetime:
        return dates.now() + _minutes(self.time_to_wait)

    def execute(self, context: Any) -> Any:
        return super().execute(context) if self.deferrable else pause(_minutes(self.time_to_wait).total_seconds())


class DateTimeSensorAsync(DateTimeSensor):
    deferrable = True


class TimeSensorAsync(TimeSensor):
    deferrable = True


class TimeDeltaSensorAsync(TimeDeltaSensor):
    deferrable = True


class DayOfWeekSensor(BaseSensorOperator):
    """Waits until today (or the logical date) is one of `week_day`."""

    def __init__(self, *, week_day: Any, use_task_logical_date: bool = False, **kwargs: Any) -> None:
        self.use_task_logical_date = kwargs.pop("use_task_execution_day", use_task_logical_date)
        super().__init__(**kwargs)
        self.week_day = week_days(week_day)

    def poke(self, context: Any) -> bool:
        return (run_moment(context) if self.use_task_logical_date else dates.now()).isoweekday() in self.week_day
