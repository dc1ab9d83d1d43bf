"""How a DAG, a run and a task instance show themselves. The views are imported only when something is shown."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from flownb.model.errors import FlownbError

if TYPE_CHECKING:
    from flownb.api.dag import DAG
    from flownb.api.dagrun import DagRun
    from flownb.api.taskinstance import TaskInstance
    from flownb.model.records import RunRecord, TaskRecord
    from flownb.views.request import Request
    from flownb.views.widget.widget import GraphView


class Showing:
    """The part of `DAG` that draws it."""

    def graph(
        self, run: DagRun | str | None = None, *, upstream_of: str | None = None, downstream_of: str | None = None
    ) -> GraphView:
        """The live graph, which displaying the DAG also gives: `sales.graph(upstream_of="total")`.

        run: a run or its id, to show in the place of the latest.
        upstream_of, downstream_of: draw only this task and those on one side of it.
        """
        return _widget(self._request(run, upstream_of, downstream_of))

    def grid(self) -> GraphView:
        """The latest runs by tasks, under the graph. A click on one shows it on the graph: `sales.grid()`."""
        return _widget(self._request(chart="Grid"))

    def gantt(self, run: DagRun | str | None = None) -> GraphView:
        """When each task of a run ran, by default of the latest: `sales.gantt()`."""
        return _widget(self._request(run, chart="Gantt"))

    def durations(self) -> GraphView:
        """How long each task has taken over the latest runs: `sales.durations()`."""
        return _widget(self._request(chart="Durations"))

    def _request(
        self,
        run: DagRun | str | None = None,
        upstream_of: str | None = None,
        downstream_of: str | None = None,
        chart: str | None = None,
    ) -> Request:
        from flownb.api.actions import Buttons
        from flownb.views.request import Request

        dag = cast("DAG", self)
        if upstream_of is not None and downstream_of is not None:
            raise FlownbError("Give upstream_of or downstream_of, not both.")
        if isinstance(run, str):
            run = dag.get_run(run)
        if run is not None and not (isinstance(run, ShowingRun) and run.dag_id == dag.dag_id):
            raise FlownbError(f"run must be a run of {dag.dag_id}, or the id of one. It is {run!r:.80}.")
        request = Request(dag, Buttons(), None if run is None else run.record, None, chart)
        if upstream_of is not None:
            return request._replace(focus=(dag.get_task(upstream_of).task_id, "upstream"))
        if downstream_of is not None:
            return request._replace(focus=(dag.get_task(downstream_of).task_id, "downstream"))
        return request

    def _ipython_display_(self) -> None:
        from flownb.views.display import display

        display(self._request())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """The text tree, unless the DAG is inside a list or a dict."""
        from flownb.views.display import as_text

        _pretty(self, printer, lambda: as_text(self._request()))


class ShowingRun:
    """The part of `DagRun` that shows it."""

    def graph(self) -> GraphView:
        """The DAG's graph with this run's states: `run.graph()`."""
        run = cast("DagRun", self)
        return run.dag.graph(run)

    def gantt(self) -> GraphView:
        """When each of its tasks ran: `run.gantt()`."""
        run = cast("DagRun", self)
        return run.dag.gantt(run)

    def summary(self) -> str:
        """Its state, date, interval, notes and failures, as text: `print(run.summary())`."""
        from flownb.views.results.text import run_text

        run = cast("DagRun", self)
        return run_text(run.dag, run.record, run.records())

    def _repr_html_(self) -> str:
        from flownb.views.results.cards import run_card

        run = cast("DagRun", self)
        return run_card(run.dag, run.record, run.records())

    def _ipython_display_(self) -> None:
        from flownb.views import frontend
        from flownb.views.display import display

        run = cast("DagRun", self)
        if run.state == "running" and frontend.mode() != "text":
            display(run.dag._request(run))
        else:
            frontend.publish({"text/plain": self.summary(), "text/html": self._repr_html_()})

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        _pretty(self, printer, self.summary)

    def __repr__(self) -> str:
        run = cast("DagRun", self)
        return f"<DagRun {run.dag_id} {run.run_id}: {run.state}>"


class ShowingTask:
    """The part of `TaskInstance` that shows it."""

    def summary(self) -> str:
        """Its state, date, interval and notes, and its output or traceback, as text: `print(ti.summary())`."""
        from flownb.views.results.text import task_text

        return task_text(*self._facts())

    def _facts(self) -> tuple[DAG, RunRecord, list[TaskRecord]]:
        from flownb.api.runs.single_task import MappedResult

        ti = cast("TaskInstance", self)
        return ti.run.dag, ti.run.record, ti.run.records(ti.task_id) if isinstance(ti, MappedResult) else [ti.record]

    def _repr_html_(self) -> str:
        from flownb.views.results.cards import task_card

        return task_card(*self._facts())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        _pretty(self, printer, self.summary)

    def __repr__(self) -> str:
        ti = cast("TaskInstance", self)
        index = f"[{ti.map_index}]" if ti.map_index >= 0 else ""
        return f"<TaskInstance {ti.run.dag_id}.{ti.task_id}{index}: {ti.state}>"


def _widget(request: Request) -> GraphView:
    from flownb.views.widget.widget import GraphView

    return GraphView.of(request)


def _pretty(value: object, printer: Any, text: Callable[[], str]) -> None:
    printer.text(repr(value) if len(printer.stack) > 1 else text())
