"""The charts for a terminal."""

from collections.abc import Sequence
from datetime import tzinfo
from itertools import islice

from flownb.model.records import RunRecord, TaskRecord
from flownb.views.charts.svg import FIGURES, MAX_ROWS, slowest_first, timeline
from flownb.views.format import duration, instance_name, printable, run_date, run_state, state_name, task_state
from flownb.views.state.queries import Column
from flownb.views.theme import LOOKS, look

_BAR = 40
_STATES = (*LOOKS, "interrupted", "cleared")


def grid(task_ids: Sequence[str], columns: Sequence[Column], zone: tzinfo, note: str = "") -> str:
    if not columns:
        return "No runs yet."
    rows = {"(run)": [run_state(column.run) for column in columns]}
    for task_id in task_ids[:MAX_ROWS]:
        rows[task_id] = [column.statuses[task_id].state if task_id in column.statuses else "none" for column in columns]
    width = max(map(len, rows))
    first, last = (run_date(column.run, zone) for column in (columns[0], columns[-1]))
    seen = {state for states in rows.values() for state in states}
    return "\n".join(
        [
            f"Runs by date, from {first} to {last}. {note}".rstrip(),
            *(f"{name:<{width}}  {' '.join(look(state).symbol for state in states)}" for name, states in rows.items()),
            *_rest(len(task_ids)),
            "  ".join(f"{look(state).symbol} {state_name(state)}" for state in _STATES if state in seen),
        ]
    )


def gantt(records: Sequence[TaskRecord], run: RunRecord | None) -> str:
    rows, total, count = timeline(records, run)
    width = max((len(instance_name(record)) for _, _, record in rows), default=0)
    lines = []
    for start, end, record in rows:
        before = min(round(_BAR * start / total), _BAR - 1)
        bar = " " * before + "█" * max(1, round(_BAR * end / total) - before)
        name = f"{look(task_state(record)).symbol} {instance_name(record):<{width}}"
        lines.append(f"{name} │{bar:<{_BAR}}│ {duration(end - start)}")
    return printable("\n".join([*lines, *_rest(count)])) or "No task has been run."


def durations(task_ids: Sequence[str], columns: Sequence[Column]) -> str:
    series = slowest_first(task_ids, columns)
    if not series:
        return "No task has run yet."
    width = max(map(len, series))
    lines = [" " * width + "".join(f"{name:>12}" for name in FIGURES)]
    for task_id, seconds in islice(series.items(), MAX_ROWS):
        figures = "".join(f"{duration(figure(seconds)):>12}" for figure in FIGURES.values())
        bars = "".join("▁▂▃▄▅▆▇█"[round(7 * value / (max(seconds) or 1))] for value in seconds)
        lines.append(f"{task_id:<{width}}{figures}  {bars}")
    return "\n".join([*lines, *_rest(len(series))])


def _rest(count: int) -> list[str]:
    return [f"… and {count - MAX_ROWS:,} more"] if count > MAX_ROWS else []
