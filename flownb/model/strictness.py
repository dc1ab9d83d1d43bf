"""What flownb puts up with and Airflow refuses. Only an export's verification and `check` mind it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NoReturn

from flownb.model.dialect import DIALECTS
from flownb.model.errors import BadArgument

#: Hears of each problem while a file is loaded.
objector: ContextVar[Callable[[str], None] | None] = ContextVar("objector", default=None)

_DATES = ("start_date", "end_date")
_ASYNC = "deferrable start_from_trigger end_from_trigger trigger_kwargs"
#: By operator, the arguments that ours takes and that of Airflow 2, and of 3, does not.
_LACKING = {
    "DateTimeSensor": (_ASYNC, _ASYNC),
    "DateTimeSensorAsync": ("deferrable", "deferrable"),
    "FileSensor": ("end_from_trigger", "end_from_trigger"),
    "TimeDeltaSensor": (_ASYNC, "start_from_trigger trigger_kwargs"),
    "TimeDeltaSensorAsync": ("deferrable start_from_trigger trigger_kwargs", "start_from_trigger trigger_kwargs"),
    "TimeSensor": (_ASYNC, ""),
    "TimeSensorAsync": ("deferrable", ""),
    "WaitSensor": ("", "start_from_trigger end_from_trigger trigger_kwargs"),
    "TriggerDagRunOperator": ("fail_when_dag_is_paused note", "execution_date"),
    "ExternalTaskMarker": ("logical_date", "execution_date"),
    "BashOperator": ("", "skip_exit_code"),
    "BranchDateTimeOperator": ("", "use_task_execution_date"),
    **dict.fromkeys(["BranchDayOfWeekOperator", "DayOfWeekSensor"], ("", "use_task_execution_day")),
    **dict.fromkeys(["PythonVirtualenvOperator", "ExternalPythonOperator"], ("", "use_dill")),
    **dict.fromkeys(["BranchPythonVirtualenvOperator", "BranchExternalPythonOperator"], ("", "use_dill")),
}


def tolerate(problem: str) -> None:
    if tell := objector.get():
        tell(problem)


def refuse(problem: str) -> NoReturn:
    """The objector that stops at the first."""
    raise BadArgument(problem)


def check_dag(settings: Mapping[str, Any], version: int) -> None:
    """`settings` are the DAG's arguments as they were given."""
    defaults = settings.get("default_args") or {}
    for name in _DATES:
        _check_date(name, settings.get(name))
        if not isinstance(defaults.get(name), str):
            _check_date(name, defaults.get(name))
    if not isinstance(settings.get("owner_links"), dict | None):
        tolerate("owner_links must be a dict there.")
    dialect = DIALECTS[version]
    for name in settings.keys() & dialect.missing_dag_arguments:
        tolerate(f"a DAG has no {name} there. Remove it.")
    for name, kind in dialect.dag_argument_types.items():
        if not isinstance(settings.get(name), kind | None):
            tolerate(f"{name} must be a {kind.__name__} there.")
    is_scheduled = any(settings.get(name) for name in ("schedule", "schedule_interval", "timetable"))
    has_start = settings.get("start_date") or "start_date" in defaults
    if dialect.schedule_needs_start_date and is_scheduled and not has_start:
        tolerate("a DAG with a schedule needs a start_date there. Give it one where it is declared (--start).")


def check_operator(kind: type, names: Collection[str], version: int) -> None:
    """`names` are the arguments that the `__init__` of `kind` was called with."""
    if kind.__module__.startswith("flownb.") and kind.__name__ in _LACKING:
        for name in set(_LACKING[kind.__name__][version - 2].split()).intersection(names):
            tolerate(f"{kind.__name__} has no {name} there.")


def check_task(name: str, value: Any, version: int) -> None:
    """One of the arguments that every operator takes."""
    if name in _DATES:
        _check_date(name, value)
    elif name in DIALECTS[version].missing_task_arguments:
        tolerate(f"a task has no {name} there. Remove it.")
    elif name == "retry_exponential_backoff" and not (
        DIALECTS[version].backoff_factor or isinstance(value, bool | None)
    ):
        tolerate(f"{name} is True or False there, and the factor is always 2.")


def _check_date(name: str, value: Any) -> None:
    if not isinstance(value, datetime | None):
        tolerate(f"{name} must be a datetime there, not {value!r}.")
