"""How a running task reaches what is outside it."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping
from contextvars import ContextVar
from importlib import import_module
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from flownb.model.errors import AirflowException
from flownb.model.records import RunRecord, TaskSummary


class Access(NamedTuple):
    """Which protected connections a run may use, and which ids stand for others."""

    allow: frozenset[str] = frozenset()
    redirect: Mapping[str, str] = MappingProxyType({})
    #: Every connection is protected that was not marked as a development one, as for a run pulled from a server.
    only_dev: bool = False


class Host(Protocol):
    """All that a task asks of the process that runs its DAG.

    Arguments and results are plain data that pickles, so a worker's host can be a proxy. XCom values are encoded.
    """

    def xcoms(
        self, task_id: str | None, key: str, dag_id: str | None = None, run_id: str | None = None, prior: bool = False
    ) -> list[tuple[int, str]]:
        """(map index, value) for each instance that pushed `key`, in order.

        No `task_id` means the latest pusher, and an empty `key` the last that it pushed.
        """

    def xcom(self, task_id: str, key: str, map_index: int) -> str | None:
        """One instance's value, in this run."""

    def output_length(self, task_id: str) -> int | None:
        """How many items a task's output has to map over."""

    def output_item(self, task_id: str, index: int) -> str:
        """One of those items."""

    def note_reordering(self, subject: str) -> None:
        """Have the run say, once, that a dict's keys have changed places."""

    def variable(self, key: str) -> str | None: ...

    def set_variable(self, key: str, value: str | None) -> None:
        """None deletes it."""

    def connection(self, conn_id: str) -> dict[str, Any]:
        """Its fields, after the run's `Access` has been applied."""

    def redirects(self) -> dict[str, str]:
        """The run's redirects of connections, as `AIRFLOW_CONN_*` variables."""

    def runs(self, dag_id: str, **filters: Any) -> list[RunRecord]:
        """Stored runs, with the filters of `Store.runs`."""

    def states(self, run_key: int) -> list[TaskSummary]:
        """The task instances of a stored run."""

    def template(self, folders: list[str], name: str) -> tuple[str, str]:
        """A template file's text and path."""

    def asset_events(self, key: str, latest: int = -1) -> list[dict[str, Any]]:
        """The stored updates of an asset: all of them, or so many of the latest."""

    def trigger(self, request: Mapping[str, Any]) -> tuple[str, bool]:
        """Ask for a run of a DAG. Gives its id, and whether it was started."""

    def run_state(self, dag_id: str, run_id: str) -> str | None:
        """The state of a run that was triggered."""

    def existing_tasks(
        self, dag_id: str, task_ids: Collection[str] | None, group_id: str | None
    ) -> Collection[str] | None:
        """The tasks of another DAG that a sensor waits for, or None for its whole run. One that is missing raises."""


class Rendering(Protocol):
    def render(self, content: Any, task: Any, context: Mapping[str, Any]) -> Any: ...

    def render_fields(self, task: Any, context: Mapping[str, Any]) -> None: ...

    def template_env(self) -> Any: ...


class Running(Rendering, Protocol):
    """The try that is in progress: the `ti` of its context."""

    host: Host
    #: The threads that the task has started.
    threads: tuple[threading.Thread, ...]

    @property
    def context(self) -> Any: ...

    def use(self, name: str, value: object) -> None:
        """Record that the result depends on something read just now: see `TaskRecord.uses`."""

    def note(self, text: str) -> None:
        """Put a hint beside the result."""


current: ContextVar[Running | None] = ContextVar("running", default=None)
#: Every try that is running in this process, the oldest first.
in_flight: dict[Running, None] = {}
#: Under `pytest --flownb` tasks share the process with their tests, which look at what they changed.
is_test_suite = False


def in_this_thread() -> Running | None:
    """The try that this thread is working for, or None outside a task.

    A thread that a task starts inherits no context, yet must see the task's, and must not slip past the run's `Access`.
    One that no try in flight has started, as a long-lived pool's, is taken to work for the latest. The main one is not.
    """
    found = current.get()
    if found is None and in_flight and (thread := threading.current_thread()) is not threading.main_thread():
        tries = list(in_flight)
        return next((each for each in tries if thread in each.threads), tries[-1] if tries else None)
    return found


def running() -> Running:
    found = in_this_thread()
    if found is None:
        raise AirflowException("There is a context only while a task runs. Move this call inside the task's function.")
    return found


def rendering(task: Any) -> Rendering:
    """What renders a task's templates: the try in progress, or else something that needs none, for a unit test."""
    # The engine is imported only now, so that an operator can be made and tested without it.
    return in_this_thread() or import_module("flownb.engine.templating.outside_tasks").Rendering(task)


def current_host() -> Host | None:
    """The running task's host, or None outside a task."""
    found = in_this_thread()
    return found.host if found else None


def get_current_context() -> Any:
    """The running task's context, for code that was not handed it: `get_current_context()["ds"]`."""
    return running().context
