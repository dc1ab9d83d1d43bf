"""The arguments that `run`, `test_task`, `resume` and `backfill` share, as the engine's options."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from flownb.engine.protocols import OtherDags, RunOptions
from flownb.model.errors import BadArgument, suggest
from flownb.model.runtime import Access

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


class How(TypedDict, total=False):
    """How to run. `DAG.run` explains each."""

    executor: Any
    workers: int | None
    fresh: bool
    mock: Mapping[str, Any] | None
    callbacks: bool
    allow: str | Collection[str] | None
    connections: Mapping[str, str] | None


#: How each DAG was last run, by id, so that a button does not run for real what the user had mocked.
last: dict[str, How] = {}


def names(given: str | Iterable[str] | None) -> list[str]:
    """One name, several or none, as a list."""
    return [given] if isinstance(given, str) else list(given or ())


def interactive(dag: Workflow, **how: Unpack[How]) -> RunOptions:
    """Options for a run that someone is watching: it retries at once, and by default pages nobody."""
    for name in how.keys() - How.__annotations__.keys():
        raise BadArgument(f"There is no argument {name!r}.{suggest(name, How.__annotations__)}")
    options = RunOptions(callbacks=how.get("callbacks", False), retries="at_once", echo=True, other_dags=_other_dags)
    options.mock = {dag.get_task(task_id).task_id: value for task_id, value in (how.get("mock") or {}).items()}
    options.access = Access(frozenset(names(how.get("allow"))), dict(how.get("connections") or {}))
    if options.access.redirect:
        from flownb.secrets.connections import check_redirects

        check_redirects(options.access)
    place = (how.get("executor", "kernel"), how.get("workers"), how.get("fresh", False))
    if place != ("kernel", None, False):
        from flownb.executors.choose import executor_for

        options.executor = executor_for(*place)
    last[dag.dag_id] = how
    return options


def _other_dags() -> OtherDags:
    from flownb.api.runs import trigger

    return trigger
