"""An operator's actions: pausing a DAG, and triggering, cancelling and rerunning its runs."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from flownb.model.records import RunRecord
from flownb.model.states import State, TaskInstanceState
from flownb.scheduler import controls
from flownb.store import scheduling
from flownb.views.format import plural
from flownb.views.panels.form import read_form
from flownb.views.state.summary import params_from
from flownb.webserver.access import DAG_PREFIX, EXECUTE
from flownb.webserver.visit import Action, Refusal, Visit, number

_Given = Mapping[str, str]


def _set_paused(paused: bool, visit: Visit, given: _Given) -> str:
    controls.set_paused(visit.store, visit.visitor.name, given["dag"], paused)
    return f"{given['dag']} is {'paused' if paused else 'unpaused'}."


def _trigger(visit: Visit, given: _Given) -> str | None:
    """A DAG with params gets the form first."""
    dag = visit.dag(given["dag"])
    if dag.schedule and dag.schedule.has_params:
        visit.place = {"dag": dag.dag_id, "form": "run"}
        return None
    return _start_run(visit, given)


def _start_run(visit: Visit, given: _Given) -> str:
    store, dag_id = visit.store, given["dag"]
    date, conf = read_form(params_from(scheduling.summary(store, dag_id) or {}), given.items())
    run = controls.trigger(store, visit.visitor.name, dag_id, date, conf)
    if visit.place.get("dag") == dag_id:
        visit.move(source=None, run=run.key, runs=None, until=None, index=None, log=None, form=None)
    return f"Queued {run.run_id} of {dag_id}.{scheduling.why_waiting(store, dag_id)}"


def _cancel(visit: Visit, given: _Given) -> str:
    run_id = _run(visit, given).run_id if "run" in given else None
    cancelled = controls.cancel(visit.store, visit.visitor.name, given["dag"], run_id)
    return f"Cancelled {plural(len(cancelled), 'run')} of {given['dag']}."


def _resume(visit: Visit, given: _Given) -> str:
    run = _run(visit, given)
    controls.resume(visit.store, visit.visitor.name, run.key)
    return _requeued(visit, run)


def _clear(visit: Visit, given: _Given) -> str:
    run = _run(visit, given)
    controls.clear(visit.store, visit.visitor.name, run.key, given.get("task"), _index(given))
    return _requeued(visit, run)


def _mark(state: TaskInstanceState, visit: Visit, given: _Given) -> str:
    run = _run(visit, given)
    controls.mark(visit.store, visit.visitor.name, run.key, state, given.get("task", ""), _index(given))
    return _requeued(visit, run)


def _run(visit: Visit, given: _Given) -> RunRecord:
    """The permission was checked for the DAG, so the run must be one of its own."""
    run = visit.store.run_by_key(number(given.get("run")) or 0)
    if run is None or run.dag_id != given["dag"]:
        raise Refusal(404, f"{given['dag']} has no such run.")
    return run


def _index(given: _Given) -> int | None:
    if "index" in given and number(given["index"]) is None:
        raise Refusal(404, f"{given['index']!r:.50} is no map index.")
    return number(given.get("index"))


def _requeued(visit: Visit, run: RunRecord) -> str:
    if visit.place.get("dag") == run.dag_id:
        visit.move(run=run.key)  # It would otherwise leave the page along with the filter's failed runs.
    return f"Queued {run.run_id} of {run.dag_id} again.{scheduling.why_waiting(visit.store, run.dag_id)}"


ACTIONS = {
    name: Action(EXECUTE, DAG_PREFIX, run)
    for name, run in (
        ("pause", functools.partial(_set_paused, True)),
        ("unpause", functools.partial(_set_paused, False)),
        ("trigger", _trigger),
        ("start_run", _start_run),
        ("cancel", _cancel),
        ("resume", _resume),
        ("clear", _clear),
        ("mark_success", functools.partial(_mark, State.SUCCESS)),
        ("mark_failed", functools.partial(_mark, State.FAILED)),
    )
}
#: Sent twice in a moment, each of these would make two runs.
TRIGGERS = ("trigger", "start_run")
