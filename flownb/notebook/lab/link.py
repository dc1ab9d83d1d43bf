"""Answers the extension, which sends a silent request whenever the notebook has changed or a cell has run.

Besides the cells, the request may have `"dock": DAG_ID` for the graph's widget, `"run_stale": DAG_ID`, or the ids of
widgets whose `"pictures"` it wants. An empty DAG id means the DAG that was declared last.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from flownb.api.actions import Buttons
from flownb.api.runs import stale
from flownb.model.errors import FlownbError
from flownb.notebook.cell import Cell
from flownb.notebook.hooks import ShellHooks
from flownb.notebook.lab.badges import Badges
from flownb.notebook.lab.messages import Channel
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.session import advice
from flownb.secrets.masking import mask
from flownb.views.widget import live
from flownb.views.widget.view_model import ViewModel


class Link:
    def __init__(self, hooks: ShellHooks) -> None:
        self._hooks, self._session, self._document = hooks, hooks.session, hooks.document
        self._channel = Channel()
        self._badges: dict[str, Badges] = {}
        #: As last sent: the DAG of each cell, and for each DAG the tasks of each cell.
        self._layout: dict[str, Any] = {}

    def pre_execute(self) -> None:
        """IPython calls this before every request that has code, a silent one too."""
        request = getattr(self._hooks.shell, "parent_header", {})
        message = (request.get("metadata") or {}).get("flownb")
        if message and request["content"].get("silent") and not self._document.running:
            self._answer(message)
        else:
            self._session.tests.executions += 1

    def _answer(self, message: Mapping[str, Any]) -> None:
        self._document.receive(message)
        if self._document.live.is_behind:
            self._channel.send({"resend": True})
            return
        has_heard_all = message.get("heard") == self._channel.number
        live.refresh() if "order" in message else live.catch_up()
        states = {state.dag.dag_id: state for state in self._session.declared()}
        answer: dict[str, Any] = {"to_run": self._to_run(states.values())}
        if is_new := (layout := _layout_of(states)) != self._layout:
            self._layout = layout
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
        with live.lock:
            if is_new or not has_heard_all:
                answer |= {"whole": self._layout | {"badges": {name: each.sent for name, each in self._badges.items()}}}
            self._channel.send(answer)

    def _to_run(self, states: Iterable[DagState]) -> list[list[str | None]]:
        """The id of each cell to run, from the top, with a label and the reason."""
        to_run: dict[Cell, str] = {}
        for state in states:
            to_run |= self._hooks.review.findings(state).to_run
        in_order = sorted((cell for cell in to_run if cell.place), key=lambda cell: cell.order)
        return [[cell.id, _label(cell), *advice({cell: to_run[cell]})] for cell in in_order]

    def _follow(self, states: Mapping[str, DagState]) -> None:
        for dag_id in self._badges.keys() - states.keys():
            live.forget(self._badges.pop(dag_id))
        for dag_id, state in states.items():
            dag: Any = state.dag
            if dag_id not in self._badges or self._badges[dag_id].view_model.tracker.dag is not dag:
                self._badges[dag_id] = live.view_for(dag._request(), self._new_badges)
            self._badges[dag_id].show(self._layout["tasks"][dag_id])

    def _new_badges(self, view_model: ViewModel) -> Badges:
        return Badges(view_model, self._channel)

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


def _layout_of(states: Mapping[str, DagState]) -> dict[str, Any]:
    dags: dict[str | None, str] = {}
    for dag_id, state in states.items():
        dags |= {cell.id: dag_id for cell in (state.declarer, *state.contributors()) if cell and cell.place}
    return {"dags": dags, "tasks": {dag_id: _tasks_by_cell(state) for dag_id, state in states.items()}}


def _tasks_by_cell(state: DagState) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    owned = zip(map(state.owners.get, state.dag.task_dict), state.dag.task_dict, strict=True)
    for cell, task_id in chain(owned, ((cell, part.task_id) for cell, part in state.appended.items())):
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
