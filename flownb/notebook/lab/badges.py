"""The state of each cell's tasks, which the extension shows in the cell."""

from __future__ import annotations

from functools import lru_cache

from flownb.notebook.lab.messages import Channel
from flownb.secrets.masking import mask
from flownb.views import theme
from flownb.views.format import state_name
from flownb.views.state.status import NOT_RUN, Status, combined
from flownb.views.widget import live
from flownb.views.widget.view_model import ViewModel


class Badges:
    """A view of one DAG, so it follows runs and edits as the graph does."""

    def __init__(self, view_model: ViewModel, channel: Channel) -> None:
        self.view_model, self._channel = view_model, channel
        #: The badge of each cell, as it was last sent.
        self.sent: dict[str, dict[str, str]] = {}
        self._tasks: dict[str, list[str]] = {}
        self._made_from: tuple[object, ...] = ()

    def show(self, tasks: dict[str, list[str]]) -> None:
        """`tasks` are by cell."""
        with live.lock:
            self._tasks = tasks
            self.redraw()

    def redraw(self, after_cell: bool = False) -> None:
        """Send the badges that have changed, and None for those that are gone."""
        tracker = self.view_model.tracker
        if (self._tasks, tracker.statuses, tracker.stale) == self._made_from:
            return
        self._made_from = self._tasks, dict(tracker.statuses), dict(tracker.stale)
        before, self.sent = self.sent, {cell_id: self._badge(task_ids) for cell_id, task_ids in self._tasks.items()}
        changed = {cell_id: badge for cell_id, badge in self.sent.items() if badge != before.get(cell_id)}
        if news := dict.fromkeys(before.keys() - self.sent.keys()) | changed:
            self._channel.send({"badges": {tracker.dag.dag_id: news}})

    def _badge(self, task_ids: list[str]) -> dict[str, str]:
        tracker = self.view_model.tracker
        statuses = tuple(tracker.statuses.get(task_id, NOT_RUN) for task_id in task_ids)
        if not tracker.stale:
            return _look(statuses)
        stale = [task_id for task_id, status in zip(task_ids, statuses, strict=True) if status.mark == "stale"]
        why = " ".join(f"{task_id} {tracker.stale[task_id]}." for task_id in stale[:5])
        return _look(statuses) | {"why": mask(why)}


@lru_cache(maxsize=256)
def _look(statuses: tuple[Status, ...]) -> dict[str, str]:
    """Most cells of a notebook share a few. The result must not be changed."""
    whole = combined(statuses)
    counted = " · ".join(f"{count} {state_name(state)}" for state, count in whole.counts)
    return {
        "text": state_name(whole.state) if whole.counts == ((whole.state, 1),) else counted,
        "symbol": theme.look(whole.state).symbol,
        "colour": theme.colour(whole.state),
        "mark": whole.mark,
        "why": "",
    }
