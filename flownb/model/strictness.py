"""What flownb puts up with and Airflow refuses. Only an export's verification and `check` mind it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from flownb.model import scope
from flownb.model.dialect import DIALECTS
from flownb.model.errors import BadArgument

if TYPE_CHECKING:
    from flownb.model.releases import Target

#: Hears of each problem while a file is loaded.
objector: ContextVar[Callable[[str], None] | None] = ContextVar("objector", default=None)
#: The releases that must take the file. None stands for the newest of each DAG's dialect.
_target: ContextVar[Target | None] = ContextVar("target", default=None)

_DATES = ("start_date", "end_date")
#: Our sensors all take these, and few of Airflow's do.
_DEFERRING = ("deferrable", "start_from_trigger", "end_from_trigger", "trigger_kwargs")


@contextmanager
def objecting(tell: Callable[[str], None], target: Target | None) -> Iterator[None]:
    """While this is open, `tell` hears of what a release of `target` would refuse."""
    with scope.holding(objector, tell), scope.holding(_target, target):
        yield


def tolerate(problem: str) -> None:
    if tell := objector.get():
        tell(problem)


def refuse(problem: str) -> NoReturn:
    """The objector that stops at the first."""
    raise BadArgument(problem)


def require(name: str, feature: str, version: int | None = None) -> None:
    """Object if a release lacks `name` of the table of releases. `feature` is what the user calls it."""
    target = _releases(version, _target.get()) if version else _target.get()
    if target and (objection := target.objection(name, feature)):
        tolerate(objection)


def check_dag(settings: Mapping[str, Any], version: int) -> None:
    """`settings` are the DAG's arguments as they were given."""
    defaults = settings.get("default_args") or {}
    for name in _DATES:
        _check_date(name, settings.get(name))
        if not isinstance(defaults.get(name), str):
            _check_date(name, defaults.get(name))
        elif name in settings:  # Otherwise every release reads it, to give it to the DAG.
            require("feature.text_dates", f"text for {name} in default_args, where it takes a datetime", version)
    for name, param in (settings.get("params") or {}).items() if _target.get() else ():  # A `DagBag` takes it.
        _check_schema(name, getattr(param, "schema", None))
    if not isinstance(settings.get("owner_links"), dict | None):
        tolerate("owner_links must be a dict there.")
    dialect = DIALECTS[version]
    for name in settings:
        _check_argument(("DAG",), name, version)
    for name, kind in dialect.dag_argument_types.items():
        if not isinstance(settings.get(name), kind | None):
            tolerate(f"{name} must be a {kind.__name__} there.")
    is_scheduled = any(settings.get(name) for name in ("schedule", "schedule_interval", "timetable"))
    has_start = settings.get("start_date") or "start_date" in defaults
    if dialect.schedule_needs_start_date and is_scheduled and not has_start:
        tolerate("a DAG with a schedule needs a start_date there. Give it one where it is declared (--start).")


def check_operator(kind: type, given: Mapping[str, Any], version: int) -> None:
    """`given` are the arguments that the `__init__` of `kind` was called with."""
    if inspect.iscoroutinefunction(given.get("python_callable")):
        require("feature.async_tasks", "async tasks", version)
    names = list(given)
    if kind.__name__ == "MappedOperator":
        kind, varied = given["operator_class"], given["expansion"].value
        names += varied if isinstance(varied, dict) and not given.get("into") else ()
    # A user's subclass may take any argument for itself.
    if kind.__module__.startswith("flownb.") and not hasattr(kind, "provider"):
        owners = tuple(base.__name__ for base in kind.__mro__ if base.__name__ != "BaseOperator")
        for name in names:
            _check_argument(owners, name, version)


def check_task(name: str, value: Any, version: int) -> None:
    """One of the arguments that every operator takes."""
    _check_argument(("BaseOperator",), name, version)
    if name in _DATES:
        _check_date(name, value)
    elif name == "trigger_rule":
        rule = str(getattr(value, "value", value))
        require(f"TriggerRule.{rule.upper()}", f"trigger rule {rule}", version)
    elif name == "retry_exponential_backoff" and not isinstance(value, bool | None):
        require("feature.backoff_factor", f"factor in {name}, which is True or False there", version)


def _check_argument(classes: tuple[str, ...], name: str, version: int) -> None:
    if objection := _objection_to_argument(classes, name, version, _target.get()):
        tolerate(objection)


@lru_cache(maxsize=4096)
def _objection_to_argument(classes: tuple[str, ...], name: str, version: int, named: Target | None) -> str | None:
    """The first of `classes` that Airflow has decides."""
    from flownb.model.releases import argument, releases_with

    owner = next((each for each in classes if releases_with(argument(each, "self"))), None)
    if owner and (releases_with(argument(owner, name)) or name in _DEFERRING):
        target, having = _releases(version, named), releases_with(argument(owner, name))
        if not having.issuperset(target.releases):
            return target.refusal(f"argument {name} in {'a task' if owner == 'BaseOperator' else owner}", having)
    return None


def _releases(version: int, named: Target | None) -> Target:
    from flownb.model.releases import Target

    return named if named and named.version == version else Target.newest(version)


def _check_schema(name: str, schema: Mapping[str, Any] | None) -> None:
    """Airflow refuses a param with a bad schema when it serializes the DAG."""
    if schema:
        import jsonschema

        try:
            jsonschema.validators.validator_for(schema).check_schema(dict(schema))
        except jsonschema.SchemaError as error:
            tolerate(f"the param {name} has no valid JSON Schema: {error.message}.")


def _check_date(name: str, value: Any) -> None:
    if not isinstance(value, datetime | None):
        tolerate(f"{name} must be a datetime there, not {value!r}.")
