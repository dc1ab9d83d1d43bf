"""The grid of runs by tasks, the Gantt chart of one run, and durations over runs.

Each is an SVG that serves as a static picture too. In the widget, a shape with `data-do` answers to clicks.
"""

import heapq
import time
from collections.abc import Callable, Sequence
from datetime import tzinfo
from math import floor, log10
from operator import itemgetter
from statistics import median

from flownb.model.records import RunRecord, TaskRecord
from flownb.views.format import duration, instance_name, moment, plural, state_name
from flownb.views.graph.svg import document, ink
from flownb.views.html import Markup, join, tag
from flownb.views.state.queries import Column
from flownb.views.state.status import Status
from flownb.views.text_width import shorten, text_width
from flownb.views.theme import MARKS, MUTED, colour, icon

MAX_ROWS = 100
ROW = 22
STEP = 22
PAD = 12
GANTT_WIDTH = 620
FIGURES: dict[str, Callable[[list[float]], float]] = {"latest": itemgetter(-1), "median": median, "longest": max}


def grid(task_ids: Sequence[str], columns: Sequence[Column], zone: tzinfo, shown: int | None = None) -> Markup:
    """Runs from left to right, under bars for how long each took. `shown` is the key of the run on the graph.

    A rehearsal is faded, under a purple bar with an R.
    """
    if not columns:
        return _empty("No runs yet.")
    rows, bars, top = task_ids[:MAX_ROWS], 52, 134
    left = _label_width(rows)
    right, bottom = left + STEP * len(columns), top + ROW * len(rows)
    longest = max(_run_seconds(column.run) for column in columns)
    moments = {moment(column.run.logical_date or column.run.run_after, zone) for column in columns}
    shows_time = len({text[:10] for text in moments}) < len(moments)
    shapes = [*_rows(rows, top, right), _faint(duration(longest), left - 8, PAD + 8, text_anchor="end")]
    for index, (run, statuses, seconds) in enumerate(columns):
        x = left + STEP * index
        if run.key == shown:
            shapes.append(tag("rect", x=x - 4, y=4, width=STEP, height=bottom - 3, rx=5, fill="#2f81f7", opacity=0.2))
        height = max(2.0, bars * _run_seconds(run) / (longest or 1))
        when = moment(run.logical_date or run.run_after, zone)
        kind, fill = ("rehearsal · ", MARKS["mocked"]) if run.setup.is_rehearsal else ("", colour(run.state))
        opacity = 0.5 if run.setup.is_rehearsal else None
        header = [
            tag("title", f"{run.run_id}\n{kind}{run.state} · {duration(_run_seconds(run))}"),
            tag("rect", x=x - 4, y=4, width=STEP, height=top - 4, fill="transparent"),
            tag("rect", x=x, y=PAD + bars - height, width=14, height=height, rx=2, fill=fill),
            _faint(
                when[5:16] if shows_time else when[:10], 0, 0, transform=f"translate({x + 11} {top - 5}) rotate(-90)"
            ),
        ]
        if run.setup.is_rehearsal:
            header.append(ink("R", x + 7, PAD + bars - 3, 11, text_anchor="middle", font_weight="bold"))
        shapes.append(tag("g", *header, data_do="show_run", data_run=run.key))
        for row, task_id in enumerate(rows):
            if status := statuses.get(task_id):
                y = top + ROW * row + 4
                about = tag("title", f"{task_id} · {when}\n{_counts(status)} · {duration(seconds.get(task_id))}")
                target = tag("rect", x=x - 4, y=y - 4, width=STEP, height=ROW, fill="transparent")
                cell = {"data_do": "show_run", "data_run": run.key, "data_task": task_id, "opacity": opacity}
                shapes.append(tag("g", about, target, Markup(icon(status.state, x, y, 14)), **cell))
    return _finish(shapes, right, bottom, len(task_ids), "the first", "Runs by tasks")


def gantt(records: Sequence[TaskRecord]) -> Markup:
    """When each task instance's latest try ran."""
    rows, total, count = timeline(records)
    if not rows:
        return _empty("No task has been run.")
    names = [instance_name(record) for _, _, record in rows]
    left, top = _label_width(names), 26
    right, bottom = left + GANTT_WIDTH + 70, top + ROW * len(rows)
    shapes = _rows(names, top, right)
    step = _round_step(total / 6)
    for tick in range(int(total / step) + 1):
        x = left + GANTT_WIDTH * tick * step / total
        shapes.append(tag("path", d=f"M{x:.1f} {top - 4}V{bottom}", stroke=MUTED, opacity=0.25))
        shapes.append(_faint(duration(tick * step) if tick else "0", x, top - 9, text_anchor="middle"))
    for row, (start, end, record) in enumerate(rows):
        x, width = left + GANTT_WIDTH * start / total, max(2.0, GANTT_WIDTH * (end - start) / total)
        y = top + ROW * row + 4
        bar = [
            tag("title", f"{names[row]}: {state_name(record.state)}, try {record.try_number}"),
            tag("rect", x=x, y=y, width=width, height=14, rx=min(3.0, width / 2), fill=colour(record.state)),
            Markup(icon(record.state, x + width + 4, y + 1, 12)),
            _faint(duration(end - start), x + width + 20, y + 11),
        ]
        shapes.append(tag("g", *bar, data_do="inspect", data_task=record.task_id, data_index=record.map_index))
    return _finish(shapes, right, bottom, count, "the slowest", "Gantt chart")


