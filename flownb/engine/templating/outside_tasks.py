"""Rendering for a test that calls an operator's own methods, with a context that it has made itself."""

from collections.abc import Mapping
from typing import Any

import jinja2

from flownb.engine.templating import jinja
from flownb.engine.templating.render import Renderer
from flownb.model import scope
from flownb.model.tasks.operator import BaseOperator
from flownb.model.workflow import Workflow


class Rendering:
    """The rendering methods of a running task, for an operator that is not running and may be in no DAG."""

    def __init__(self, task: Any) -> None:
        """`task` may also be a DAG."""
        self._task = object.__new__(BaseOperator)
        dag = task if isinstance(task, Workflow) else task._dag or _empty_dag()
        native = getattr(task, "render_template_as_native_obj", None)
        vars(self._task).update(_dag=dag, render_template_as_native_obj=native)

    def render(self, content: Any, task: Any, context: Mapping[str, Any]) -> Any:
        return _Renderer(self._task, task.template_ext, context).value(content)

    def render_fields(self, task: Any, context: Mapping[str, Any]) -> None:
        _Renderer(self._task, task.template_ext, context).fields(task, task.template_fields)

    def template_env(self) -> Any:
        return _Renderer(self._task, (), {}).environment()


class _Renderer(Renderer):
    def environment(self) -> Any:
        """It reads template files itself, where a running task asks its host."""
        usual = jinja.environment(self.task.dag, self._is_native())
        if not isinstance(usual.loader, jinja2.FileSystemLoader):
            return usual
        return usual.overlay(loader=jinja2.FileSystemLoader(usual.loader.searchpath))


def _empty_dag() -> Workflow:
    with scope.listening(scope.Listener()):
        return Workflow("adhoc", scope.dialect_choice.get().dialect, "", {"schedule": None})
