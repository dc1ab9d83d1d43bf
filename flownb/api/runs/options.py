"""The arguments that `run`, `test_task`, `resume` and `backfill` share, as the engine's options."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

from flownb.api.runs import mocks
from flownb.api.runs.top_level_lookups import apply_access
from flownb.engine.protocols import OtherDags, RunOptions
from flownb.model.dialect import DIALECTS
from flownb.model.errors import BadArgument, FlownbError, suggest
from flownb.model.records import PLAIN, RunRecord, RunSetup
from flownb.model.runtime import Access
from flownb.store.database import open_store
from flownb.store.xcom.codec import Codec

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
    storage: Mapping[str, str] | None
    local: str | Collection[str] | None


#: The arguments that send a run's work elsewhere, each a dict from one name to another.
REDIRECTS = ("connections", "storage")
#: The arguments that say where tasks run, with their defaults.
_EXECUTION = {"executor": "kernel", "workers": None, "fresh": False}

#: How each DAG was last run, by id, so that a button does not run for real what the user had mocked.
last: dict[str, How] = {}


def names(given: str | Iterable[str] | None) -> list[str]:
    """One name, several or none, as a list."""
    return [given] if isinstance(given, str) else list(given or ())


def for_run(dag: Workflow, run: RunRecord, how: Mapping[str, Any]) -> RunOptions:
    """The options for a run that someone is watching: it retries at once, and by default pages nobody.

    `how` is laid over the run's `setup`, which is then brought up to date. So a stored run goes on as it was made.
    Mocks and redirects are added to those that it has, and only an empty dict takes them away.
    """
    for name in how.keys() - How.__annotations__.keys():
        raise BadArgument(f"There is no argument {name!r}.{suggest(name, How.__annotations__)}")
    before = run.setup = RunSetup.inherited() if run.setup is PLAIN and not run.key else run.setup
    callbacks = how.get("callbacks", before.callbacks)
    if callbacks and before.pulled_from:
        raise FlownbError(f"{run.run_id} was pulled from a server, so it calls no callbacks. Leave callbacks out.")
    options = RunOptions(callbacks=callbacks, retries="at_once", echo=True, other_dags=_other_dags)
    options.seeded_generators = functools.cache(_seeded_generators)
    redirects = {kind: found for kind in REDIRECTS if (found := _redirects(run, kind, how.get(kind)))}
    if local := _local(dag, run, how.get("local")):
        redirects["local"] = local
    options.access = Access(
        frozenset(names(how.get("allow"))), redirects.get("connections", {}), bool(before.pulled_from)
    )
    if how.get("connections"):
        from flownb.secrets.connections import check_redirects

        check_redirects(options.access)
    apply_access(dag, options.access)
    execution = {**_EXECUTION, **({} if "executor" in how else before.execution)}
    execution |= {name: how[name] for name in _EXECUTION if name in how}
    if execution != _EXECUTION:
        from flownb.api.runs.workers import executor_for

        options.executor = executor_for(dag, run, **execution)
    options.mock, stored_mocks = _mocks(dag, run, how.get("mock"))
    if how:
        made = {"mocks": stored_mocks, "redirects": redirects, "callbacks": callbacks, "execution": _kept(execution)}
        run.setup = replace(before, **made)
    if run.start and redirects != before.redirects:
        run.setup = run.setup.kept_apart()  # Its work is in two places, so it stands for neither.
    last[dag.dag_id] = How(**{**how, **redirects, "mock": options.mock})  # type: ignore[typeddict-item]
    return options


def _redirects(run: RunRecord, kind: str, given: Mapping[str, str] | None) -> dict[str, str]:
    if given is None:
        return dict(run.setup.redirects.get(kind, {}))
    if not (isinstance(given, Mapping) and all(isinstance(name, str) for pair in given.items() for name in pair)):
        raise FlownbError(f"{kind} takes a dict from one name to another, not {given!r:.80}.")
    if kind == "storage":
        from flownb.providers.storage.filesystems import checked_redirects

        given = checked_redirects(given)
    both = {**run.setup.redirects.get(kind, {}), **given} if given else {}
    return {name: other for name, other in both.items() if name != other}


def _local(dag: Workflow, run: RunRecord, given: str | Collection[str] | None) -> dict[str, str]:
    earlier = dict(run.setup.redirects.get("local", {}))
    if not given:
        return earlier if given is None else {}
    from flownb.providers.containers import checked_local

    return earlier | checked_local(dag, [name for name in names(given) if name not in earlier])


def _mocks(dag: Workflow, run: RunRecord, given: Mapping[str, Any] | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values, and the same as they are stored."""
    if not isinstance(given, Mapping | None):
        raise FlownbError(f"mock takes a dict of results by task id, not {given!r:.80}.")
    earlier = run.setup.mocks if given is None or given else {}
    if not (given or earlier):
        return {}, {}
    if not given and (gone := earlier.keys() - dag.task_dict.keys()):
        raise FlownbError(
            f"{min(gone)} was mocked in this run, and is no longer in {dag.dag_id}. If it was renamed, it would now "
            'run for real. Say which tasks to mock: mock={"TASK": …}, or mock={} for none.'
        )
    codec = Codec(DIALECTS[run.dialect], open_store().files)
    new = {dag.get_task(task_id).task_id: value for task_id, value in (given or {}).items()}
    kept = {task_id: each for task_id, each in earlier.items() if task_id in dag.task_dict and task_id not in new}
    values = {task_id: mocks.restored(task_id, each, codec) for task_id, each in kept.items()}
    return values | new, kept | {task_id: mocks.stored(value, codec) for task_id, value in new.items()}


def _kept(execution: Mapping[str, Any]) -> dict[str, Any]:
    """What another process can repeat. A client can't be stored, and an address with a login must not be."""
    executor = execution["executor"]
    if not isinstance(executor, str) or "@" in executor or "?" in executor:
        return {}
    return {name: value for name, value in execution.items() if value != _EXECUTION[name]}


def _seeded_generators(dag: Workflow) -> set[str]:
    from flownb.source.process_setup import seeded_generators

    return seeded_generators(dag)


def _other_dags() -> OtherDags:
    from flownb.api.runs import trigger

    return trigger
