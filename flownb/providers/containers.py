"""`@task.docker` and `@task.kubernetes`: run by their providers, or on this machine as a rehearsal."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from flownb.model import runtime
from flownb.model.errors import FlownbError
from flownb.model.tasks.arguments import accepted_names
from flownb.model.tasks.mapping import operator_class_of
from flownb.operators.python import PythonOperator
from flownb.operators.virtualenv import InOtherPython
from flownb.providers import packages
from flownb.providers.proxies.factory import stand_in
from flownb.providers.runtime.build_operator import build
from flownb.providers.runtime.execute import Bridge

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


class ContainerFunction(InOtherPython):
    """Its own methods are the rehearsal: the function's source and arguments alone, in a new Python."""

    takes_any_argument = True
    template_fields: Collection[str] = ("op_args", "op_kwargs")
    #: The provider's operator, by module and name.
    decorated: ClassVar[tuple[str, str]]
    #: Its argument for the container's environment.
    environment_argument: ClassVar[str]

    def __init__(self, **kwargs: Any) -> None:
        ours, defaults = accepted_names(PythonOperator), dict(self._place.defaults)
        shared = {*ours, "serializer", "use_dill", "skip_on_exit_code"}
        super().__init__(inherit_env=False, **{name: kwargs[name] for name in shared & kwargs.keys()})
        #: For the provider's operator.
        self.arguments = {name: value for name, value in kwargs.items() if name not in ours}
        self._defaults = defaults

    def _finish(self) -> None:
        super()._finish()
        if self._built:
            self._follow(self.arguments)

    def prepare_for_execution(self) -> Any:
        task = super().prepare_for_execution()
        running: Any = runtime.in_this_thread()
        if running and self.task_id in running.run.record.setup.redirects.get("local", ()):
            return task
        if not packages.can_import(*self.decorated):
            missing = packages.missing(self.operator_name, packages.package_of(self.decorated[0]))
            raise packages.MissingProvider(f"{missing}\nOr try its function here: run(local={self.task_id!r}).")
        call = {name: getattr(task, name) for name in ("python_callable", "op_args", "op_kwargs")}
        twin: Any = object.__new__(stand_in(*self.decorated))
        vars(twin).update(vars(task), given=task.arguments | call)
        return Bridge.to(task, build(twin))

    def call(self, context: Any) -> Any:
        self.log.info("A rehearsal: it runs on this machine, without its image, mounts or secrets.")
        given = {**self._defaults, **self.arguments}.get(self.environment_argument) or {}
        if not isinstance(given, dict):
            given = {each.name: each.value for each in given if each.value is not None}
        rendered = runtime.rendering(self).render(given, self, context)
        self.env_vars = {"PATH": os.environ.get("PATH", ""), **{name: str(text) for name, text in rendered.items()}}
        return super().call(context)

    def interpreter(self) -> str:
        return sys.executable

    def _keywords(self, python: str, context: Any) -> dict[str, Any]:
        """A container gets nothing of the context."""
        return dict(self.op_kwargs)


class DockerFunction(ContainerFunction):
    decorated = ("airflow.providers.docker.decorators.docker", "_DockerDecoratedOperator")
    environment_argument = "environment"


class KubernetesFunction(ContainerFunction):
    decorated = ("airflow.providers.cncf.kubernetes.decorators.kubernetes", "_KubernetesDecoratedOperator")
    environment_argument = "env_vars"

    def call(self, context: Any) -> Any:
        """A pod's result is written as JSON, and is read only if the task asks for that."""
        result = json.loads(json.dumps(super().call(context)))
        return result if vars(self).get("do_xcom_push") else None


def checked_local(dag: Workflow, task_ids: Iterable[str]) -> dict[str, str]:
    """A run's `local=`, as a redirect. A mistyped name must not send its task to the real cluster."""
    for task in map(dag.get_task, task_ids):
        if not issubclass(operator_class_of(task), ContainerFunction):
            raise FlownbError(f"local is for @task.docker and @task.kubernetes, and {task.task_id} is neither.")
    return dict.fromkeys(task_ids, "this machine")
