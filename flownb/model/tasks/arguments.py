"""How an operator's arguments are found and checked: `default_args`, ids, and the settings every task has."""

from __future__ import annotations

import functools
import inspect
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.model import dates, scope, strictness
from flownb.model.dialect import DIALECTS, Dialect
from flownb.model.errors import BadArgument, suggest
from flownb.model.states import TriggerRule
from flownb.model.tasks import foreign

if TYPE_CHECKING:
    from flownb.model.tasks.group import TaskGroup
    from flownb.model.workflow import Workflow

_ID = re.compile(r"[\w.-]{1,250}")
_GROUP_ID = re.compile(r"[\w-]{1,200}")
_NUMBERED = re.compile(r"(.*)__(\d+)")


def check_id(kind: str, name: object) -> str:
    """Refuse an id of a DAG, task or group that Airflow would."""
    if not isinstance(name, str):
        raise BadArgument(f"A {kind} must be text, and {name!r} is {type(name).__name__}.")
    pattern, marks, most = (_GROUP_ID, "", 200) if kind == "group_id" else (_ID, "dots, ", 250)
    if not pattern.fullmatch(name):
        mended = re.sub(r"[^\w-]+", "_", name.strip())[:most]
        raise BadArgument(
            f"{name!r} can't be a {kind}: Airflow allows up to {most} letters, digits, {marks}dashes and underscores."
            + (f" Try {mended!r}." if mended else "")
        )
    return name


def split_number(name: str) -> tuple[str, int]:
    """`load__2` as ("load", 2), and `load` as ("load", 0)."""
    match = "__" in name and _NUMBERED.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)


class Place(NamedTuple):
    """Where a new task goes, and the defaults that hold there."""

    dag: Workflow | None
    group: TaskGroup | None
    defaults: Mapping[str, Any]


def place_for(kwargs: Mapping[str, Any]) -> Place:
    group = kwargs.get("task_group")
    dag = kwargs.get("dag") or (group.dag if group else scope.current_dag())
    if dag is None:
        return Place(None, None, kwargs.get("default_args") or {})
    if not hasattr(dag, "task_dict"):
        hint = " Call the @dag function to get the DAG." if callable(dag) else ""
        raise BadArgument(f"dag= takes a DAG, not {dag!r}.{hint}")
    group = group or scope.current_group(dag)
    return Place(dag, group, {**dag.default_args, **group.default_args, **(kwargs.get("default_args") or {})})


_NEVER_FILLED = frozenset({"default_args", "params"})


class Signature(NamedTuple):
    names: frozenset[str]
    required: frozenset[str]


def with_defaults(init: Callable[..., None], extra: Iterable[str] = ()) -> Callable[..., None]:
    """Wrap one `__init__` of an operator so that `default_args` fill the parameters it names.

    Each class's `__init__` is wrapped by itself, because a subclass may fix an argument of its base.
    """

    @functools.wraps(init)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        state, own = self.__dict__, __init__.__dict__
        if own["__wrapped__"] is not init:
            _take_code(init, own["__wrapped__"])
        names, required = own["accepts"]
        if args:
            raise BadArgument(f"{self.task_type} takes keyword arguments only, such as task_id={args[0]!r}.")
        outermost = "_place" not in state
        if outermost and foreign.converters:
            kwargs = foreign.converted(kwargs)
        if outermost or "dag" in kwargs or "task_group" in kwargs or "default_args" in kwargs:
            state["_place"] = state.get("_fixed_place") or place_for(kwargs)
        if outermost and strictness.objector.get() and (dag := state["_place"].dag):
            strictness.check_operator(type(self), kwargs, dag.dialect.version)
        if defaults := state["_place"].defaults:
            kwargs = {name: defaults[name] for name in names.intersection(defaults) - _NEVER_FILLED} | kwargs
        if missing := required.difference(kwargs):
            name = min(missing)
            typo = suggest(name, kwargs.keys() - names).replace("Did you mean", "Is it misspelt as")
            raise BadArgument(f"{self.task_type} needs the argument {name!r}.{typo}")
        try:
            init(self, **kwargs)
        except BaseException:
            if outermost:
                self._withdraw()
            raise
        if outermost:
            self._finish()

    __init__.__dict__["accepts"] = _signature(init, extra)
    return __init__


