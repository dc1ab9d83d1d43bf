"""The live graph: an ipycytoscape canvas, with a toolbar, an inspector and charts around it."""

import time
from typing import Any

import ipywidgets

from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord
from flownb.secrets.masking import mask
from flownb.views import frontend
from flownb.views.graph.layout import Drawing, Placed
from flownb.views.graph.scene import Direction
from flownb.views.html import join, tab, tag
from flownb.views.request import Request
from flownb.views.state import queries
from flownb.views.state.status import NOT_RUN, Status, by_node
from flownb.views.widget import form, live, toolbar
from flownb.views.widget.canvas import Canvas
from flownb.views.widget.inspector import Inspector
from flownb.views.widget.panels import CHARTS
from flownb.views.widget.static import Still
from flownb.views.widget.view_model import Subject

#: While a run is going, a chart is drawn at most this often.
_CHART_SECONDS = 0.5
_WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"


class GraphView(ipywidgets.Box):  # type: ignore[misc]
    """A DAG's graph, which follows its runs and its edits. `cytoscape` is the ipycytoscape widget inside it."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._tracker, self._explorer, self._actions = subject.tracker, subject.explorer, subject.actions
        self._canvas = Canvas()
        self._panel = subject.chart
        self._inspector: Inspector | None = None
        self._problem = ""
        self._drawing: Drawing | None = None
        self._classes: dict[str, str] = {}
        self._statuses: dict[str, Status] = {}
        self._charted = 0.0
        self._toolbar = toolbar.Toolbar()
        self._toolbar.on_msg(self._receive)
        self.cytoscape = self._canvas.widget
        super().__init__([self._toolbar, self.cytoscape], _dom_classes=["fnb-view"])

    @classmethod
    def of(cls, request: Request) -> "GraphView":
        return live.view_for(request, cls)

    def redraw(self, after_cell: bool = False) -> None:
        tracker, explorer = self._tracker, self._explorer
        self._paint()
        with self._toolbar.hold_sync():
            self._toolbar.frame = self._frame()
            self._toolbar.title, self._toolbar.actions = toolbar.title(tracker), toolbar.actions(tracker)
            self._toolbar.notice = toolbar.notice(tracker, explorer, self._problem)
            self._toolbar.tools, self._toolbar.legend = toolbar.tools(explorer), toolbar.legend(tracker)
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
        scene, drawing = self._explorer.drawn()
        statuses, classes = by_node(scene, self._tracker.statuses), self._explorer.classes()
        if drawing is not self._drawing or classes != self._classes:
            self._canvas.draw(drawing, statuses, scene.cut, classes)
        else:
            for key, status in statuses.items():
                if status != self._statuses[key]:
                    self._canvas.repaint(drawing.nodes[key], status, scene.cut.get(key, 0), classes.get(key, ""))
        self._drawing, self._classes, self._statuses = drawing, classes, statuses

    def _frame(self) -> dict[str, object]:
        drawing = self._explorer.drawn()[1]
        start = drawing.nodes.get(self._explorer.interest or "") or next(iter(drawing.nodes.values()), None)
        return {"width": drawing.width or 1, "height": drawing.height or 1, "start": _box(start) or [0, 0, 0, 0]}

    def _panel_html(self) -> tuple[str, str]:
        if self._panel in CHARTS:
            if self._tracker.running() and time.monotonic() < self._charted + _CHART_SECONDS:
                return "", self._toolbar.body
            self._charted = time.monotonic()
            return "", tag(
                "div", self.subject.panels.draw(str(self._panel)), class_="fnb-chart", data_scroll=self._panel
            )
        if self._panel:
            return "", self.subject.panels.draw(self._panel)
        selected = self._explorer.selected
        if selected is None or selected not in self._tracker.dag.task_dict:
            return "", ""
        if self._inspector is None or self._inspector.task_id != selected:
            self._inspector = Inspector(self._tracker, selected, self._inspector.page if self._inspector else "Details")
        return self._inspector.head(), tag("div", self._inspector.body(), class_="fnb-card")

    def __repr__(self) -> str:
        with live.lock:
            return self.subject.text()

    def _repr_mimebundle_(self, **options: object) -> dict[str, Any]:
        with live.lock:
            return {_WIDGET_TYPE: self.get_view_spec(), **self.subject.bundle()}

    def _ipython_display_(self) -> None:
        if frontend.mode() == "widget":
            frontend.publish(self._repr_mimebundle_())
        elif frontend.mode() == "text":
            print(self)
        else:
            Still.show(self.subject.request())

    # What the user does. A message's "do" names the method, and its other keys are the arguments.

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        with live.lock:
            arguments = dict(message)
            handler = getattr(self, f"_on_{arguments.pop('do')}")
            self._problem, self._charted, moves = "", 0, self._explorer.moves
            try:
                handler(**arguments)
            except Exception as error:
                self._problem = _explained(error)
            self.redraw()
            # Any reply also tells the browser that the kernel is listening.
            goal = self._explorer.drawn()[1].nodes.get(self._explorer.interest or "")
            self._toolbar.send({"reveal": _box(goal)} if self._explorer.moves != moves else {})

    def _on_tap(self, key: str | None) -> None:
        explorer = self._explorer
        if key in explorer.outline.groups:
            explorer.toggle(key)
        elif key in explorer.outline.tasks:
            explorer.select(key, is_in_sight=True)
            self._panel = None
        else:
            explorer.selected = None

    def _on_close(self) -> None:
        self._explorer.selected = None

    def _on_dismiss(self) -> None:
        """Any action clears the last problem."""

    def _on_toggle_all(self) -> None:
        self._explorer.toggle_all()

    def _on_search(self, text: str, step: bool = False) -> None:
        self._explorer.search(text, step)

    def _on_next_match(self) -> None:
        self._explorer.search(self._explorer.query, True)

    def _on_next_in_state(self, state: str) -> None:
        statuses = self._tracker.statuses
        found = [task for task in self._tracker.outline.tasks if state in dict(statuses.get(task, NOT_RUN).counts)]
        self._explorer.select_next(found)
        self._panel = None

    def _on_focus(self, side: Direction | None = None) -> None:
        self._explorer.set_focus((self._selected(), side) if side else None)

    def _on_panel(self, name: str) -> None:
        self._panel = None if name == self._panel else name

    def _on_page(self, name: str) -> None:
        if self._inspector:
            self._inspector.page = name

    def _on_inspect(self, task: str, index: str) -> None:
        self._explorer.select(self._tracker.dag.get_task(task).task_id)
        self._panel, self._inspector = None, Inspector(self._tracker, task, "Log", int(index))

    def _on_show_run(self, run: str | None = None, task: str | None = None) -> None:
        recent = queries.runs(self._tracker.dag.dag_id, 2 * queries.MAX_RUNS) if run else []
        self._tracker.show(next((other for other in recent if str(other.key) == run), None))
        if task in self._tracker.outline.tasks:
            self._explorer.select(task)

    def _on_submit(self, fields: list[tuple[str, str]]) -> None:
        self._unpin()
        self._actions.start(self._tracker.dag, *form.read_form(self._tracker.dag.params, fields))
        self._panel = self.subject.chart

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
        if self._explorer.selected is None:
            raise FlownbError("Click a task first.")
        return self._explorer.selected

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
