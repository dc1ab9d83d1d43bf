"""The actions that only move to another place. Those of the graph and the inspector have the notebook's names."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from flownb.model import dates
from flownb.model.errors import FlownbError
from flownb.store import overview
from flownb.views.state.status import tasks_in_state
from flownb.webserver.access import DAG_PREFIX, DAGS, READ
from flownb.webserver.dags.view import DagView
from flownb.webserver.visit import Action, Visit, number

_Given = Mapping[str, str]


def _go(visit: Visit, given: _Given) -> None:
    visit.place = {}
    visit.move(**given)


def _tap(visit: Visit, given: _Given) -> None:
    key = given.get("key", "")
    if "dag" not in visit.place:  # It is a node of the dependencies.
        if not key.startswith("asset:"):
            visit.place = {"dag": visit.dag(key).dag_id}
        return
    view = DagView(visit)
    if key in view.navigator.outline.groups:
        view.navigator.toggle(key)
    elif key in view.navigator.outline.tasks:
        view.navigator.select(key, is_in_sight=True)
    view.remember()


def _moving(move: Callable[[DagView, _Given], object]) -> Action:
    def run(visit: Visit, given: _Given) -> None:
        view = DagView(visit)
        move(view, given)
        view.remember()

    return Action(READ, DAG_PREFIX, run)


def _focus(view: DagView, given: _Given) -> None:
    selected, side = view.navigator.selected, given.get("side")
    if selected and side:
        view.navigator.set_focus((selected, "upstream" if side == "upstream" else "downstream"))
    else:
        view.navigator.set_focus(None)


def _next_in_state(view: DagView, given: _Given) -> None:
    view.navigator.select_next(tasks_in_state(view.navigator.outline.tasks, view.statuses, given.get("state", "")))


def _inspect(visit: Visit, given: _Given) -> None:
    view, task_id = DagView(visit), given.get("task", "")
    if task_id in view.navigator.outline.tasks:
        view.navigator.select(task_id)
        view.remember()
    view.select(task_id, index=number(given.get("index")), tab="Log")


def _show_run(visit: Visit, given: _Given) -> None:
    """The page of runs stays where it is, unless it is the latest, which goes on growing."""
    visit.move(run=given.get("run"), until=DagView(visit).page.key, index=None, log=None, form=None)
    if "task" in given:
        _inspect(visit, given)


def _turn(visit: Visit, given: _Given) -> None:
    if "until" in given:
        visit.move(until=given["until"])
    else:
        visit.move(until=None, run=None, index=None, log=None)


def _find_run(visit: Visit, given: _Given) -> None:
    view = DagView(visit)
    moment = dates.parse(given.get("when", ""), view.zone)
    key = overview.key_nearest(visit.store, view.dag.dag_id, view.dag.source, view.kind, moment)
    if key is None:
        raise FlownbError("There are no runs of this kind.")
    visit.move(run=key, until=None, index=None, log=None, form=None)


ACTIONS = {
    "go": Action(READ, DAGS, _go),
    "set": Action(READ, DAGS, lambda visit, given: visit.move(**given)),
    "find": Action(READ, DAGS, lambda visit, given: visit.move(query=given.get("text"), page=None)),
    "tap": Action(READ, DAGS, _tap),
    "chart": Action(READ, DAGS, lambda visit, given: visit.move(chart=given.get("name"))),
    "page": Action(READ, DAGS, lambda visit, given: visit.move(tab=given.get("name"))),
    "log_part": Action(READ, DAGS, lambda visit, given: visit.move(log=given.get("start"))),
    "close": Action(READ, DAGS, lambda visit, given: visit.move(task=None, index=None, log=None)),
    "inspect": Action(READ, DAG_PREFIX, _inspect),
    "show_run": Action(READ, DAG_PREFIX, _show_run),
    "turn": Action(READ, DAGS, _turn),
    "find_run": Action(READ, DAG_PREFIX, _find_run),
    "focus": _moving(_focus),
    "toggle_all": _moving(lambda view, given: view.navigator.toggle_all()),
    "find_task": _moving(lambda view, given: view.navigator.search(given.get("text", ""), "step" in given)),
    "next_match": _moving(lambda view, given: view.navigator.search(view.navigator.query, True)),
    "next_in_state": _moving(_next_in_state),
}