def _signature(init: Callable[..., None], extra: Iterable[str]) -> Signature:
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    named = [p for p in list(inspect.signature(init).parameters.values())[1:] if p.kind not in variadic]
    required = frozenset(p.name for p in named if p.default is p.empty)
    return Signature(frozenset([*(p.name for p in named), *extra]), required)


def _take_code(init: Any, edited: Any) -> None:
    """`%autoreload` gives a wrapper the attributes of the edited one, but can't reach the function that it calls.

    `edited` itself can't be called instead, since its `super()` is that of another class.
    """
    init, edited = inspect.unwrap(init), inspect.unwrap(edited)
    init.__code__, init.__defaults__, init.__kwdefaults__ = edited.__code__, edited.__defaults__, edited.__kwdefaults__


def accepted_names(cls: type) -> frozenset[str]:
    """Every argument that an operator class or one of its bases names."""
    signatures = (getattr(vars(base).get("__init__"), "accepts", None) for base in cls.__mro__)
    return frozenset(name for signature in signatures if signature for name in signature.names)


def refuse_unknown(owner: str, name: str, known: Collection[str], dialect: Dialect, lenient: bool = False) -> None:
    """Name an argument that `owner` does not take: an error, or a warning if `lenient`."""
    successor = DIALECTS[2].renamed.get(name)
    if name not in dialect.renamed and successor in known:
        hint = f" Airflow 3 calls it {successor!r}."
    elif name == "provide_context":
        hint = " Remove it: the context is always provided."
    else:
        hint = suggest(name, known)
    message = f"{owner} has no argument {name!r}.{hint}"
    if not lenient:
        raise BadArgument(message)
    strictness.tolerate(f"{message} Remove it.")
    warnings.warn(f"{message} It is ignored, as in Airflow 1.10; later versions refuse it.", stacklevel=2)


def as_timedelta(value: timedelta | float) -> timedelta:
    return value if isinstance(value, timedelta) else timedelta(seconds=value)


def as_list(value: Any) -> list[Any]:
    """One callback or asset, several, or none, as a list."""
    return list(value) if isinstance(value, list | tuple | set) else [value] if value else []


def _trigger_rule(value: str) -> TriggerRule:
    if not TriggerRule.is_valid(value):
        successor = DIALECTS[2].renamed.get(value)
        hint = f" Airflow 3 calls it {successor!r}." if successor else suggest(str(value), map(str, TriggerRule))
        raise BadArgument(f"it is not a trigger rule.{hint or ' The rules: ' + ', '.join(TriggerRule)}")
    return TriggerRule(value)


def _only(kind: type | tuple[type, ...], example: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise BadArgument(f"it must be {example}.")
        return value

    return check


def _slots(value: int) -> int:
    if not isinstance(value, int) or value < 1:
        raise BadArgument("it must be a whole number, 1 or more.")
    return value


def _instant(value: Any) -> Any:
    return dates.utc(dates.parse(value, dates.default_zone()))


_flag, _text, _whole = _only(bool, "True or False"), _only(str, "text"), _only(int, "a whole number")

#: How a setting is checked and brought to one form, whenever it is set to something other than None.
CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "retries": int,
    "retry_delay": as_timedelta,
    "max_retry_delay": as_timedelta,
    "execution_timeout": _only(timedelta, "a timedelta, such as timedelta(minutes=5)"),
    "trigger_rule": _trigger_rule,
    "start_date": _instant,
    "end_date": _instant,
    "pool_slots": _slots,
    "email": _only(Iterable, "an address, or a list of them"),
    "inlets": as_list,
    "outlets": as_list,
    **dict.fromkeys(("depends_on_past", "wait_for_downstream", "do_xcom_push", "multiple_outputs"), _flag),
    **dict.fromkeys(("priority_weight", "max_active_tis_per_dag", "max_active_tis_per_dagrun"), _whole),
    **dict.fromkeys(("pool", "queue"), _text),
}
