"""Calling callbacks and sending alerts, or, in an interactive run, saying which would have been."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flownb.engine.task import tracebacks
from flownb.engine.task.instance import RuntimeTaskInstance
from flownb.model.states import State
from flownb.model.tasks.arguments import as_list

_FOR_STATE = {
    State.SUCCESS: "on_success_callback",
    State.FAILED: "on_failure_callback",
    State.UP_FOR_RETRY: "on_retry_callback",
    State.SKIPPED: "on_skipped_callback",
}
_HELD = "Pass callbacks=True to let it."


def fire(ti: RuntimeTaskInstance, owner: Any, name: str) -> None:
    """Call the callbacks that a task or a DAG has under `name`."""
    for callback in as_list(getattr(owner, name)):
        label = f"{name} {getattr(callback, '__name__', type(callback).__name__)}"
        _attempt(ti, f"call the {label}", callback, ti.context)


def after_try(ti: RuntimeTaskInstance, error: BaseException | None) -> None:
    task, state = ti.task, ti.outcome.state
    name = _FOR_STATE.get(state)
    if not name or not (getattr(task, name) or (error and task.email)):
        return
    from flownb.model import dates

    ti.state, ti.end_date = state, dates.now()
    if error:
        ti.context["exception"] = error
    fire(ti, task, name)
    if error and task.email:
        from flownb.engine.task import alerts

        if recipients := alerts.emails_due(task, state):
            _attempt(ti, f"mail {', '.join(recipients)}", alerts.send_email_alert, task, ti.context, state, error)


def _attempt(ti: RuntimeTaskInstance, action: str, function: Callable[..., Any], *args: Any) -> None:
    if not ti.run.callbacks:
        ti.note(f"Airflow would {action} here. {_HELD}")
        return
    try:
        function(*args)
    except Exception as error:
        # As on Airflow, a callback's failure is logged and changes no state.
        ti.log.error("%s", tracebacks.describe(error))
        ti.note(f"Failed to {action}: {tracebacks.summary(error)}")
