"""Building a provider's real operator from its stand-in, with our templates and branching beneath it."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from flownb.airflow_names.retired import successor
from flownb.model import errors, runtime
from flownb.model.dialect import DIALECTS
from flownb.model.params import literal
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.settings import SETTINGS
from flownb.operators.branching import BranchMixIn, SkipMixin
from flownb.providers.proxies.objects import ObjectType, Recipe, realised
from flownb.providers.runtime import context_lock, patch_airflow, real_class

if TYPE_CHECKING:
    from flownb.providers.proxies.operator import ProviderOperator

#: Holds the place of the real class's entries in `template_fields = (*Base.template_fields, "mine")`.
INHERITED = "<the provider's>"
#: The settings that providers read. The others matter to the engine alone, and some hold objects of ours.
SHARED_SETTINGS = frozenset(
    {
        *("owner", "retries", "retry_delay", "execution_timeout", "do_xcom_push", "multiple_outputs"),
        *("queue", "pool", "start_date", "end_date", "run_as_user", "executor_config", "doc_md"),
    }
)


#: The arguments that our task takes. The others are the real operator's.
OUR_ARGUMENTS = frozenset(
    {
        *SETTINGS,
        *(old for old, new in DIALECTS[2].renamed.items() if new in SETTINGS),
        *("task_id", "dag", "task_group", "default_args", "params", "pre_execute", "post_execute", "provide_context"),
    }
)


def build(task: ProviderOperator) -> Any:
    """The real operator, as it would be on Airflow before its templates are rendered."""
    state, stand_in = vars(task), real_class.stand_in_of(type(task))
    is_sensor = hasattr(real_class.real_class(stand_in), "poke")
    spliced_class = real_class.spliced(type(task), _Poking if is_sensor else None, _Beneath)
    if inspect.isabstract(spliced_class.real_class):
        spliced_class.__abstractmethods__ = {
            name for name in spliced_class.real_class.__abstractmethods__ if _is_abstract(getattr(spliced_class, name))
        }
    real = object.__new__(spliced_class)
    for own in real_class.own_classes(type(task)):  # Such as `aws_hook_class = S3Hook`.
        for name, value in vars(own).items():
            if type(value) in (ObjectType, Recipe) and value is getattr(spliced_class, name):
                vars(real)[name] = realised(value)
    vars(real).update({name: state[name] for name in task._early})

    today = successor(*stand_in.provider)
    given = _unwrapped(task.given)
    settings = {name: state[name] for name in SHARED_SETTINGS.intersection(state)}
    defaults = {name: value for name, value in task._defaults.items() if name not in SETTINGS and name != "params"}
    arguments = realised(today.arguments(given, defaults))
    if is_sensor and not patch_airflow.is_airflow_3() and {**defaults, **arguments}.get("mode") == "reschedule":
        arguments["mode"] = "poke"  # Airflow 2's sensors keep their reschedules in its database.
    _initialise(real, task_id=task.task_id, default_args=defaults, **settings, **arguments)

    # A subclass of a retired operator reads its arguments under their old names.
    for name in (*today.renamed, *today.moved):
        vars(real).setdefault(name, given.get(name, defaults.get(name, arguments.get(today.renamed.get(name, "")))))
    _place(real, task)
    for name in ("template_fields", "template_ext"):
        vars(real)[name] = _with_inherited(getattr(real, name), getattr(spliced_class.real_class, name))
    for name in task._late:
        _assign(real, name, state[name], task)
    for name, value in task.given.items():
        if type(value) is literal and name in real.template_fields:
            vars(real)[name] = value
    return real


def build_from_state(cls: type, task: BaseOperator, state: Mapping[str, Any]) -> Any:
    """A copy of a library's real operator, from its class and attributes, for one try to change."""
    real = _blank(cls)
    vars(real).update({name: each.copy() if type(each) in (list, dict, set) else each for name, each in state.items()})
    vars(real).update(_lock_for_execution=True, _BaseOperator__init_kwargs={})
    vars(real).update({name: realised(vars(real)[name]) for name in state if name not in real.template_fields})
    _place(real, task)
    return real


def build_from_arguments(cls: type, task: BaseOperator, given: Mapping[str, Any]) -> Any:
    """A library's real operator for one instance of a mapped task."""
    real, state = _blank(cls), vars(task)
    settings = {name: state[name] for name in SHARED_SETTINGS.intersection(state)}
    defaults = {name: value for name, value in state["_defaults"].items() if name not in OUR_ARGUMENTS}
    _initialise(real, task_id=task.task_id, default_args=defaults, **settings, **realised(_unwrapped(given)))
    _place(real, task)
    vars(real).update({name: value for name, value in given.items() if name in real.template_fields})
    return real


def follow_mock(context: Any, chosen: Any) -> Any:
    """A mocked branch follows the tasks that its mock names."""
    return BranchMixIn().do_branch(context, chosen)


