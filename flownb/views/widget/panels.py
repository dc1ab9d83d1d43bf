"""The charts and the form that open under the graph."""

from collections.abc import Callable

from flownb.model.records import TaskRecord
from flownb.views.charts import svg
from flownb.views.charts import text as text_charts
from flownb.views.html import Markup
from flownb.views.state import queries
from flownb.views.state.tracker import Tracker
from flownb.views.widget import form

CHARTS = ("Grid", "Gantt", "Durations")


class Panels:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._columns: dict[int, queries.Column] = {}

    def draw(self, name: str) -> Markup:
        """One of `CHARTS` as SVG, or the form "Run"."""
        panels: dict[str, Callable[[], Markup]] = {"Grid": self._grid, "Gantt": self._gantt}
        return (panels | {"Durations": self._durations, "Run": self._form})[name]()

    def text(self, name: str) -> str:
        if name == "Gantt":
            return text_charts.gantt(self._records())
        if name == "Durations":
            return text_charts.durations(*self._history())
        return text_charts.grid(*self._history(), self._tracker.dag.timezone)

    def facts(self, name: str) -> list[dict[str, object]]:
        if name == "Gantt":
            fields = ("task_id", "map_index", "state", "start", "end")
            return [{field: getattr(record, field) for field in fields} for record in self._records()]
        return [
            {"run_id": run.run_id, "task_id": task, "states": dict(status.counts), "seconds": seconds.get(task)}
            for run, statuses, seconds in self._history()[1]
            for task, status in statuses.items()
        ]

    def _history(self) -> tuple[list[str], list[queries.Column]]:
        return list(self._tracker.outline.tasks), queries.columns(self._tracker.dag.dag_id, self._columns)

    def _grid(self) -> Markup:
        shown = self._tracker.whole_run()
        return svg.grid(*self._history(), self._tracker.dag.timezone, shown.key if shown else None)

    def _durations(self) -> Markup:
        return svg.durations(*self._history(), self._tracker.dag.timezone)

    def _gantt(self) -> Markup:
        return svg.gantt(self._records())

    def _records(self) -> list[TaskRecord]:
        run = self._tracker.whole_run() or self._tracker.run
        results = self._tracker.results.values()
        if run and any(result.run.key != run.key for result in results):
            return queries.records(run)
        return [record for result in results for record in result.records.values()]

    def _form(self) -> Markup:
        dag, run = self._tracker.dag, self._tracker.run
        when = run.logical_date.astimezone(dag.timezone) if run and run.logical_date else None
        return form.run_form(dag.params, f"{when:%Y-%m-%d}" if when else "")
