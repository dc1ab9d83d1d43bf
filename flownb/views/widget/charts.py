"""The charts that open beside the graph, drawn from a page of the runs that a view follows."""

from flownb.model import dates
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord, TaskRecord
from flownb.store import overview
from flownb.store.database import open_store
from flownb.views.charts import svg
from flownb.views.charts import text as text_charts
from flownb.views.html import Markup, join, tag
from flownb.views.panels.pager import left_out, pager
from flownb.views.state import queries
from flownb.views.state.queries import Column, RunPage
from flownb.views.state.tracker import Tracker

CHARTS = ("Grid", "Gantt", "Durations")


class Charts:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        #: The page that the user went to, and the run that was then on show. Another run brings its own page.
        self._turned: tuple[int | None, int | None] | None = None

    def picture(self, name: str) -> Markup:
        """One of `CHARTS` as SVG."""
        page = self.page()
        return self._draw(name, page, left_out(page))

    def panel(self, name: str) -> Markup:
        page = self.page()
        chart = tag("div", self._draw(name, page), class_="fnb-chart", data_scroll=name)
        return join([chart, "" if name == "Gantt" else pager(page, self._tracker.dag.timezone)])

    def text(self, name: str) -> str:
        if name == "Gantt":
            return text_charts.gantt(*self._timed())
        page = self.page()
        if name == "Durations":
            return f"{text_charts.durations(*self._history(page))}\n{left_out(page)}".rstrip()
        return text_charts.grid(*self._history(page), self._tracker.dag.timezone, left_out(page))

    def facts(self, name: str) -> list[dict[str, object]]:
        if name == "Gantt":
            fields = ("task_id", "map_index", "state", "start", "end")
            return [{field: getattr(record, field) for field in fields} for record in self._timed()[0]]
        return [
            {"run_id": run.run_id, "task_id": task, "states": dict(status.counts), "seconds": seconds.get(task)}
            for run, statuses, seconds in self._history(self.page())[1]
            for task, status in statuses.items()
        ]

    def page(self) -> RunPage:
        run = self._tracker.run
        if run is None:
            return RunPage()
        if self._turned and self._turned[1] == self._shown():
            return queries.run_page(open_store(), run.dag_id, run.source, until=self._turned[0])
        return queries.run_page(open_store(), run.dag_id, run.source, around=self._tracker.whole_run)

    def turn(self, until: int | None) -> None:
        self._turned = until, self._shown()

    def run_nearest(self, when: str) -> int:
        dag, run = self._tracker.dag, self._tracker.run
        moment = dates.parse(when, dag.timezone)
        key = overview.key_nearest(open_store(), run.dag_id, run.source, "", moment) if run else None
        if key is None:
            raise FlownbError(f"{dag.dag_id} has no runs.")
        return key

    def _shown(self) -> int | None:
        return self._tracker.whole_run.key if self._tracker.whole_run else None

    def _draw(self, name: str, page: RunPage, note: str = "") -> Markup:
        if name == "Gantt":
            return svg.gantt(*self._timed())
        if name == "Durations":
            return svg.durations(*self._history(page), self._tracker.dag.timezone)
        return svg.grid(*self._history(page), self._tracker.dag.timezone, self._shown(), note)

    def _history(self, page: RunPage) -> tuple[list[str], list[Column]]:
        return list(self._tracker.outline.tasks), [queries.column(open_store(), run) for run in page.runs]

    def _timed(self) -> tuple[list[TaskRecord], RunRecord | None]:
        run = self._tracker.whole_run or self._tracker.run
        results = self._tracker.results.values()
        if run and any(result.run.key != run.key for result in results):
            return queries.records(run), run
        return [record for result in results for record in result.records.values()], run
