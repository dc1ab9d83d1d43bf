"""What one view shows, and its forms that need no widget: a picture and a text."""

from typing import Self

from flownb.model.errors import listed
from flownb.model.workflow import Workflow
from flownb.views.format import run_state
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

#: The stale tasks with their reasons, by the id of a DAG object and the key of a run.
StaleByRun = dict[tuple[int, int], dict[str, str]]


class ViewModel:
    def __init__(self, request: Request) -> None:
        self.actions, self.chart = request.actions, request.chart
        self.tracker = Tracker(request.dag, request.run)
        self.navigator, self.charts = Navigator(self.tracker.outline), Charts(self.tracker)
        self.navigator.set_focus(request.focus)
        self._bundle: tuple[object, dict[str, str]] | None = None

    def show_request(self, request: Request) -> None:
        """Show what is now asked for. A plain request leaves the user's own focus and picked run alone."""
        if request.run:
            self.tracker.show(request.run)
        self.follow(request.dag)
        if request.focus or request.run:
            self.navigator.set_focus(request.focus)

    def follow(self, dag: Workflow) -> None:
        """Take the DAG's shape as it is now."""
        self.tracker.follow(dag)
        self.navigator.follow(self.tracker.outline)

    def refreshed(self, dag: Workflow | None = None, found: StaleByRun | None = None) -> Self:
        """Catch up with edits to the DAG, or with another that takes its place, and find what they made stale.

        Views that are refreshed together share what they have `found`.
        """
        tracker = self.tracker
        self.follow(dag or tracker.dag)
        tracker.catch_up()
        if tracker.run and tracker.shows_tests and not tracker.running():
            found, key = {} if found is None else found, (id(tracker.dag), tracker.run.key)
            if key not in found:
                found[key] = self.actions.stale(tracker.dag, tracker.run)
            tracker.mark_stale(dict(found[key]))
        return self

    def request(self) -> Request:
        tracker = self.tracker
        return Request(
            tracker.dag, self.actions, tracker.run if tracker.is_pinned else None, self.navigator.focus, self.chart
        )

    def bundle(self) -> dict[str, str]:
        """The graph's is kept while it looks the same, as it does after most cells."""
        looks = (self.tracker.outline, self.navigator.drawn(), dict(self.tracker.statuses), self._headline())
        if self.chart or self._bundle is None or self._bundle[0] != looks:
            self._bundle = looks, {"image/svg+xml": str(self.picture()), "text/plain": self.text()}
        return self._bundle[1]

    def picture(self) -> Markup:
        if self.chart:
            return self.charts.picture(self.chart)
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
        """A line about the DAG, one about the run on show, and one about the tests since."""
        dag, whole, last = self.tracker.dag, self.tracker.whole_run, self.tracker.run
        lines = [dag_facts(dag)]
        if run := whole or last:
            lines.append([f"{'Run' if whole else 'Test'}: {run_state(run)}", *run_facts(run, dag.timezone)])
        if whole and (tested := self.tracker.tested()):
            lines.append([f"Tested since: {listed(tested)}"])
        return [" · ".join(facts) for facts in lines]
