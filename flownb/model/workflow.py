"""`Workflow`: a graph with its schedule and settings. The public `DAG` adds running and showing."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, Self

from flownb.model import dates, limits, runtime, scope, strictness
from flownb.model.dialect import Dialect
from flownb.model.errors import BadArgument, FlownbError, ParamValidationError
from flownb.model.graph import STRUCTURE, Graph
from flownb.model.params import NOTSET, DagParam, ParamsDict
from flownb.model.tasks import arguments
from flownb.model.tasks.operator import BaseOperator

if TYPE_CHECKING:
    from flownb.model.timetables.base import Timetable


class Origin(Protocol):
    """The files that a loaded DAG came from."""

    def refresh(self) -> None:
        """Load them again if they were edited, and give the DAG its new definition."""

    def reload(self, access: runtime.Access) -> None:
        """Load them again, with this access to the connections that they look up outside any task."""

    def require_runnable(self) -> None:
        """Raise if the file has statements that must be marked before its tasks may run."""

    def modules(self) -> list[ModuleType]:
        """The file's module, and the project's that it imported."""

    @property
    def worker_setup(self) -> Callable[[], None]:
        """Pickles, and makes another process able to import the project's modules."""


class DagSettings:
    """A DAG's plain arguments, with Airflow's defaults."""

    description: str | None = None
    template_searchpath: str | Iterable[str] | None = None
    template_undefined: Any = None
    user_defined_macros: dict[str, Any] | None = None
    user_defined_filters: dict[str, Any] | None = None
    jinja_environment_kwargs: dict[str, Any] | None = None
    render_template_as_native_obj: bool = False
    max_active_tasks: int = 16
    max_active_runs: int = 16
    max_consecutive_failed_dag_runs: int = 0
    dagrun_timeout: timedelta | None = None
    fail_fast: bool = False
    on_success_callback: Any = None
    on_failure_callback: Any = None
    sla_miss_callback: Callable[..., Any] | None = None
    deadline: Any = None
    doc_md: str | None = None
    tags: Collection[str] = ()
    dag_display_name: str | None = None
    owner_links: Mapping[str, str] | None = None
    access_control: Any = None
    is_paused_upon_creation: bool | None = None
    auto_register: bool = True
    allowed_run_types: Any = None
    disable_bundle_versioning: bool = False
    rerun_with_latest_version: bool | None = None


_PLAIN = frozenset(DagSettings.__annotations__)
_KNOWN = _PLAIN | {"schedule", "start_date", "end_date", "catchup", "default_args", "params"}
_ONLY_IN_2 = frozenset({"default_view", "orientation", "full_filepath"})