def _blank(cls: type) -> Any:
    return object.__new__(real_class.spliced(cls, _Poking if hasattr(cls, "poke") else None, _Beneath))


def _unwrapped(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value.value if type(value) is literal else value for name, value in given.items()}


def _place(real: Any, task: BaseOperator) -> None:
    vars(real).update(_dag=task._dag, params=task.params, email=task.email)
    vars(real).update(upstream_task_ids=task.upstream_task_ids, downstream_task_ids=task.downstream_task_ids)


def _initialise(real: Any, **arguments: Any) -> None:
    """Run the provider's `__init__`. A subclass's has run already, on the stand-in."""
    # Airflow tells the outermost `__init__` by this attribute.
    vars(real)["__init__"] = real.real_class.__init__.__get__(real)
    real.__init__(**arguments)
    del vars(real)["__init__"]


def _assign(real: Any, name: str, value: Any, task: ProviderOperator) -> None:
    if name == "template_fields":
        # `op.template_fields = (*op.template_fields, "more")` began with our guess, which is every argument.
        guess = set(task.given)
        value = [INHERITED, *(each for each in value if each not in guess)] if guess <= set(value) else value
    if name in ("template_fields", "template_ext"):
        value = _with_inherited(value, getattr(real, name))
    setattr(real, name, realised(value))


def _with_inherited(own: Collection[str], inherited: Collection[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each for entry in own for each in (inherited if entry == INHERITED else [entry])))


def _is_abstract(method: Any) -> bool:
    return bool(getattr(method, "__isabstractmethod__", False))


class _Poking:
    """Comes before a sensor's classes. It holds the lock only for each poke, so that waiting holds up no other task."""

    def poke(self, context: Any) -> Any:
        try:
            with context_lock.holding(context):
                result = super().poke(context)  # type: ignore[misc]
        except (errors.AirflowSkipException, errors.AirflowFailException, errors.AirflowSensorTimeout) as error:
            if type(error).__module__ != errors.__name__:
                raise
            # A subclass raised ours, and `soft_fail` and `silent_fail` know only Airflow's.
            theirs = getattr(patch_airflow.exceptions(), type(error).__name__)(*error.args)
            raise theirs.with_traceback(error.__traceback__) from error.__cause__
        return patch_airflow.poke_result(result.is_done, result.xcom_value) if hasattr(result, "is_done") else result


class _Beneath:
    """Comes after the provider's classes, in place of what Airflow's base would do with a real DAG."""

    render_template_as_native_obj = None

    def get_template_env(self, dag: Any = None) -> Any:
        return runtime.rendering(self).template_env()

    def render_template_fields(self: Any, context: Mapping[str, Any], jinja_env: Any = None) -> None:
        # A provider may prepare its fields in that method, as the one for pods does.
        self._do_render_template_fields(self, self.template_fields, context, jinja_env, set())

    def _render_own_fields(self: Any, context: Mapping[str, Any]) -> None:
        runtime.rendering(self).render_fields(self, context)
        if type(self)._render_nested_template_fields is _Beneath._render_nested_template_fields:
            return
        for name in self.template_fields:
            # The provider renders such objects in place, and the DAG's own must keep their templates.
            vars(self)[name] = copy.deepcopy(getattr(self, name))
        self._render_within([getattr(self, name) for name in self.template_fields], context, set())

    def render_template(self, content: Any, context: Mapping[str, Any], *_: Any, **__: Any) -> Any:
        return runtime.rendering(self).render(content, self, context)

    def _do_render_template_fields(
        self: Any, parent: Any, names: Iterable[str], context: Mapping[str, Any], jinja_env: Any, seen: set[int]
    ) -> None:
        if parent is self and names is parent.template_fields:
            self._render_own_fields(context)
            return
        for name in names:
            setattr(parent, name, self.render_template(getattr(parent, name), context))
            self._render_within(getattr(parent, name), context, seen)

    def _render_within(self, value: Any, context: Mapping[str, Any], seen: set[int]) -> None:
        """Offer other libraries' objects to the provider, which may know their templated parts, as for pods."""
        if isinstance(value, dict | list | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                self._render_within(item, context, seen)
        elif not isinstance(value, str | int | float | None):
            self._render_nested_template_fields(value, context, None, seen)

    def _render_nested_template_fields(self, *_: Any) -> None:
        """Objects that list their own `template_fields` are rendered already."""

    def xcom_push(self, context: Any, key: str, value: Any) -> None:
        context["ti"].xcom_push(key=key, value=value)

    def xcom_pull(self, context: Any, *args: Any, **kwargs: Any) -> Any:
        return context["ti"].xcom_pull(*args, **kwargs)

    skip = SkipMixin.skip
    skip_all_except = SkipMixin.skip_all_except

    @property
    def downstream_list(self) -> Any:
        return runtime.running().context["task"].downstream_list
