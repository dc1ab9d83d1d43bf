"""`BaseOperator`: a task's place in the DAG, and the methods that subclasses fill in. `MappedOperator` maps one."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from flownb.model import dates, jsonb, runtime, scope, strictness
from flownb.model.dialect import DIALECTS, Dialect
from flownb.model.errors import BadArgument, FlownbError, TaskDeferred, Unsupported
from flownb.model.params import ParamsDict
from flownb.model.tasks import arguments
from flownb.model.tasks.expansion import Expansion, Rows
from flownb.model.tasks.links import TaskLike
from flownb.model.tasks.mapping import PLACE_ARGUMENTS, OperatorPartial, refuse_repeats
from flownb.model.tasks.settings import SETTINGS, Callback, Settings
from flownb.model.tasks.xcom_arg import PlainXComArg, referenced_tasks

if TYPE_CHECKING:
    from flownb.model.tasks.group import MappedTaskGroup, TaskGroup
    from flownb.model.workflow import Workflow

#: The attributes that say where a task is, not what it does.
PLACEMENT = frozenset({"_dag", "task_group", "_built", "_label"})
_COPIED_FOR_A_TRY = frozenset({list, dict, set})


class LoggingMixin:
    """Gives `self.log`, whose records reach the running task's log."""

    @property
    def log(self) -> logging.Logger:
        return logging.getLogger(f"airflow.task.{type(self).__name__}")


