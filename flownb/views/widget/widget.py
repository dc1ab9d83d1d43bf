"""The live graph: an ipycytoscape canvas, with a toolbar, an inspector and charts around it."""

import time
from typing import Any

import ipywidgets

from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord
from flownb.secrets.masking import mask
from flownb.source import history
from flownb.views import frontend
from flownb.views.graph.layout import Drawing, Placed
from flownb.views.graph.scene import Direction
from flownb.views.html import join, tab, tag
from flownb.views.panels import form, legend
from flownb.views.panels.inspector import InspectedTask, Inspector
from flownb.views.request import Request
from flownb.views.state.status import NOT_RUN, Status, by_node, tasks_in_state
from flownb.views.state.task_description import describe, source_text
from flownb.views.widget import live, toolbar
from flownb.views.widget.canvas import Canvas
from flownb.views.widget.charts import CHARTS
from flownb.views.widget.static import StaticView
from flownb.views.widget.view_model import ViewModel

#: While a run is going, a chart is drawn at most this often.
_CHART_SECONDS = 0.5
_WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"


class GraphView(ipywidgets.Box):  # type: ignore[misc]
    """A DAG's graph, which follows its runs and its edits. `cytoscape` is the ipycytoscape widget inside it."""

    def __init__(self, view_model: ViewModel) -> None:
        self.view_model = view_model
        self._tracker, self._navigator, self._actions = view_model.tracker, view_model.navigator, view_model.actions
        self._canvas = Canvas()
        self._panel = view_model.chart
        self._inspector: Inspector | None = None
        self._problem = ""
        self._drawing: Drawing | None = None
        self._classes: dict[str, str] = {}
        self._statuses: dict[str, Status] = {}
        self._charted = 0.0
        self._toolbar = toolbar.Toolbar()
        self._toolbar.on_msg(self._receive)
        self.cytoscape = self._canvas.widget
        super().__init__([self._toolbar, self.cytoscape], _dom_classes=["fnb-view", "fnb-themed"])

    @classmethod
    def of(cls, request: Request) -> "GraphView":
        return live.view_for(request, cls)

    def redraw(self, after_cell: bool = False) -> None:
        tracker, navigator = self._tracker, self._navigator
        self._paint()
        with self._toolbar.hold_sync():
            self._toolbar.frame = self._frame()
            self._toolbar.title = toolbar.title(tracker, any(map(self._actions.is_stopping, tracker.running())))
            self._toolbar.actions = toolbar.actions(tracker)
            self._toolbar.notice = toolbar.notice(tracker, navigator, self._problem)
            self._toolbar.tools = legend.tools(navigator)
            self._toolbar.legend = legend.legend(navigator, tracker.statuses)
            self._toolbar.tabs = join(tab(name, "panel", name == self._panel) for name in CHARTS)
            try:
                self._toolbar.head, self._toolbar.body = self._panel_html()
            except Exception as error:  # Showing a value runs the user's own __repr__, for one.
                self._toolbar.body = tag("div", f"This can't be shown. {_explained(error)}", class_="fnb-note")

    def close(self) -> None:
        if getattr(self, "comm", None) is not None:
            live.forget(self)
            self._canvas.close()
            for widget in (self._toolbar, self._toolbar.layout, self.layout):
                widget.close()
        super().close()

    def _paint(self) -> None:
        scene, drawing = self._navigator.drawn()
        statuses, classes = by_node(scene, self._tracker.statuses), self._navigator.classes()
        if drawing is not self._drawing or classes != self._classes:
            self._canvas.draw(drawing, statuses, scene.cut, classes)
        else:
            for key, status in statuses.items():
                if status != self._statuses[key]:
                    self._canvas.repaint(drawing.nodes[key], status, scene.cut.get(key, 0), classes.get(key, ""))
        self._drawing, self._classes, self._statuses = drawing, classes, statuses

    def _frame(self) -> dict[str, object]:
        drawing = self._navigator.drawn()[1]
        start = drawing.nodes.get(self._navigator.interest or "") or next(iter(drawing.nodes.values()), None)
        return {"width": drawing.width or 1, "height": drawing.height or 1, "start": _box(start) or [0, 0, 0, 0]}

    def _panel_html(self) -> tuple[str, str]:
        if self._panel in CHARTS:
            if self._tracker.running() and time.monotonic() < self._charted + _CHART_SECONDS:
                return "", self._toolbar.body
            self._charted = time.monotonic()
            return "", tag(
                "div", self.view_model.charts.draw(str(self._panel)), class_="fnb-chart", data_scroll=self._panel
            )
        if self._panel:
            return "", self._run_form()
        selected = self._navigator.selected
        if selected is None or selected not in self._tracker.dag.task_dict:
            return "", ""
        if self._inspector is None or self._inspector.task_id != selected:
            self._inspector = Inspector(selected, self._inspector.page if self._inspector else "Details")
        task = self._inspected(selected, with_source=self._inspector.page == "Source")
        head = self._inspector.head(task, toolbar.task_buttons(self._tracker))
        return head, tag("div", self._inspector.body(task), class_="fnb-card")

    def _inspected(self, task_id: str, with_source: bool) -> InspectedTask:
        tracker = self._tracker
        result, status = tracker.results.get(task_id), tracker.statuses.get(task_id, NOT_RUN)
        return InspectedTask(
            describe(tracker.dag.get_task(task_id), source_text if with_source else None),
            tracker.dag.timezone,
            status,
            result.run if result else None,
            result.records if result else {},
            tracker.stale.get(task_id) if status.mark == "stale" else None,
        )

    def _run_form(self) -> str:
        dag, run = self._tracker.dag, self._tracker.run
        day = f"{run.logical_date.astimezone(dag.timezone):%Y-%m-%d}" if run and run.logical_date else ""
        return form.run_form(dag.params, day)

    def __repr__(self) -> str:
        with live.lock:
            return self.view_model.text()

    def _repr_mimebundle_(self, **options: object) -> dict[str, Any]:
        with live.lock:
            return {_WIDGET_TYPE: self.get_view_spec(), **self.view_model.bundle()}

    def _ipython_display_(self) -> None:
        if frontend.mode() == "widget":
            frontend.publish(self._repr_mimebundle_())
        elif frontend.mode() == "text":
            print(self)
        else:
            StaticView.show(self.view_model.request())

    # What the user does. A message's "do" names the method, and its other keys are the arguments.

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        with live.lock:
            arguments = dict(message)
            handler = getattr(self, f"_on_{arguments.pop('do')}")
            self._problem, self._charted, moves = "", 0, self._navigator.moves
            try:
                handler(**arguments)
            except Exception as error:
                self._problem = _explained(error)
            self.redraw()
            # Any reply also tells the browser that the kernel is listening.
            goal = self._navigator.drawn()[1].nodes.get(self._navigator.interest or "")
            self._toolbar.send({"reveal": _box(goal)} if self._navigator.moves != moves else {})

    def _on_tap(self, key: str | None) -> None:
        navigator = self._navigator
        if key in navigator.outline.groups:
            navigator.toggle(key)
        elif key in navigator.outline.tasks:
            navigator.select(key, is_in_sight=True)
            self._panel = None
        else:
            navigator.selected = None

    def _on_close(self) -> None:
        self._navigator.selected = None

    def _on_dismiss(self) -> None:
        """Any action clears the last problem."""

    def _on_toggle_all(self) -> None:
        self._navigator.toggle_all()

    def _on_search(self, text: str, step: bool = False) -> None:
        self._navigator.search(text, step)

    def _on_next_match(self) -> None:
        self._navigator.search(self._navigator.query, True)

    def _on_next_in_state(self, state: str) -> None:
        self._navigator.select_next(tasks_in_state(self._tracker.outline.tasks, self._tracker.statuses, state))
        self._panel = None

    def _on_focus(self, side: Direction | None = None) -> None:
        self._navigator.set_focus((self._selected(), side) if side else None)

    def _on_panel(self, name: str) -> None:
        self._panel = None if name == self._panel else name

    def _on_page(self, name: str) -> None:
        if self._inspector:
            self._inspector.page = name

    def _on_log_part(self, start: str | None = None) -> None:
        if self._inspector:
            self._inspector.log_start = None if start is None else int(start)

    def _on_inspect(self, task: str, index: str) -> None:
        self._navigator.select(self._tracker.dag.get_task(task).task_id)
        self._panel, self._inspector = None, Inspector(task, "Log", int(index))

    def _on_show_run(self, run: str | None = None, task: str | None = None) -> None:
        self._tracker.show(next(iter(history.runs_of(self._tracker.dag, key=int(run)) if run else []), None))
        if task in self._tracker.outline.tasks:
            self._navigator.select(task)

    def _on_submit(self, fields: list[tuple[str, str]]) -> None:
        self._unpin()
        self._actions.start(self._tracker.dag, *form.read_form(self._tracker.dag.params, fields))
        self._panel = self.view_model.chart

    def _on_test(self) -> None:
        self._actions.test(self._tracker.dag, self._selected(), self._unpin())

    def _on_run_until(self) -> None:
        self._actions.run_until(self._tracker.dag, self._selected(), self._unpin())

    def _on_run_from(self) -> None:
        self._on_clear(resume=True)

    def _on_clear(self, resume: bool = False) -> None:
        if run := self._tracker.whole_run():
            self._actions.clear(self._tracker.dag, self._selected(), run, resume)

    def _on_stop(self) -> None:
        for run in self._tracker.running():
            self._actions.stop(run)

    def _selected(self) -> str:
        if self._navigator.selected is None:
            raise FlownbError("Click a task first.")
        return self._navigator.selected

    def _unpin(self) -> RunRecord | None:
        """Go back to following the latest run, since one is about to start, and return the run that was on show."""
        shown = self._tracker.run
        if self._tracker.is_pinned:
            self._tracker.show(None)
        return shown


def _explained(error: Exception) -> str:
    return mask(str(error) if isinstance(error, FlownbError) else f"{type(error).__name__}: {error}")


def _box(node: Placed | None) -> list[float] | None:
    return [node.x, node.y, node.width, node.height] if node else None
