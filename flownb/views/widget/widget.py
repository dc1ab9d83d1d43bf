"""The live graph: an ipycytoscape canvas, with a toolbar, an inspector and charts around it."""

import time
from typing import Any

import ipywidgets

from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord
from flownb.secrets.masking import mask
from flownb.source import history
from flownb.views import frontend, hints
from flownb.views.graph.layout import Drawing, Placed
from flownb.views.graph.scene import Direction
from flownb.views.html import join, tab, tag
from flownb.views.panels import form, legend
from flownb.views.panels.inspector import Inspector
from flownb.views.panels.minimap import minimap
from flownb.views.request import Request
from flownb.views.state.status import Status, by_node, tasks_in_state
from flownb.views.widget import live, toolbar
from flownb.views.widget.canvas import Canvas
from flownb.views.widget.charts import CHARTS
from flownb.views.widget.side_panel import SidePanel
from flownb.views.widget.static import StaticView
from flownb.views.widget.view_model import ViewModel

#: While a run is going, a chart is drawn at most this often.
_CHART_SECONDS = 0.5
_WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
#: By this, the JupyterLab extension knows a graph's output.
_GRAPH_TYPE = "application/vnd.flownb.graph+json"


class GraphView(ipywidgets.Box):  # type: ignore[misc]
    """A DAG's graph, which follows its runs and its edits."""

    def __init__(self, view_model: ViewModel) -> None:
        self.view_model = view_model
        self._tracker, self._navigator, self._actions = view_model.tracker, view_model.navigator, view_model.actions
        self._canvas = Canvas()
        self._chart = view_model.chart
        self._side = SidePanel(self._tracker)
        self._problem = ""
        self._drawing: Drawing | None = None
        self._classes: dict[str, str] = {}
        self._statuses: dict[str, Status] = {}
        self._charted = 0.0
        self._toolbar = toolbar.Toolbar(dag_id=self._tracker.dag.dag_id)
        self._toolbar.on_msg(self._receive)
        super().__init__([self._toolbar, self._canvas.widget], _dom_classes=["fnb-view", "fnb-themed"])

    @classmethod
    def of(cls, request: Request) -> "GraphView":
        return live.view_for(request, cls)

    @property
    def cytoscape(self) -> Any:
        """The ipycytoscape widget inside it."""
        live.catch_up()
        return self._canvas.widget

    def redraw(self, after_cell: bool = False) -> None:
        tracker, navigator, bar = self._tracker, self._navigator, self._toolbar
        is_run_by_cell = live.is_run_by_cell(tracker.dag.dag_id)
        with bar.hold_sync(), hints.read_in(hints.GRAPH):
            self._paint()
            bar.frame, bar.starts = self._frame(), tracker.starts
            bar.title = toolbar.title(tracker, any(map(self._actions.is_stopping, tracker.running())))
            bar.actions = toolbar.actions(tracker, is_run_by_cell)
            bar.notice = toolbar.notice(tracker, navigator, self._problem, self._newest_run())
            bar.tools = legend.tools(navigator)
            bar.legend = legend.legend(navigator, tracker.statuses)
            bar.tabs = join(tab(name, "panel", name == self._chart) for name in CHARTS)
            try:
                if not (tracker.running() and time.monotonic() < self._charted + _CHART_SECONDS):
                    bar.chart = self.view_model.charts.panel(self._chart) if self._chart else ""
                    self._charted = time.monotonic()
                buttons = toolbar.task_buttons(tracker, navigator.selected, is_run_by_cell)
                bar.head, bar.body = self._side.html(navigator.selected, buttons)
            except Exception as error:  # Showing a value runs the user's own __repr__, for one.
                bar.body = tag("div", f"This can't be shown. {_explained(error)}", class_="fnb-note")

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
        if drawing is not self._drawing or statuses != self._statuses:
            self._toolbar.minimap = minimap(drawing, statuses)
        self._drawing, self._classes, self._statuses = drawing, classes, statuses

    def _frame(self) -> dict[str, object]:
        drawing = self._navigator.drawn()[1]
        start = drawing.nodes.get(self._navigator.interest or "") or next(iter(drawing.nodes.values()), None)
        return {"width": drawing.width or 1, "height": drawing.height or 1, "start": _box(start) or [0, 0, 0, 0]}

    def _newest_run(self) -> RunRecord | None:
        return self._tracker.whole_run or next(iter(history.runs_of(self._tracker.dag, limit=1)), None)

    def __repr__(self) -> str:
        with live.lock:
            live.catch_up()
            return self.view_model.text()

    def bundle(self) -> dict[str, Any]:
        """The widget, and for where it can't be shown a picture and a text."""
        with live.lock:
            graph = {"dag_id": self._tracker.dag.dag_id}
            return {_WIDGET_TYPE: self.get_view_spec(), _GRAPH_TYPE: graph, **self.view_model.bundle()}

    def _repr_mimebundle_(self, **options: object) -> dict[str, Any]:
        live.catch_up()
        return self.bundle()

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
            live.catch_up()
            arguments = dict(message)
            handler = getattr(self, f"_on_{arguments.pop('do')}")
            self._problem, self._charted, moves = "", 0, self._navigator.moves
            try:
                if arguments.pop("starts", self._tracker.starts) != self._tracker.starts:
                    raise FlownbError("A run started while that click was waiting, so it was not carried out.")
                with hints.read_in(hints.GRAPH):
                    handler(**arguments)
            except Exception as error:
                self._problem = _explained(error)
            live.catch_up()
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
            self._side.filled = None
        else:
            navigator.selected = None

    def _on_select(self, task: str) -> None:
        if task in self._tracker.outline.tasks:
            self._navigator.select(task)

    def _on_close(self) -> None:
        self._navigator.selected = self._side.filled = None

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
        self._side.filled = None

    def _on_focus(self, side: Direction | None = None) -> None:
        self._navigator.set_focus((self._selected(), side) if side else None)

    def _on_panel(self, name: str) -> None:
        if name in CHARTS:
            self._chart = None if name == self._chart else name
        elif self._side.filled:
            self._side.filled = None
        else:
            self._side.open_form(self._newest_run())

    def _on_page(self, name: str) -> None:
        self._side.inspector.page = name

    def _on_log_part(self, start: str | None = None) -> None:
        self._side.inspector.log_start = None if start is None else int(start)

    def _on_inspect(self, task: str, index: str | None = None) -> None:
        self._navigator.select(self._tracker.dag.get_task(task).task_id)
        self._side.filled, self._side.inspector = None, Inspector(task, "Log", None if index is None else int(index))

    def _on_show_run(self, run: str | None = None, task: str | None = None) -> None:
        if run is None:
            return self._unpin()
        page = self.view_model.charts.page()
        for found in history.runs_of(self._tracker.dag, key=int(run)):
            self._tracker.pick(found)
        self.view_model.refreshed()
        if any(each.key == int(run) for each in page.runs):
            self.view_model.charts.turn(page.key)
        if task:
            self._on_inspect(task)

    def _on_turn(self, until: str | None = None) -> None:
        self.view_model.charts.turn(None if until is None else int(until))

    def _on_find_run(self, fields: list[tuple[str, str]]) -> None:
        self._on_show_run(str(self.view_model.charts.run_nearest(dict(fields)["when"])))

    def _on_submit(self, fields: list[tuple[str, str]]) -> None:
        dag = self._tracker.dag
        self._actions.start(dag, *form.read_form(dag.params, fields, self._side.filled), "manual" in dict(fields))
        self._side.filled = None
        self._unpin()

    def _on_test(self) -> None:
        tracker = self._tracker
        if tracker.run and not tracker.shows_tests:
            tracker.pick(tracker.run)
        self._actions.test(tracker.dag, self._selected(), tracker.whole_run or tracker.run)

    def _on_run_until(self) -> None:
        self._actions.run_until(self._tracker.dag, self._selected(), self._tracker.whole_run or self._tracker.run)
        self._unpin()

    def _on_run_from(self) -> None:
        self._actions.run_from(self._tracker.dag, self._selected(), self._whole_run())

    def _on_clear(self) -> None:
        self._actions.clear(self._tracker.dag, self._selected(), self._whole_run())

    def _on_resume(self) -> None:
        self._actions.resume(self._tracker.dag, self._whole_run())

    def _on_stop(self) -> None:
        for run in self._tracker.running():
            self._actions.stop(run)

    def _selected(self) -> str:
        if self._navigator.selected is None:
            raise FlownbError("Click a task first.")
        return self._navigator.selected

    def _whole_run(self) -> RunRecord:
        if self._tracker.whole_run is None:
            raise FlownbError("No run is on show. Start one with Run…, or pick one in the grid.")
        return self._tracker.whole_run

    def _unpin(self) -> None:
        if self._tracker.is_pinned:
            self._tracker.show(None)
            self.view_model.refreshed()


def _explained(error: Exception) -> str:
    return mask(str(error) if isinstance(error, FlownbError) else f"{type(error).__name__}: {error}")


def _box(node: Placed | None) -> list[float] | None:
    return [node.x, node.y, node.width, node.height] if node else None