class BaseOperator(Settings, TaskLike, LoggingMixin):
    """The base of every task. Subclass it and write `execute`; its other arguments are those of `Settings`.

    >>> class Greet(BaseOperator):
    ...     template_fields = ("name",)
    ...     def __init__(self, name, **kwargs):
    ...         super().__init__(**kwargs)
    ...         self.name = name
    ...     def execute(self, context):
    ...         return f"hello {self.name}"
    """

    template_fields: Collection[str] = ()
    template_ext: Sequence[str] = ()
    template_fields_renderers: ClassVar[dict[str, str]] = {}
    operator_extra_links: Collection[Any] = ()
    custom_operator_name: str | None = None
    ui_color = "#fff"
    ui_fgcolor = "#000"
    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False
    is_mapped = False
    inherits_from_empty_operator = False
    #: It spends its time waiting, perhaps for a task beside it, so the kernel does not let it hold the others up.
    waits = False

    task_id: str
    task_group: TaskGroup | None = None
    _dag: Workflow | None = None
    _built = False
    _params: Mapping[str, Any] | None = None
    _pre_execute_hook: Callback | None = None
    _post_execute_hook: Callable[[Any, Any], Any] | None = None
    _place: arguments.Place

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not hasattr(cls.__init__, "accepts") or "__init__" in vars(cls):
            cls.__init__ = arguments.with_defaults(cls.__init__)  # type: ignore[method-assign]
        if isinstance(cls.template_fields, str):
            cls.template_fields = (cls.template_fields,)

    def __init__(
        self,
        *,
        task_id: str,
        dag: Workflow | None = None,
        task_group: TaskGroup | None = None,
        params: Mapping[str, Any] | None = None,
        default_args: Mapping[str, Any] | None = None,
        pre_execute: Callback | None = None,
        post_execute: Callable[[Any, Any], Any] | None = None,
        **settings: Any,
    ) -> None:
        place, state = self._place, self.__dict__
        state["task_id"] = state["_label"] = arguments.check_id("task_id", task_id)
        dialect = place.dag.dialect if place.dag else _loose_dialect()
        for name, value in settings.items():
            self._accept(name, value, dialect)
        if self.wait_for_downstream:
            self.depends_on_past = True
        if params or "params" in place.defaults:
            own = ParamsDict(params).merged(place.defaults.get("params") if default_args or not params else None)
            if dialect.json_params:
                own.require_json()
            state["_params"] = own
        if pre_execute:
            state["_pre_execute_hook"] = pre_execute
        if post_execute:
            state["_post_execute_hook"] = post_execute
        if "_fixed_place" in state:
            state.update(_dag=place.dag, task_group=place.group)
        elif place.dag:
            place.dag.add_task(self, place.group)

    __init__ = arguments.with_defaults(__init__, SETTINGS)

    def _accept(self, name: str, value: Any, dialect: Dialect) -> None:
        if name not in SETTINGS:
            if dialect.renamed.get(name) in SETTINGS:
                name = dialect.renamed[name]
            elif name == "provide_context" and dialect.warns_on_unknown_argument:
                return
            else:
                known = arguments.accepted_names(type(self))
                owner = f"{self.task_type} {self.task_id!r}"
                arguments.refuse_unknown(owner, name, known, dialect, dialect.warns_on_unknown_argument)
                return
        if strictness.objector.get():
            strictness.check_task(name, value, dialect.version)
        if name == "trigger_rule":
            value = dialect.renamed.get(value, value)
        if value is not None:
            setattr(self, name, value)

    def _finish(self) -> None:
        """Called once the outermost `__init__` is done, when the templated arguments are all set."""
        state = self.__dict__
        del state["_place"]
        if state.pop("_fixed_place", None):
            return
        state["_built"] = True
        for name in self.template_fields:
            if (value := getattr(self, name, None)) is not None:
                self._follow(value)
        for bracket in scope.brackets.get()[-1:]:
            bracket.members.append(self)

    def _withdraw(self) -> None:
        """Called when `__init__` raised: leave the DAG as it was."""
        if self._dag and self._dag.task_dict.get(self.task_id) is self:
            self._dag.remove_task(self.task_id)

    def _follow(self, value: Any) -> None:
        for task in referenced_tasks(value):
            self.set_upstream(task)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in arguments.CONVERTERS and value is not None:
            try:
                value = arguments.CONVERTERS[name](value)
            except (TypeError, ValueError) as error:
                raise BadArgument(
                    f"{name}={value!r} won't do for {getattr(self, 'task_id', 'a task')}: {error}"
                ) from None
        object.__setattr__(self, name, value)
        if self._built:
            if self._dag and self._dag.task_dict.get(self.task_id) is self:
                self._dag.revision += 1
            if name in self.template_fields:
                self._follow(value)

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {self.__dict__.get('task_id')}>"

    # Its place in the DAG

    @property
    def dag(self) -> Workflow:
        if self._dag is None:
            raise FlownbError(f"{self.task_id} is in no DAG. Create it inside `with DAG(...)`, or pass dag=.")
        return self._dag

    @dag.setter
    def dag(self, dag: Workflow) -> None:
        dag.add_task(self)

    def get_dag(self) -> Workflow | None:
        return self._dag

    def has_dag(self) -> bool:
        return self._dag is not None

    @property
    def dag_id(self) -> str:
        return self._dag.dag_id if self._dag else f"adhoc_{self.owner}"

    @property
    def node_id(self) -> str:
        return self.task_id

    @property
    def label(self) -> str:
        """Its name inside its group."""
        return str(self.__dict__.get("task_display_name") or self.__dict__["_label"])

    @property
    def task_type(self) -> str:
        return type(self).__name__

    @property
    def operator_name(self) -> str:
        return self.custom_operator_name or self.task_type

    @property
    def params(self) -> ParamsDict:
        """The DAG's params with the task's own laid over them."""
        return (self._dag.params if self._dag else ParamsDict()).merged(self._params)

    @params.setter
    def params(self, params: Mapping[str, Any] | None) -> None:
        self._params = ParamsDict(params)

    @property
    def output(self) -> PlainXComArg:
        """Its return value, to pass to another task: `Load(task_id="load", path=download.output)`."""
        return PlainXComArg(self)

    @property
    def roots(self) -> list[BaseOperator]:
        return [self]

    @property
    def upstream_task_ids(self) -> set[str]:
        return self._dag.upstream.get(self.task_id, set()) if self._dag else set()

    @property
    def downstream_task_ids(self) -> set[str]:
        return self._dag.downstream.get(self.task_id, set()) if self._dag else set()

    @property
    def upstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=True)

    @property
    def downstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=False)

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[task_id] for task_id in sorted(self.get_direct_relative_ids(upstream))]

    def get_flat_relative_ids(self, upstream: bool = False) -> set[str]:
        """Every task that follows this one, or with `upstream` every task that it follows."""
        return self._dag.reach([self.task_id], upstream) if self._dag else set()

    def get_flat_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[task_id] for task_id in sorted(self.get_flat_relative_ids(upstream))]

    def get_closest_mapped_task_group(self) -> MappedTaskGroup | None:
        return self.task_group.mapped_group if self.task_group else None

    def get_needs_expansion(self) -> bool:
        return self.is_mapped or self.get_closest_mapped_task_group() is not None

    def _enclosing_group(self) -> TaskGroup | None:
        return self.task_group if self.task_group and not self.task_group.is_root else None

    # Mapping

    @classmethod
    def partial(cls, **kwargs: Any) -> OperatorPartial:
        """Fix the arguments that mapped instances share: `BashOperator.partial(task_id="t").expand(bash_command=…)`."""
        return OperatorPartial(cls, kwargs, MappedOperator)

    # Running

    def prepare_for_execution(self) -> Self:
        """A copy for one try to change: on Airflow, no try sees what another did to the operator."""
        other = object.__new__(type(self))
        state = {**self.__dict__, "_built": False}
        for name, value in state.items():
            if type(value) in _COPIED_FOR_A_TRY:
                state[name] = value.copy()
        object.__setattr__(other, "__dict__", state)
        return other

    def render_template(self, content: Any, context: Mapping[str, Any], jinja_env: Any = None) -> Any:
        """`content` with its templates and task outputs filled in."""
        return runtime.rendering(self).render(content, self, context)

    def get_template_env(self, dag: Any = None) -> Any:
        """The Jinja environment that renders its templates."""
        return runtime.rendering(self).template_env()

    def render_template_fields(self, context: Mapping[str, Any], jinja_env: Any = None) -> None:
        """Fill in `template_fields`. The engine calls it before `execute`."""
        runtime.rendering(self).render_fields(self, context)

    def pre_execute(self, context: Any) -> None:
        """Called before `execute`."""

    def execute(self, context: Any) -> Any:
        """Do the work. What it returns becomes the task's XCom."""
        raise NotImplementedError(f"{self.task_type} has no execute(self, context) method.")

    def post_execute(self, context: Any, result: Any = None) -> None:
        """Called after `execute`, if it succeeded."""

    def on_kill(self) -> None:
        """Called when the task times out or is stopped: end whatever it started."""

    def xcom_push(self, context: Any, key: str, value: Any) -> None:
        self._task_instance(context, "xcom_push").xcom_push(key=key, value=value)

    def xcom_pull(self, context: Any, *args: Any, **kwargs: Any) -> Any:
        return self._task_instance(context, "xcom_pull").xcom_pull(*args, **kwargs)

    def _task_instance(self, context: Any, method: str) -> Any:
        if self._dag and self._dag.dialect.task_sdk:
            raise AttributeError(f'An operator of Airflow 3 has no {method}. Use context["ti"].{method}(…).')
        return context["ti"]

    def defer(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> NoReturn:
        """Give up the slot until `trigger` fires, then go on in the method named, on a new copy of the task."""
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        """Go on after a deferral. A trigger that failed or timed out arrives as the method `__fail__`."""
        if next_method == "__fail__" and next_kwargs:
            raise next_kwargs["error"]
        if self._dag and self._dag.dialect.jsonb:
            next_kwargs = jsonb.read_back(next_kwargs or {})
            if isinstance(next_kwargs.get("event"), datetime):  # The triggerer's messages hold no pendulum.
                next_kwargs["event"] = dates.utc(next_kwargs["event"])
        return getattr(self, next_method)(context, **(next_kwargs or {}))


def _loose_dialect() -> Dialect:
    """The dialect for a task that is made before it has a DAG."""
    return scope.dialect_choice.get().dialect


class MappedOperator(BaseOperator):
    """A task that runs once for each item. `into` names the dict argument that takes the items, if one does."""

    is_mapped = True

    def __init__(
        self,
        *,
        operator_class: type[BaseOperator],
        expansion: Expansion,
        strict: bool = False,
        into: str | None = None,
        **kwargs: Any,
    ) -> None:
        place = self._place
        if place.group and place.group.mapped_group:
            raise Unsupported(
                f"{kwargs.get('task_id')} is mapped inside the mapped group {place.group.mapped_group.group_id}, "
                "which Airflow can't run. Map the group over all the combinations, or loop inside the task."
            )
        self.operator_class = operator_class
        if operator_class.inherits_from_empty_operator:
            self.inherits_from_empty_operator = True
        self.expansion = expansion
        self.strict = strict
        self.into = into
        self.partial_kwargs = {name: value for name, value in kwargs.items() if name not in PLACE_ARGUMENTS}
        self.default_args = kwargs.get("default_args")
        shared = {*SETTINGS, *PLACE_ARGUMENTS, "params", *DIALECTS[2].renamed}
        super().__init__(**{name: value for name, value in kwargs.items() if name in shared})
        if self.trigger_rule == "always" and expansion.sources():
            raise BadArgument(f"{self.task_id} maps over a task's output, so its trigger rule can't be 'always'.")
        self._follow(expansion.value)
        is_opaque = getattr(operator_class, "takes_any_argument", False)
        self._follow([value for name, value in kwargs.items() if is_opaque or name in operator_class.template_fields])

    @property
    def task_type(self) -> str:
        return self.__dict__.get("operator_class", MappedOperator).__name__  # type: ignore[no-any-return]

    @property
    def operator_name(self) -> str:
        return self.operator_class.custom_operator_name or self.task_type

    @property
    def python_callable(self) -> Any:
        """Test suites call it. As on Airflow, only a mapped `@task` has it."""
        if not self.into:
            raise AttributeError(f"{self.task_id} is a mapped operator. Its arguments are in partial_kwargs.")
        return self.partial_kwargs["python_callable"]

    def unmap(self, mapped: Mapping[str, Any]) -> BaseOperator:
        """The ordinary operator for one instance's arguments. It shares this task's id and place."""
        kwargs = dict(self.partial_kwargs)
        shared = (kwargs.get(self.into) or {}) if self.into else kwargs
        if self.strict:
            refuse_repeats(shared, mapped)
        kwargs.update({self.into: {**shared, **mapped}} if self.into else mapped)
        if self.into and isinstance(self.expansion, Rows):
            inspect.signature(kwargs["python_callable"]).bind_partial(**mapped)  # A key it does not take is an error.
        here = {"dag": self.dag, "task_group": self.task_group, "default_args": self.default_args}
        task = detached(self.operator_class, {"task_id": self.task_id, **kwargs}, here)
        # Settings may have been changed since `partial`, by assignment or by `as_teardown`.
        late = (SETTINGS | {"is_setup", "is_teardown", "_label", "_params"}).intersection(self.__dict__)
        task.__dict__.update({name: self.__dict__[name] for name in late.difference(mapped)})
        return task


def detached(kind: type[BaseOperator], given: Mapping[str, Any], place: Mapping[str, Any]) -> BaseOperator:
    """An operator that knows the `dag` and `task_group` of `place`, and takes their defaults, but is not in them."""
    task = object.__new__(kind)
    task.__dict__["_fixed_place"] = arguments.place_for(place)
    task.__init__(**given)  # type: ignore[misc]
    return task
