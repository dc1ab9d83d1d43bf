"""`@task`, its variants, `@setup` and `@teardown`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from importlib import import_module
from typing import Any, ParamSpec, overload

from flownb.model.errors import AirflowSkipException, BadArgument, Unsupported, suggest
from flownb.model.runtime import running
from flownb.model.tasks.arguments import accepted_names
from flownb.model.tasks.operator import BaseOperator
from flownb.operators.bash import BashOperator
from flownb.operators.python import CallsFunction, PythonOperator
from flownb.operators.taskflow import TaskFunction

P = ParamSpec("P")
Condition = Callable[[Any], bool | tuple[bool, str | None]]


class BashFunction(CallsFunction, BashOperator):
    """Runs the command that its function returns."""

    template_fields: Collection[str] = ("op_args", "op_kwargs", "env", "cwd")

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(bash_command=None, **kwargs)

    def execute(self, context: Any) -> Any:
        command = self.call(context)
        if not isinstance(command, str) or not command.strip():
            raise BadArgument(
                f"A @task.bash function must return its command, and {self.task_id} gave {command!r:.80}."
            )
        self.bash_command, self.template_fields = command, ("bash_command",)
        running().render_fields(self, context)
        return super().execute(context)


#: Each variant's operator, by module and name.
VARIANTS = {
    "python": "python:PythonOperator",
    "bash": "decorators:BashFunction",
    "branch": "python:BranchPythonOperator",
    "short_circuit": "python:ShortCircuitOperator",
    "sensor": "sensors:PythonSensor",
    "virtualenv": "virtualenv:PythonVirtualenvOperator",
    "external_python": "virtualenv:ExternalPythonOperator",
    "branch_virtualenv": "virtualenv:BranchPythonVirtualenvOperator",
    "branch_external_python": "virtualenv:BranchExternalPythonOperator",
    "docker": "..providers.containers:DockerFunction",
    "kubernetes": "..providers.containers:KubernetesFunction",
    **dict.fromkeys(
        "kubernetes_cmd pyspark snowpark sftp_sensor sql stub llm agent".split(),  # noqa: SIM905
        "decorators:ProviderFunction",
    ),
}


class ProviderFunction(PythonOperator):
    """A function that a provider runs somewhere else, as `@task.pyspark` does. It draws, mocks and exports."""

    takes_any_argument = True

    def __init__(self, **kwargs: Any) -> None:

        ours = accepted_names(PythonOperator)
        super().__init__(**{name: value for name, value in kwargs.items() if name in ours})
        self.arguments = {name: value for name, value in kwargs.items() if name not in ours}

    def execute(self, context: Any) -> Any:

        raise Unsupported(
            f"flownb can't run {self.operator_name}. Stand in for it with mock={{{self.task_id!r}: value}}, "
            "or try the function here as a plain @task."
        )


@functools.cache
def operator_for(variant: str) -> type[BaseOperator]:
    """The class behind `@task.<variant>`: its operator, under the decorator's name."""
    module, _, name = VARIANTS[variant].partition(":")
    base = getattr(import_module(module if module[0] == "." else f".{module}", __package__), name)
    label = "@task" if variant == "python" else f"@task.{variant}"
    title = f"_{variant.title().replace('_', '')}DecoratedOperator"
    return type(title, (base,), {"custom_operator_name": label, "__module__": __name__})


def __getattr__(name: str) -> type[BaseOperator]:
    """Lets pickle find those classes by name."""
    for variant in VARIANTS:
        if name == f"_{variant.title().replace('_', '')}DecoratedOperator":
            return operator_for(variant)
    raise AttributeError(name)


class TaskDecorator:
    """Turn a function into a task. Its arguments may be other tasks' outputs, and context values such as `ds`.

    >>> @task(retries=2)
    ... def total(orders, ds):
    ...     return float(orders.amount.sum())
    >>> with DAG("shop"):
    ...     total(extract())

    Variants: `@task.bash`, `.branch`, `.short_circuit`, `.sensor`, `.virtualenv`, `.external_python`; and above any
    of them, `@task.skip_if(condition)` and `@task.run_if(condition)`.
    """

    def __init__(self, variant: str = "python", **fixed: Any) -> None:
        self._variant = variant
        self._fixed = fixed

    @overload
    def __call__(self, python_callable: Callable[P, Any], **kwargs: Any) -> TaskFunction[P]: ...
    @overload
    def __call__(
        self, python_callable: None = None, **kwargs: Any
    ) -> Callable[[Callable[P, Any]], TaskFunction[P]]: ...
    def __call__(self, python_callable: Any = None, **kwargs: Any) -> Any:
        if python_callable is None:
            return lambda function: self(function, **kwargs)
        return TaskFunction(python_callable, operator_for(self._variant), self._fixed | kwargs)

    def __getattr__(self, variant: str) -> TaskDecorator:
        if variant not in VARIANTS:
            raise AttributeError(f"There is no @task.{variant}.{suggest(variant, [*VARIANTS, 'skip_if', 'run_if'])}")
        return TaskDecorator(variant, **self._fixed)

    def __dir__(self) -> list[str]:
        return [*VARIANTS, "run_if", "skip_if"]

    @staticmethod
    def skip_if(condition: Condition, skip_message: str | None = None) -> Callable[[TaskFunction[P]], TaskFunction[P]]:
        """Skip the task when `condition(context)` is true. It goes above `@task`."""
        return _conditional(condition, skip_message, skips_when=True)

    @staticmethod
    def run_if(condition: Condition, skip_message: str | None = None) -> Callable[[TaskFunction[P]], TaskFunction[P]]:
        """Skip the task unless `condition(context)` is true. It goes above `@task`."""
        return _conditional(condition, skip_message, skips_when=False)


task = TaskDecorator()


def _conditional(
    condition: Condition, message: str | None, skips_when: bool
) -> Callable[[TaskFunction[P]], TaskFunction[P]]:
    def decorate(function: TaskFunction[P]) -> TaskFunction[P]:
        if not isinstance(function, TaskFunction):
            raise BadArgument("@task.skip_if and @task.run_if go above @task, and this function has no @task.")
        earlier = function.kwargs.get("pre_execute")

        def check(context: Any) -> None:
            if earlier:
                earlier(context)
            answer = condition(context)
            holds, reason = answer if isinstance(answer, tuple) else (answer, None)
            if bool(holds) is skips_when:
                raise AirflowSkipException(reason or message or "Its condition says so.")

        return function.override(pre_execute=check)

    return decorate


def setup(function: Callable[P, Any]) -> TaskFunction[Any]:
    """Mark a function or a `@task` as a setup: `create() >> work() >> delete()`, with `create() >> delete()`."""
    marked = function.override() if isinstance(function, TaskFunction) else task(function)
    marked.is_setup = True
    return marked


def teardown(function: Callable[..., Any] | None = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    """Mark a function or a `@task` as a teardown: it runs once its setup has succeeded, whatever happens between."""
    if function is None:
        return functools.partial(teardown, on_failure_fail_dagrun=on_failure_fail_dagrun)
    plain = function if isinstance(function, TaskFunction) else task(function)
    marked = plain.override(on_failure_fail_dagrun=on_failure_fail_dagrun)
    marked.is_teardown = True
    return marked