def durations(task_ids: Sequence[str], columns: Sequence[Column], zone: tzinfo) -> Markup:
    """A row of bars for each task, the slowest first, each on a scale of its own."""
    series = slowest_first(task_ids, columns)
    if not series:
        return _empty("No task has run yet.")
    rows = list(series)[:MAX_ROWS]
    left, top, height = _label_width(rows), 26, 34
    start = left + 80 * len(FIGURES) + 10
    right = start + max(STEP * len(columns), 90)
    shapes = _rows(rows, top, right, height)
    shapes.append(_faint(f"last {plural(len(columns), 'run')}", start, top - 9))
    for place, (name, figure) in enumerate(FIGURES.items(), 1):
        x = left + 80 * place - 14
        shapes.append(_faint(name, x, top - 9, text_anchor="end"))
        for row, task in enumerate(rows):
            shapes.append(ink(duration(figure(series[task])), x, top + height * row + 21, 12, text_anchor="end"))
    for row, task in enumerate(rows):
        floor_y, longest = top + height * (row + 1) - 4, max(series[task]) or 1
        for index, (run, statuses, seconds) in enumerate(columns):
            if task in seconds:
                size, when = max(1.5, 26 * seconds[task] / longest), moment(run.logical_date or run.run_after, zone)
                about = tag("title", f"{when}: {duration(seconds[task])}, {_counts(statuses[task])}")
                box = {"x": start + STEP * index, "y": floor_y - size, "width": 16, "height": size, "rx": 1.5}
                click = {"data_do": "show_run", "data_run": run.key, "data_task": task}
                shapes.append(tag("rect", about, fill=colour(statuses[task].state), **box, **click))
    return _finish(shapes, right, top + height * len(rows), len(series), "the slowest", "Durations over runs")


def slowest_first(task_ids: Sequence[str], columns: Sequence[Column]) -> dict[str, list[float]]:
    """The seconds that each task took in the runs in which it ran."""
    series = {task: [column.seconds[task] for column in columns if task in column.seconds] for task in task_ids}
    return dict(sorted((pair for pair in series.items() if pair[1]), key=lambda pair: -median(pair[1])))


def timeline(records: Sequence[TaskRecord]) -> tuple[list[tuple[float, float, TaskRecord]], float, int]:
    """The slowest instances by start, with seconds from the first start of all; the whole length; how many ran."""
    now = time.time()
    spans = [
        (r.start, r.end or (now if r.state == "running" else r.start), r) for r in records if r.start and not r.origin
    ]
    first = min((start for start, _, _ in spans), default=0)
    total = max((end for _, end, _ in spans), default=0) - first
    rows = sorted(heapq.nlargest(MAX_ROWS, spans, key=lambda span: span[1] - span[0]), key=lambda span: span[0])
    return [(start - first, end - first, record) for start, end, record in rows], max(total, 1e-4), len(spans)


def _run_seconds(run: RunRecord) -> float:
    return (run.end or (time.time() if run.state == "running" else run.start)) - run.start if run.start else 0


def _counts(status: Status) -> str:
    if len(status.counts) == 1 and status.counts[0][1] == 1:
        return " · ".join(filter(None, [state_name(status.state), status.mark]))
    return ", ".join(f"{count:,} {state_name(state)}" for state, count in status.counts)


def _round_step(least: float) -> float:
    if least > 20:
        return next((step for step in (30, 60, 120, 300, 600, 1800, 3600) if step >= least), least // 3600 * 3600)
    power = 10.0 ** floor(log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _label_width(names: Sequence[str]) -> float:
    return round(min(max([50, *(text_width(name, 12) for name in names)]), 260)) + PAD + 20


def _rows(names: Sequence[str], top: float, right: float, height: float = ROW) -> list[Markup]:
    rows = []
    for row, name in enumerate(names):
        y = top + height * row
        stripe = tag("rect", x=4, y=y, width=right - 4, height=height, rx=3, fill="#808080", opacity=0.08)
        rows.append(join([stripe if row % 2 == 0 else "", ink(shorten(name, 12, 260), PAD, y + height / 2 + 4, 12)]))
    return rows


def _faint(text: str, x: float, y: float, **attributes: object) -> Markup:
    return tag("text", text, x=x, y=y, font_size=11, fill=MUTED, **attributes)


def _finish(shapes: list[Markup], right: float, bottom: float, rows: int, which: str, title: str) -> Markup:
    if rows > MAX_ROWS:
        bottom, right = bottom + ROW, max(right, 220)
        shapes.append(_faint(f"Showing {which} {MAX_ROWS} of {rows:,}.", PAD, bottom - 5))
    return document(right + PAD, bottom + PAD, shapes, title)


def _empty(text: str) -> Markup:
    return document(200, 36, [_faint(text, PAD, 22)], text)
