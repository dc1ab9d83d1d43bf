"""The graph as text, for a terminal."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from flownb.views.format import printable, state_name
from flownb.views.graph.scene import Outline
from flownb.views.state.status import NOT_RUN, Status
from flownb.views.theme import look

MAX_LINES = 200
MAX_DEPTH = 12


def tree(outline: Outline, statuses: Mapping[str, Status], most: int | None = MAX_LINES) -> str:
    """Each task is written out once, under the last task that it waits for. `→ name` points to it from the others."""
    lines = list(islice(_lines(outline, statuses), None if most is None else most + 1))
    if most is not None and len(lines) > most:
        lines[most] = f"… and more: {len(outline.tasks):,} tasks in all. The graph command lists every one."
    return printable("\n".join(lines)) or "(no tasks yet)"


def _lines(outline: Outline, statuses: Mapping[str, Status]) -> Iterator[str]:
    waiting = Counter(target for _, target in outline.edges)
    roots = [task for task in outline.tasks if not waiting[task]]
    for root in roots:
        stack: list[tuple[str | None, str, str, str]] = [(None, root, "", "")]
        while stack:
            source, task, branch, indent = stack.pop()
            if source is not None:
                waiting[task] -= 1
                if label := outline.edges[source, task]:
                    branch += f"[{' '.join(label.split())}] "
                if waiting[task] or len(indent) > 3 * MAX_DEPTH:
                    roots += [] if waiting[task] else [task]
                    yield f"{branch}→ {task}"
                    continue
            yield branch + _describe(outline, task, statuses.get(task, NOT_RUN))
            for index, target in enumerate(reversed(outline.downstream.get(task, []))):
                fork, trunk = ("├─ ", "│  ") if index else ("└─ ", "   ")
                stack.append((task, target, indent + fork, indent + trunk))


def _describe(outline: Outline, task_id: str, status: Status) -> str:
    task = outline.tasks[task_id]
    if task.mapped and status.counts != NOT_RUN.counts:
        state = ", ".join(f"{count:,} {state_name(state)}" for state, count in status.counts)
    else:
        state = "" if status.state in ("none", "success") else state_name(status.state)
    remarks = " · ".join(filter(None, [task.detail, state, status.mark]))
    return f"{look(status.state).symbol} {task_id}{' [ ]' * task.mapped}  ({remarks})"
