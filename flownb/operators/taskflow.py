"""A function that has become a task: what `@task` and its variants return."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any, Generic, ParamSpec

from flownb.model import strictness
from flownb.model.dialect import DIALECTS
from flownb.model.errors import BadArgument, suggest
from flownb.model.tasks import arguments
from flownb.model.tasks.expansion import Expansion, Product, Rows
from flownb.model.tasks.mapping import refuse_repeats
from flownb.model.tasks.operator import BaseOperator, MappedOperator
from flownb.model.tasks.xcom_arg import PlainXComArg
from flownb.operators.calling import wants

P = ParamSpec("P")


class TaskFunction(Generic[P]):
    """Calling it adds a task to the DAG and gives that task's future output. `function` is the plain function."""

    is_setup = False
    is_teardown = False

    def __init__(self, function: Callable[P, Any], operator_class: type[BaseOperator], kwargs: dict[str, Any]) -> None:
        if not callable(function):
            raise BadArgument(f"@task takes keyword arguments only, such as @task(task_id={function!r}).")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.operator_class = operator_class
        #: The operator's arguments.
        self.kwargs = kwargs
        if "task_id" not in kwargs:
            kwargs["task_id"] = function.__name__
        if kwargs.get("multiple_outputs") is None:
            kwargs.pop("multiple_outputs", None)
            if not operator_class.waits and _returns_mapping(function):
                kwargs["multiple_outputs"] = True
        if "self" in wants(function).names:
            raise BadArgument(f"@task can't decorate a method, and {kwargs['task_id']} takes self. Make it a function.")

    def __call__(self, *args: Any, **kwargs: Any) -> PlainXComArg:
        settings, place = self._settings()
        kwargs = self._with_defaults({**settings.pop("op_kwargs", {}), **kwargs}, place, len(args))
        self._check_call(args, kwargs, place, whole=True)
        return self._output(
            self.operator_class(python_callable=self.function, op_args=args, op_kwargs=kwargs, **settings)
        )

    def override(self, **kwargs: Any) -> TaskFunction[P]:
        """The same function with other task arguments: `load.override(task_id="load_eu", retries=2)(rows)`."""
        other: TaskFunction[P] = object.__new__(type(self))
        other.__dict__.update(self.__dict__, kwargs=self.kwargs | kwargs)
        return other

    def partial(self, **kwargs: Any) -> TaskFunction[P]:
        """Fix the arguments that mapped instances share: `add.partial(y=10).expand(x=[1, 2, 3])`."""
        self._refuse_context_names("partial", kwargs)
        shared = self.kwargs.get("op_kwargs", {})
        refuse_repeats(shared, kwargs)
        return self.override(op_kwargs=shared | kwargs)

    def expand(self, **mapped: Any) -> PlainXComArg:
        """Run once for each combination of the items: `double.expand(x=numbers())`."""
        self._refuse_context_names("expand", mapped)
        refuse_repeats(self.kwargs.get("op_kwargs", {}), mapped)
        return self._map(Product(mapped), False, mapped)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> PlainXComArg:
        """Run once for each dict of arguments: `add.expand_kwargs([{"x": 1, "y": 2}, {"x": 3, "y": 4}])`."""
        return self._map(Rows(kwargs), strict, {})

    def __repr__(self) -> str:
        return f"<@task {self.kwargs['task_id']}>"

    def _map(self, expansion: Expansion, strict: bool, mapped: Mapping[str, Any]) -> PlainXComArg:
        settings, place = self._settings()
        self._check_call((), {**settings.get("op_kwargs", {}), **mapped}, place, whole=False)
        settings["op_kwargs"] = (
            self._with_defaults(settings.get("op_kwargs", {}), place, 0) if mapped else settings.get("op_kwargs", {})
        )
        partial = self.operator_class.partial(python_callable=self.function, **settings)
        return self._output(
            MappedOperator(
                operator_class=self.operator_class,
                expansion=expansion,
                strict=strict,
                into="op_kwargs",
                **partial.kwargs,
            )
        )

    def _settings(self) -> tuple[dict[str, Any], arguments.Place]:
        settings = dict(self.kwargs)
        settings.pop("on_failure_fail_dagrun", None)
        if self.is_teardown and "trigger_rule" in settings:
            raise BadArgument(f"{settings['task_id']} is a teardown, and a teardown's trigger rule is fixed.")
        place = arguments.place_for(settings)
        if place.dag and place.group:
            settings["task_id"] = place.dag.free_name(arguments.check_id("task_id", settings["task_id"]), place.group)
        return settings, place

    def _output(self, task: BaseOperator) -> PlainXComArg:
        if self.is_setup:
            task.as_setup()
        if self.is_teardown:
            task.as_teardown(on_failure_fail_dagrun=self.kwargs.get("on_failure_fail_dagrun"))
        if self.function.__doc__ and not (task.doc or task.doc_md):
            task.doc_md = inspect.cleandoc(self.function.__doc__)
        return task.output

    def _with_defaults(self, kwargs: dict[str, Any], place: arguments.Place, by_position: int) -> dict[str, Any]:
        """As on Airflow, `default_args` also fill the function's own parameters."""
        if not place.defaults:
            return kwargs
        names = wants(self.function).names[by_position:]
        return {name: place.defaults[name] for name in names if name in place.defaults and name != "params"} | kwargs

    def _check_call(self, args: tuple[Any, ...], kwargs: dict[str, Any], place: arguments.Place, whole: bool) -> None:
        wanted, task_id = wants(self.function), self.kwargs["task_id"]
        dialect = place.dag.dialect if place.dag else DIALECTS[3]
        context_keys = dialect.context_keys
        if (
            len(args) == len(wanted.positional) == len(wanted.names)
            and not kwargs
            and context_keys.isdisjoint(wanted.names)
        ):
            return
        try:
            given = wanted.signature.bind_partial(*args, **kwargs).arguments
        except TypeError as error:
            hint = "".join(suggest(name, wanted.names) for name in kwargs if name not in wanted.names)
            raise BadArgument(f"{task_id}{wanted.signature} can't be called so: {error}.{hint}") from None
        for name in wanted.names:
            default = wanted.signature.parameters[name].default
            if name in context_keys and default is not None and default is not inspect.Parameter.empty:
                raise BadArgument(
                    f"The parameter {name} of {task_id} is filled from the context, so Airflow allows it no default "
                    f"but None. Write {name}=None, or rename it."
                )
            if whole and default is inspect.Parameter.empty and name not in given and name not in context_keys:
                hint = suggest(name, context_keys).replace("Did you mean", "Or did you mean the context's")
                raise BadArgument(f"{task_id} needs the argument {name!r}.{hint}")
        if dialect.strict_parameter_order and strictness.objector.get():
            _check_order(wanted.signature, context_keys, task_id)

    def _refuse_context_names(self, method: str, names: Iterable[str]) -> None:
        dag = arguments.place_for(self.kwargs).dag
        if reserved := sorted((dag.dialect if dag else DIALECTS[3]).context_keys.intersection(names)):
            raise BadArgument(
                f"{method}() can't set {reserved[0]!r}: Airflow reserves that name for the context. "
                f"Rename the parameter of {self.kwargs['task_id']}."
            )


def _check_order(signature: inspect.Signature, context_keys: frozenset[str], task_id: str) -> None:
    """Airflow 2 gives each context parameter a default, and then no ordinary one without a default may follow it."""
    parameters = signature.parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    for name, after in pairwise(required):
        if name in context_keys and after not in context_keys:
            strictness.tolerate(f"{task_id} must take {after} before {name}, which comes from the context.")


def _returns_mapping(function: Callable[..., Any]) -> bool:
    annotation = getattr(function, "__annotations__", {}).get("return")
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, inspect.unwrap(function).__globals__)
        except Exception:
            return False
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, Mapping)
