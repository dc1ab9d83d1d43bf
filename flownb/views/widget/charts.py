"""The charts that open under the graph, drawn from the runs that a view follows."""

from flownb.model.records import TaskRecord
from flownb.views.charts import svg
from flownb.views.charts import text as text_charts
from flownb.views.html import Markup
from flownb.views.state import queries
from flownb.views.state.tracker import Tracker

CHARTS = ("Grid", "Gantt", "Durations")


class Charts:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def draw(self, name: str) -> Markup:
        """One of `CHARTS` as SVG."""
        return {"Grid": self._grid, "Gantt": self._gantt, "Durations": self._durations}[name]()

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
        return list(self._tracker.outline.tasks), queries.latest_columns(self._tracker.dag)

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
