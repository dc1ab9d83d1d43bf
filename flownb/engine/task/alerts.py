"""The mail that `email_on_failure` and `email_on_retry` send."""

import html
from typing import Any

from flownb.engine.task import tracebacks
from flownb.model.states import State, TaskInstanceState
from flownb.model.tasks.operator import BaseOperator
from flownb.providers import mail


def emails_due(task: BaseOperator, state: TaskInstanceState) -> list[str]:
    """Who is told that a try ended in `state`."""
    is_due = {State.FAILED: task.email_on_failure, State.UP_FOR_RETRY: task.email_on_retry}
    return mail.addresses(task.email) if is_due.get(state) else []


def send_email_alert(task: BaseOperator, context: Any, state: TaskInstanceState, error: BaseException) -> None:
    ti = context["ti"]
    lines = [f"Try {ti.try_number} out of {ti.max_tries + 1}", tracebacks.summary(error), f"Host: {ti.hostname}"]
    body = "<br>".join(html.escape(line).replace("\n", "<br>") for line in lines)
    mail.send_email(emails_due(task, state), f"Airflow alert: {ti}", body)
