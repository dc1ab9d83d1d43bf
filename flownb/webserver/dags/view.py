"""What the page of one DAG shows, read from its place: the DAG's shape, a page of its runs, and the chosen run.

The parts of the place:

    dag, source          which DAG
    runs, until, run     one of `overview.RUN_FILTERS`; the key of the page of runs; the key of the chosen run
    chart                one of `CHARTS`
    task, index          the selected task, and its instance
    tab, log             the inspector's page, and the byte at which its log starts
    find, focus, around  the search for a task; a side and a task; the task that a cut graph is drawn around
    toggled              the groups that are not folded as they are at first
    form                 set while the Run form is open
"""

from __future__ import annotations

import copy
import functools
import json
from datetime import UTC, tzinfo
from typing import Any

from flownb.model.records import RunRecord
from flownb.store import overview, scheduling
from flownb.views.graph.navigation import Navigator, Position
from flownb.views.graph.scene import Direction, Item, Outline
from flownb.views.panels.inspector import INSTANCES_LISTED, PAGES, InspectedTask, Inspector
from flownb.views.state import queries, summary
from flownb.views.state.queries import Column, RunPage
from flownb.views.state.status import NOT_RUN, Status
from flownb.views.state.task_description import TaskDescription
from flownb.webserver.access import DAG_PREFIX, EXECUTE
from flownb.webserver.visit import Refusal, Visit, number

CHARTS = ("Grid", "Runs", "Gantt", "Durations")
_SIDES: tuple[Direction, ...] = ("upstream", "downstream")


class Shape:
    """A DAG's summary, parsed."""

    def __init__(self, text: str) -> None:
        self.summary: dict[str, Any] = json.loads(text)
        self.outline = summary.outline_from(self.summary)
        self.zone = scheduling.zone_from(self.summary["zone"])


_shape = functools.lru_cache(maxsize=16)(Shape)


@functools.lru_cache(maxsize=32)
def _laid_out(shape: Shape, position: Position) -> Navigator:
    navigator = Navigator.at(shape.outline, position)
    navigator.drawn()
    return navigator


class DagView:
    def __init__(self, visit: Visit) -> None:
        self.visit, self.store, self._place = visit, visit.store, dict(visit.place)
        self.dag = dag = visit.dag(visit.place.get("dag", ""), visit.place.get("source"))
        self.may_steer = visit.may(EXECUTE, DAG_PREFIX + dag.dag_id)
        self.kind = kind if (kind := visit.place.get("runs", "")) in overview.RUN_FILTERS else ""
        self.chart = chart if (chart := visit.place.get("chart", "")) in CHARTS else CHARTS[0]
        text = None if dag.is_loaded else visit.live_summary(dag, visit.place.get("tab") == "Source")
        text = text or (scheduling.summary_text(self.store, dag.dag_id) if dag.schedule else None)
        #: None for a DAG that is known only by its runs.
        self.shape = _shape(text) if text else None
        self.zone: tzinfo = self.shape.zone if self.shape else UTC

    # Runs

    @functools.cached_property
    def run(self) -> RunRecord | None:
        """The one that the place names, else the newest of the kind listed, a real one before any rehearsal."""
        if "run" not in self._place:
            newest = functools.partial(overview.newest_run, self.store, self.dag.dag_id, self.dag.source)
            return newest(self.kind or "real") or newest(self.kind)
        run = self.store.run_by_key(number(self._place["run"]) or 0)
        if run is None or (run.dag_id, run.source) != (self.dag.dag_id, self.dag.source):
            raise Refusal(404, f"{self.dag.dag_id} has no such run. `flownb clean` may have deleted it.")
        return run

    @functools.cached_property
    def page(self) -> RunPage:
        until, around = number(self._place.get("until")), self.run if "run" in self._place else None
        return queries.run_page(self.store, self.dag.dag_id, self.dag.source, self.kind, until, around)

    @functools.cached_property
    def columns(self) -> list[Column]:
        return [queries.column(self.store, run) for run in self.page.runs]

    @functools.cached_property
    def statuses(self) -> dict[str, Status]:
        return queries.column(self.store, self.run).statuses if self.run else {}

    # The graph

    @functools.cached_property
    def task_ids(self) -> list[str]:
        """The DAG's tasks, then those that only its runs on show have."""
        ran = (task_id for column in self.columns for task_id in column.statuses)
        return list(dict.fromkeys([*(self.shape.outline.tasks if self.shape else ()), *ran, *self.statuses]))

    @functools.cached_property
    def navigator(self) -> Navigator:
        """One of its own, which an action may move. `remember` then puts the move into the place."""
        place = self._place
        outline = self.shape.outline if self.shape else Outline({t: Item(t, "task", t) for t in self.task_ids}, {})
        side, _, focused = place.get("focus", "").partition(" ")
        position = Position(
            frozenset(place.get("toggled", "").split()),
            next(((focused, known) for known in _SIDES if known == side), None),
            place.get("task"),
            place.get("find", ""),
            place.get("around") or place.get("task"),
        )
        return copy.copy(_laid_out(self.shape, position)) if self.shape else Navigator.at(outline, position)

    def remember(self) -> None:
        toggled, focus, selected, query, around = self.navigator.position()
        if selected != self._place.get("task"):
            self.select(selected)
        side = focus and f"{focus[1]} {focus[0]}"
        self.visit.move(
            toggled=" ".join(sorted(toggled)), focus=side, find=query, around=(around != selected and around) or None
        )

    def select(self, task_id: str | None, **more: object) -> None:
        """The run stays the same from here on, so that a new one does not take the place of what is being read."""
        run = self.run.key if task_id and self.run else self._place.get("run")
        self.visit.move(**{"task": task_id, "run": run, "index": None, "log": None, "form": None, **more})

    # The inspector

    @functools.cached_property
    def inspector(self) -> Inspector | None:
        place = self._place
        if "task" not in place:
            return None
        page = place["tab"] if place.get("tab") in PAGES else PAGES[0]
        return Inspector(place["task"], page, number(place.get("index")), number(place.get("log")))

    def inspected(self, inspector: Inspector) -> InspectedTask:
        task_id, run = inspector.task_id, self.run
        records = overview.urgent_instances(self.store, run.key, INSTANCES_LISTED, task_id) if run else []
        if run and inspector.map_index is not None:
            records += filter(None, [overview.instance(self.store, run.key, task_id, inspector.map_index)])
        description = summary.description_from(self.shape.summary, task_id) if self.shape else None
        description = description or TaskDescription(records[0].operator if records else "")
        by_index = {record.map_index: record for record in records}
        return InspectedTask(description, self.zone, self.statuses.get(task_id, NOT_RUN), run, by_index)
