"""What the layer above hands to the views: the thing to show, and what its buttons may do."""

from typing import Any, NamedTuple, Protocol

from flownb.model.records import RunRecord
from flownb.model.workflow import Workflow
from flownb.views.graph.scene import Direction


class Actions(Protocol):
    """What views ask of the layer above. Whatever runs tasks does so in the background.

    Each `dag` is one that that layer gave, so it is of that layer's own class.
    """

    def start(self, dag: Any, date: str | None, conf: dict[str, Any], manual: bool) -> None: ...

    def test(self, dag: Any, task_id: str, like: RunRecord | None) -> None:
        """Test one task, with the date and conf of the run `like`."""

    def run_until(self, dag: Any, task_id: str, like: RunRecord | None) -> None: ...

    def run_changed(self, dag: Any, like: RunRecord | None) -> None:
        """Run what is stale, with the date and conf of the run `like`."""

    def run_from(self, dag: Any, task_id: str, run: RunRecord) -> None: ...

    def clear(self, dag: Any, task_id: str, run: RunRecord) -> None: ...

    def resume(self, dag: Any, run: RunRecord) -> None: ...

    def stop(self, run: RunRecord) -> None: ...

    def is_stopping(self, run: RunRecord) -> bool:
        """Whether it was told to stop, and a task's work has yet to end."""

    def stale(self, dag: Any, like: RunRecord) -> dict[str, str]:
        """The tasks whose result for the date of `like` is outdated, each with the rest of a sentence that says why."""

    def latest(self, dag: Any) -> Workflow:
        """The DAG that has been declared in this one's place, else itself."""


class Request(NamedTuple):
    dag: Workflow
    actions: Actions
    #: The run to show. None follows the latest.
    run: RunRecord | None = None
    focus: tuple[str, Direction] | None = None
    #: One of `charts.CHARTS`, to open beside the graph. Where there is no widget, it is shown alone.
    chart: str | None = None
