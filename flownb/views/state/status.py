"""What a node says about a run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from flownb.views.theme import LOOKS, MARKS

if TYPE_CHECKING:
    from flownb.views.graph.scene import Scene

_URGENCY = {state: place for place, state in enumerate(LOOKS)}


class Status(NamedTuple):
    counts: tuple[tuple[str, int], ...] = (("none", 1),)
    """Task instances by state, the most urgent first."""
    mark: str = ""
    """One of `theme.MARKS`, or nothing."""

    @property
    def state(self) -> str:
        return self.counts[0][0]


NOT_RUN = Status()


def status_of(counts: Mapping[str, int], marks: Iterable[str] = ()) -> Status:
    ordered = sorted(((state, n) for state, n in counts.items() if n), key=lambda pair: _URGENCY.get(pair[0], 0))
    marks = set(marks)
    return Status(tuple(ordered) or NOT_RUN.counts, next((mark for mark in MARKS if mark in marks), ""))


def combined(statuses: Iterable[Status]) -> Status:
    counts: Counter[str] = Counter()
    marks = set()
    for status, times in Counter(statuses).items():
        marks.add(status.mark)
        for state, count in status.counts:
            counts[state] += count * times
    # A group is stale if any task in it is, but reused or mocked only if all are.
    return status_of(counts, marks if len(marks) == 1 else marks & {"stale"})


def by_node(scene: "Scene", by_task: Mapping[str, Status]) -> dict[str, Status]:
    gathered: dict[str, list[Status]] = {}
    for task, node in scene.shown_as.items():
        gathered.setdefault(node, []).append(by_task.get(task, NOT_RUN))
    return {node: statuses[0] if len(statuses) == 1 else combined(statuses) for node, statuses in gathered.items()}


def tasks_in_state(task_ids: Iterable[str], by_task: Mapping[str, Status], state: str) -> list[str]:
    """Those that have an instance in this state."""
    return [task_id for task_id in task_ids if state in dict(by_task.get(task_id, NOT_RUN).counts)]