class Workflow(Graph, DagSettings):
    """A DAG's definition. `settings` keeps the keyword arguments as they were given."""

    #: The spelling fits Airflow 2 and 3 alike, and nothing else says which is meant.
    dialect_is_open = False
    #: It was opened with `with`, so a file registers it even without a global name.
    entered = False
    origin: Origin | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """A notebook cell that declares its DAG again gets the same object, which keeps other cells' tasks."""
        earlier = scope.listener.get().declared_before(cls, args[0] if args else kwargs.get("dag_id"))
        if not isinstance(earlier, cls):
            return super().__new__(cls)
        earlier.replace_settings({})
        return earlier

    def __init__(self, dag_id: str, dialect: Dialect, fileloc: str, settings: dict[str, Any]) -> None:
        if getattr(self, "dag_id", None) != dag_id or dag_id is None:
            super().__init__(dag_id)
        self.dialect = dialect
        self.fileloc = fileloc
        self.configure(settings)
        scope.listener.get().dag_created(self)

    @property
    def _workflow(self) -> Workflow:
        return self

    def configure(self, settings: dict[str, Any]) -> None:
        """Replace every setting, keeping the tasks."""
        given = self._current_names(settings)
        if strictness.objector.get():
            strictness.check_dag(settings, self.dialect.version)
            limits.check_owner_links(settings.get("owner_links"))
        for name in _PLAIN:
            self.__dict__.pop(name, None)
        self.settings = settings
        self.__dict__.update({name: value for name, value in given.items() if name not in _KNOWN - _PLAIN})
        self.dag_display_name = self.dag_display_name or self.dag_id
        self.default_args = dict(given.get("default_args", {}))
        self.params = ParamsDict(given.get("params")).merged(self.default_args.pop("params", None))
        self.schedule = given.get("schedule", self.dialect.default_schedule)
        self.catchup = bool(given.get("catchup", self.dialect.catchup))
        self._zone: tzinfo = UTC
        self._timetable: Timetable | None = None
        self.start_date = given.get("start_date") or self.default_args.get("start_date")
        self.end_date = given.get("end_date")
        for name in ("start_date", "end_date"):
            if self.default_args.get(name):
                self.default_args[name] = dates.utc(dates.parse(self.default_args[name], self.timezone))
        self.revision += 1
        self._check_settings()

    def current_settings(self) -> dict[str, Any]:
        """Every attribute but the tasks, groups and edges."""
        return {name: value for name, value in vars(self).items() if name not in STRUCTURE}

    def replace_settings(self, settings: Mapping[str, Any]) -> None:
        """Take the `current_settings` of another declaration, or of an earlier moment."""
        for name in self.current_settings():
            del vars(self)[name]
        vars(self).update(settings)
        self.revision += 1

    def replace_definition(self, new: Workflow) -> None:
        """Take the settings and the tasks of a DAG that was loaded again, so that this object stays current."""
        revision = max(self.revision, new.revision)
        for name in STRUCTURE:
            setattr(self, name, getattr(new, name))
        self.revision = revision
        self.replace_settings(new.current_settings())
        for task in self.task_dict.values():
            vars(task)["_dag"] = self
        for group in (self.task_group, *self.task_group_dict.values()):
            group.dag = self

    def snapshot(self) -> Callable[[], None]:
        """A function that puts back the whole definition as it is now."""
        settings, restore_graph = self.current_settings(), super().snapshot()

        def restore() -> None:
            self.replace_settings(settings)
            restore_graph()

        return restore

    def _current_names(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        given = {}
        for name, value in settings.items():
            current = self.dialect.renamed.get(name, name)
            if current in given:
                raise BadArgument(f"The DAG {self.dag_id} is given its {current} twice, once as {name}. Keep one.")
            if current not in _KNOWN and not (name in _ONLY_IN_2 and self.dialect.schedule_interval):
                arguments.refuse_unknown(f"The DAG {self.dag_id}", name, _KNOWN, self.dialect)
            if value is not None or name in ("schedule", "schedule_interval"):
                given[current] = value
        return given

    def _check_settings(self) -> None:
        if not isinstance(self.dagrun_timeout, timedelta | None):
            raise BadArgument(f"dagrun_timeout must be a timedelta, not {self.dagrun_timeout!r}.")
        if any(len(tag) > 100 for tag in self.tags):
            raise BadArgument(f"{self.dag_id} has a tag of over 100 characters, which Airflow refuses.")
        for name in ("max_active_tasks", "max_active_runs"):
            if not isinstance(getattr(self, name), int):
                raise BadArgument(f"{name} must be a whole number, not {getattr(self, name)!r}.")
        self.params.require_known_types()
        if self.dialect.json_params:
            self.params.require_json()
        if self.schedule is None or not self.timetable.can_be_scheduled:
            return
        if (most := self.timetable.active_runs_limit) is not None and self.max_active_runs > most:
            raise BadArgument(f"The schedule of {self.dag_id}, {self.timetable.summary}, needs max_active_runs={most}.")
        if self.catchup and not self.start_date and self.dialect.catchup_needs_start_date:
            raise BadArgument(f"{self.dag_id} has catchup=True, so it needs a start_date to catch up from.")
        for name, param in self.params.items():
            if param.value is NOTSET:
                raise ParamValidationError(f"{self.dag_id} has a schedule, so its param {name!r} needs a default.")
        self.params.validate(self.dialect.param_formats)

    def validate(self, task_ids: Iterable[str] | None = None) -> None:
        """Refuse what Airflow refuses once a file has been read to its end, in these tasks or in all."""
        if strictness.objector.get() and self.dialect.jsonb:
            limits.check_arguments(self.task_dict.values())
        for task in self.task_dict.values() if task_ids is None else map(self.get_task, task_ids):
            if self.fail_fast and task.trigger_rule not in ("all_success", "all_done_setup_success"):
                raise FlownbError(f"{self.dag_id} has fail_fast, so {task.task_id} can't have a trigger rule.")
            if task.is_setup:
                for after in task.downstream_list:
                    if not after.is_teardown and after.trigger_rule != "all_success":
                        raise FlownbError(
                            f"{after.task_id} follows the setup {task.task_id}, so Airflow requires its trigger rule "
                            f"to be all_success, not {after.trigger_rule}."
                        )

    @property
    def start_date(self) -> datetime | None:
        """In UTC. The zone it was given in is the DAG's `timezone`."""
        return _for_a_task(self._start_date)

    @start_date.setter
    def start_date(self, value: dates.When | None) -> None:
        moment = dates.parse(value, dates.default_zone()) if value else None
        self._zone, self._start_date, self._timetable = (
            dates.zone_of(moment) if moment else dates.default_zone(),
            dates.utc(moment),
            None,
        )

    @property
    def timezone(self) -> tzinfo:
        """A running task gets pendulum's, since templates call `dag.timezone.convert(…)`."""
        if runtime.current.get() is None:
            return self._zone
        import pendulum

        offset = self._zone.utcoffset(None)
        return pendulum.timezone(int(offset.total_seconds()) if offset else getattr(self._zone, "key", "UTC"))

    @timezone.setter
    def timezone(self, zone: tzinfo) -> None:
        self._zone, self._timetable = dates.zone_of(datetime.now(zone)), None

    @property
    def end_date(self) -> datetime | None:
        return _for_a_task(self._end_date)

    @end_date.setter
    def end_date(self, value: dates.When | None) -> None:
        self._end_date = dates.utc(dates.parse(value, self.timezone)) if value else None

    @property
    def timetable(self) -> Timetable:
        if self._timetable is None:
            from flownb.model.timetables.choose import timetable_for

            self._timetable = timetable_for(self.schedule, self._zone, self.dialect.data_intervals)
        return self._timetable

    @property
    def schedule_interval(self) -> Any:
        if not self.dialect.schedule_interval:
            if runtime.current.get():
                raise AttributeError("Airflow 3 has no dag.schedule_interval. Use dag.schedule.")
            strictness.tolerate("a DAG has no schedule_interval there. Use its schedule.")
        return self.schedule

    @schedule_interval.setter
    def schedule_interval(self, value: Any) -> None:
        self.schedule, self._timetable = value, None

    @property
    def folder(self) -> str:
        """Where its template files are looked for first."""
        return os.path.dirname(self.fileloc)

    @property
    def owner(self) -> str:
        return ", ".join(sorted({task.owner for task in self.tasks}))

    def following_schedule(self, dttm: datetime) -> datetime | None:
        """Airflow 2's way to the logical date after this one."""
        return self._neighbours(dttm)[1]

    def previous_schedule(self, dttm: datetime) -> datetime | None:
        return self._neighbours(dttm)[0]

    def _neighbours(self, moment: datetime) -> list[datetime | None]:
        from flownb.model.timetables.runs import neighbours, run_on

        interval = run_on(self, moment, whole_day=False).data_interval
        return [dates.as_pendulum(found) for found in neighbours(self, moment, interval)]

    def get_template_env(self) -> Any:
        """The Jinja environment that renders its templates."""
        return runtime.rendering(self).template_env()

    def check_cycle(self) -> None:
        """Airflow's check. There is no cycle, since an edge that would close one is refused when it is drawn."""

    def param(self, name: str, default: Any = NOTSET) -> DagParam:
        """Declare a param, and stand for its value as a task's argument."""
        if default is not NOTSET:
            self.params[name] = default
            if self.dialect.json_params:
                self.params.require_json()
        return DagParam(name, default)

    def __rshift__(self, task: BaseOperator) -> BaseOperator:
        """Airflow 1.10's `dag >> task`."""
        strictness.tolerate("a DAG can't come before >> there. Give the task dag= instead.")
        self.add_tasks(task.roots)
        return task

    def refresh(self) -> None:
        """If it was loaded from files, pick up any edits to them."""
        if self.origin:
            self.origin.refresh()

    def __enter__(self) -> Self:
        self.entered = True
        scope.push(scope.dags, self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.pop(scope.dags)

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"


def _for_a_task(moment: datetime | None) -> datetime | None:
    """A running task gets pendulum's, as on Airflow. Nothing else should pay for importing it."""
    return dates.as_pendulum(moment) if runtime.current.get() else moment
