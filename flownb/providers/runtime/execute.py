"""One try of a provider's operator: the engine's calls go to the real one, and its signals come back as ours."""

import importlib
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, Self

from flownb.model import errors, runtime
from flownb.model.tasks import foreign
from flownb.model.tasks.operator import BaseOperator
from flownb.providers.connection import link_airflow
from flownb.providers.runtime import context_lock, patch_airflow


class Bridge(BaseOperator):
    """It has the task's settings and place. Every other attribute is the real operator's."""

    _real: Any
    _type: str
    _try: object

    @classmethod
    def to(cls, task: BaseOperator, real: Any) -> Self:
        bridge = object.__new__(cls)
        ours = {name: value for name, value in vars(task).items() if hasattr(BaseOperator, name) or name == "_label"}
        vars(bridge).update(ours, task_id=task.task_id, _real=real, _type=task.task_type, _try=runtime.current.get())
        # A provider may have its own default for these.
        for name in ("template_fields", "template_ext", "do_xcom_push", "multiple_outputs"):
            vars(bridge)[name] = getattr(real, name)
        return bridge

    @property
    def task_type(self) -> str:
        return self._type

    def __getattr__(self, name: str) -> Any:
        if name == "_real":
            raise AttributeError(name)
        return getattr(self._real, name)

    def render_template_fields(self, context: Mapping[str, Any], jinja_env: Any = None) -> None:
        self._real.resolve_template_files() if self._names_a_file() else self._real.prepare_template()
        self._real.render_template_fields(context)

    def pre_execute(self, context: Any) -> None:
        self._real.pre_execute(context)

    def execute(self, context: Any) -> Any:
        with self._running(context):
            return self._real.execute(context)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        if next_method == "__fail__" and next_kwargs:
            error = next_kwargs["error"]
            timed_out = isinstance(error, errors.TaskDeferralTimeout)
            next_kwargs = {"error": "Trigger timeout" if timed_out else str(error)}
        with self._running(context):
            return self._real.resume_execution(next_method, next_kwargs, context)

    @property
    def outlets(self) -> list[Any]:  # type: ignore[override]
        """An operator may add outlets while it runs, as those of Cosmos do."""
        declared = list(vars(self).get("outlets", ()))
        return [*declared, *(each for each in foreign.converted(self._real.outlets) if each not in declared)]

    def post_execute(self, context: Any, result: Any = None) -> None:
        self._real.post_execute(context, result)

    def on_kill(self) -> None:
        context_lock.release(self._try)
        self._real.on_kill()

    def _names_a_file(self) -> bool:
        values = (getattr(self._real, name, None) for name in self.template_fields)
        texts = (each for value in values for each in (value if isinstance(value, list) else [value]))
        return any(isinstance(text, str) and text.endswith(tuple(self.template_ext)) for text in texts)

    @contextmanager
    def _running(self, context: Any) -> Iterator[None]:
        theirs = patch_airflow.exceptions()
        try:
            with nullcontext() if hasattr(self._real, "poke") else context_lock.holding(context):
                yield
        except theirs.TaskDeferred as deferred:
            raise errors.TaskDeferred(
                trigger=_Trigger(deferred.trigger),
                method_name=deferred.method_name,
                kwargs=deferred.kwargs,
                timeout=deferred.timeout,
            ) from None
        except theirs.AirflowRescheduleException as reschedule:
            raise errors.AirflowRescheduleException(reschedule.reschedule_date) from None


class _Trigger:
    """A provider's trigger, rebuilt from what it serializes, as Airflow's triggerer does."""

    path: str
    kwargs: dict[str, Any]

    def __init__(self, trigger: Any) -> None:
        # A subclass may defer with one of our triggers or of its own, which can't be imported by name.
        self.path, self.kwargs = trigger.serialize() if type(trigger).__module__.startswith("airflow.") else ("", {})
        self.real = None if self.path.startswith("airflow.") else trigger

    async def run(self) -> AsyncIterator[Any]:
        if self.real is None:
            link_airflow()
            module, _, name = self.path.rpartition(".")
            self.real = getattr(importlib.import_module(module), name)(**self.kwargs)
        async for event in self.real.run():
            yield event

    async def cleanup(self) -> None:
        if self.real is not None:
            await self.real.cleanup()
