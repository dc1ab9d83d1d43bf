"""What opens to the right of the graph: the inspector of the selected task, or the Run form."""

from collections.abc import Iterable

from flownb.model.records import RunRecord
from flownb.model.states import DagRunType
from flownb.views.html import Markup, button, tag
from flownb.views.panels import form
from flownb.views.panels.inspector import InspectedTask, Inspector
from flownb.views.results.cards import heading
from flownb.views.state.status import NOT_RUN
from flownb.views.state.task_description import describe, source_text
from flownb.views.state.tracker import Tracker


class SidePanel:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.inspector = Inspector("")
        #: What the Run form held when it was opened. None while it is closed.
        self.filled: form.Filled | None = None

    def open_form(self, newest: RunRecord | None) -> None:
        """It starts from the date on show, and from the params of the run on show or else of the `newest`."""
        dag, shown = self._tracker.dag, self._tracker.run
        like = self._tracker.whole_run or newest or shown
        when = shown.logical_date.astimezone(dag.timezone) if shown and shown.logical_date else None
        is_manual = like is not None and like.run_type is DagRunType.MANUAL and dag.timetable.periodic
        self.filled = form.Filled(when, like.conf if like else {}, is_manual)

    def html(self, selected: str | None, buttons: Iterable[Markup]) -> tuple[str, str]:
        """Its heading and its body. Both are empty if it is closed."""
        dag = self._tracker.dag
        if self.filled:
            head = tag("div", heading(f"Run {dag.dag_id}"), button("✕", "close", "Close the form"), class_="fnb-bar")
            return head, form.run_form(dag.params, self.filled, data_action="submit")
        if selected is None or selected not in dag.task_dict:
            return "", ""
        if self.inspector.task_id != selected:
            self.inspector = Inspector(selected, self.inspector.page)
        task = self._inspected(selected)
        return self.inspector.head(task, buttons), tag("div", self.inspector.body(task), class_="fnb-card")

    def _inspected(self, task_id: str) -> InspectedTask:
        tracker = self._tracker
        result, status = tracker.results.get(task_id), tracker.statuses.get(task_id, NOT_RUN)
        return InspectedTask(
            describe(tracker.dag.get_task(task_id), source_text if self.inspector.page == "Source" else None),
            tracker.dag.timezone,
            status,
            result.run if result else None,
            result.records if result else {},
            tracker.stale.get(task_id) if status.mark == "stale" else None,
        )
