"""What one view shows, and its forms that need no widget: a picture and a text."""

from typing import Self

from flownb.model.workflow import Workflow
from flownb.views.graph.navigation import Navigator
from flownb.views.graph.scene import Outline
from flownb.views.graph.svg import graph_svg
from flownb.views.graph.text import MAX_LINES, tree
from flownb.views.html import Markup
from flownb.views.request import Request
from flownb.views.results.text import dag_facts, run_facts
from flownb.views.state.status import NOT_RUN
from flownb.views.state.tracker import Tracker
from flownb.views.widget.charts import Charts


class ViewModel:
    def __init__(self, request: Request) -> None:
        self.actions, self.chart = request.actions, request.chart
        self.tracker = Tracker(request.dag, request.run)
        self.navigator, self.charts = Navigator(self.tracker.outline), Charts(self.tracker)
        self.navigator.set_focus(request.focus)

    def show_request(self, request: Request) -> None:
        """Show what is now asked for. A plain request leaves the user's own focus alone."""
        if request.run or self.tracker.is_pinned:
            self.tracker.show(request.run)
        self.refreshed(request.dag)
        if request.focus or request.run:
            self.navigator.set_focus(request.focus)

    def refreshed(self, dag: Workflow | None = None) -> Self:
        """Catch up with edits to the DAG, or with another that takes its place."""
        tracker = self.tracker
        tracker.follow(dag or tracker.dag)
        tracker.catch_up()
        self.navigator.follow(tracker.outline)
        if tracker.results and not tracker.is_pinned and not tracker.running():
            tracker.mark_stale(self.actions.stale(tracker.dag))
        return self

    def request(self) -> Request:
        tracker = self.tracker
        return Request(
            tracker.dag, self.actions, tracker.run if tracker.is_pinned else None, self.navigator.focus, self.chart
        )

    def bundle(self) -> dict[str, str]:
        return {"image/svg+xml": str(self.picture()), "text/plain": self.text()}

    def picture(self) -> Markup:
        if self.chart:
            return self.charts.draw(self.chart)
        return graph_svg(*self.navigator.drawn(), self.tracker.statuses, self.tracker.dag.dag_id, self._headline())

    def text(self, most: int | None = MAX_LINES) -> str:
        if self.chart:
            return self.charts.text(self.chart)
        about, *run = self._headline()
        return "\n".join(
            [f"{self.tracker.dag.dag_id} ({about})", *run, tree(self._part(), self.tracker.statuses, most)]
        )

    def facts(self) -> object:
        """What the picture is drawn from, ready for JSON."""
        if self.chart:
            return self.charts.facts(self.chart)
        part, run, statuses = self._part(), self.tracker.run, self.tracker.statuses
        tasks = [
            {
                "task_id": key,
                "operator": task.detail,
                "group": task.parent,
                "states": dict(statuses.get(key, NOT_RUN).counts),
            }
            for key, task in part.tasks.items()
        ]
        edges = [{"upstream": a, "downstream": b, "label": label or None} for (a, b), label in part.edges.items()]
        return {"dag_id": self.tracker.dag.dag_id, "run_id": run and run.run_id, "tasks": tasks, "edges": edges}

    def _part(self) -> Outline:
        outline, focus = self.tracker.outline, self.navigator.focus
        return outline.only(outline.related(*focus)) if focus else outline

    def _headline(self) -> list[str]:
        """A line about the DAG, and one about the run on show."""
        dag, run = self.tracker.dag, self.tracker.run
        lines = [dag_facts(dag)]
        if run:
            lines.append([f"{'Test' if run.run_type == 'test' else 'Run'}: {run.state}", *run_facts(run, dag.timezone)])
        return [" · ".join(facts) for facts in lines]
