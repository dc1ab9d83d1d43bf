"""Answers the extension, which sends a silent request whenever the notebook has changed or a cell has run.

Besides the cells, the request may have `"dock": DAG_ID` for the graph's widget, `"run_stale": DAG_ID`, or the ids of
widgets whose `"pictures"` it wants. An empty DAG id means the DAG that was declared last.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from flownb.api.actions import Buttons
from flownb.api.runs import stale
from flownb.model.errors import FlownbError
from flownb.notebook.cell import Cell
from flownb.notebook.hooks import ShellHooks
from flownb.notebook.lab.badges import Badges
from flownb.notebook.lab.messages import send
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.session import advice
from flownb.secrets.masking import mask
from flownb.views.widget import live


class Link:
    def __init__(self, hooks: ShellHooks) -> None:
        self._hooks, self._session, self._document = hooks, hooks.session, hooks.document
        self._badges: dict[str, Badges] = {}

    def pre_execute(self) -> None:
        """IPython calls this before every request that has code, a silent one too."""
        request = getattr(self._hooks.shell, "parent_header", {})
        message = (request.get("metadata") or {}).get("flownb")
        if message and request["content"].get("silent") and not self._document.running:
            send(self._answer(message))
        else:
            self._session.tests.executions += 1

    def _answer(self, message: Mapping[str, Any]) -> dict[str, Any]:
        self._document.receive(message)
        if self._document.live.is_behind:
            return {"resend": True}
        live.refresh() if "order" in message else live.catch_up()
        states = {state.dag.dag_id: state for state in self._session.declared()}
        answer = self._cells(states)
        asked = message.get("dock") or message.get("run_stale") or ""
        state = states.get(asked) or next(reversed(states.values()), None)
        try:
            self._follow(states)
            answer["pictures"] = _pictures(message.get("pictures", ()))
            if state and "dock" in message:
                answer["graph"] = {"dag": state.dag.dag_id, "view": _graph(state)}
            if state and "run_stale" in message:
                answer["said"] = self._run_stale(state)
        except FlownbError as error:
            answer["error"] = mask(str(error))
        return answer

    def _cells(self, states: Mapping[str, DagState]) -> dict[str, Any]:
        """Which cell defines what, and the cells to run, from the top."""
        to_run: dict[Cell, str] = {}
        dags: dict[str | None, str] = {}
        for dag_id, state in states.items():
            to_run |= self._hooks.review.findings(state).to_run
            dags |= {cell.id: dag_id for cell in (state.declarer, *state.contributors()) if cell and cell.place}
        in_order = sorted((cell for cell in to_run if cell.place), key=lambda cell: cell.order)
        return {
            "dags": dags,
            "tasks": {dag_id: _tasks_by_cell(state) for dag_id, state in states.items()},
            "to_run": [[cell.id, _label(cell), *advice({cell: to_run[cell]})] for cell in in_order],
        }

    def _follow(self, states: Mapping[str, DagState]) -> None:
        for dag_id in self._badges.keys() - states.keys():
            live.forget(self._badges.pop(dag_id))
        for dag_id, state in states.items():
            dag: Any = state.dag
            if dag_id not in self._badges or self._badges[dag_id].view_model.tracker.dag is not dag:
                self._badges[dag_id] = live.view_for(dag._request(), Badges)
            self._badges[dag_id].show(_tasks_by_cell(state))

    def _run_stale(self, state: DagState) -> str:
        dag: Any = state.dag
        for problem in self._hooks.review.findings(state).problems:
            raise FlownbError(problem)
        tracker = self._badges[dag.dag_id].view_model.tracker
        if tracker.running():
            raise FlownbError(f"{dag.dag_id} is still running.")
        if not stale.stale_tasks(dag, None, None, missing=True):
            return f"Every task of {dag.dag_id} is fresh."
        Buttons().run_changed(dag, tracker.run)
        return f"Running the stale tasks of {dag.dag_id}."


def _tasks_by_cell(state: DagState) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    owned = [(state.owners.get(task_id), task_id) for task_id in state.dag.task_dict]
    for cell, task_id in [*owned, *((cell, part.task_id) for cell, part in state.appended.items())]:
        if cell and cell.id and cell.place:
            found.setdefault(cell.id, []).append(task_id)
    return found


def _label(cell: Cell) -> str:
    return "not in the DAG yet" if not cell.source else "edited" if cell.is_unrun else "run again"


def _graph(state: DagState) -> dict[str, Any]:
    dag: Any = state.dag
    return dict(dag.graph().get_view_spec())


def _pictures(model_ids: Iterable[str]) -> dict[str, dict[str, str]]:
    """Those of the widgets that are still alive."""
    from ipywidgets import widget_serialization

    views = {each: widget_serialization["from_json"](f"IPY_MODEL_{each}", None) for each in model_ids}
    with live.lock:
        return {each: view.view_model.bundle() for each, view in views.items() if hasattr(view, "view_model")}
