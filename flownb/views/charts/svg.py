"""The grid of runs by tasks, the Gantt chart of one run, and durations over runs.

Each is an SVG that serves as a static picture too. In the widget, a shape with `data-do` answers to clicks.
"""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import tzinfo
from math import floor, log10
from operator import itemgetter
from statistics import median

from flownb.model.records import RunRecord, TaskRecord
from flownb.views.format import duration, instance_name, plural, run_date, run_state, state_name, task_state
from flownb.views.graph.svg import document, ink
from flownb.views.html import Markup, tag
from flownb.views.state.queries import Column
from flownb.views.state.status import Status
from flownb.views.text_width import shorten, text_width
from flownb.views.theme import MARKS, MUTED, colour, icon

MAX_ROWS = 100
ROW = 20
STEP = 20
BARS = 30
PAD = 12
GANTT_WIDTH = 620
#: An instance with its start and its end.
Span = tuple[float, float, TaskRecord]
FIGURES: dict[str, Callable[[list[float]], float]] = {"latest": itemgetter(-1), "median": median, "longest": max}


def grid(
    task_ids: Sequence[str], columns: Sequence[Column], zone: tzinfo, shown: int | None = None, note: str = ""
) -> Markup:
    """Runs from left to right, under bars for how long each took. `shown` is the key of the run on the graph.

    A rehearsal is faded, under a purple bar with an R. On a page, the heading and the names stay put as it scrolls.
    """
    if not columns:
        return _empty("No runs yet.")
    rows, labels = task_ids[:MAX_ROWS], run_labels([column.run for column in columns], zone)
    left, top = _label_width(rows), PAD + BARS + 12 + round(max(text_width(label, 11) for label in labels))
    right, bottom = left + STEP * len(columns), top + ROW * len(rows)
    longest = max(_run_seconds(column.run) for column in columns)
    cells = _stripes(len(rows), top, right)
    heading = [_backdrop(0, right + PAD, top)]
    for index, (column, label) in enumerate(zip(columns, labels, strict=True)):
        x = left + STEP * index
        if column.run.key == shown:
            lit = {"x": x - 3, "width": STEP, "fill": "#2f81f7", "opacity": 0.2}
            heading.append(tag("rect", y=4, height=top - 4, class_="fnb-chosen", **lit))
            cells.append(tag("rect", y=top, height=bottom - top, **lit))
        heading.append(_run_heading(column.run, label, x, top, longest))
        cells += _run_cells(column, rows, x, top, zone)
    names = tag("g", _backdrop(top, left - 6, bottom - top), *_names(rows, top), class_="fnb-stays-left")
    scale = _faint(duration(longest), left - 8, PAD + 8, text_anchor="end")
    corner = tag("g", _backdrop(0, left - 6, top), scale, class_="fnb-stays-left")
    shapes = [*cells, names, tag("g", *heading, corner, class_="fnb-stays-up")]
    return _finish(shapes, right, bottom, [_cut(len(task_ids), "the first"), note], "Runs by tasks")


def run_labels(runs: Sequence[RunRecord], zone: tzinfo) -> list[str]:
    """Their dates, with as much of the time as tells them apart. Further runs of one instant are numbered."""
    moments = [(run.logical_date or run.run_after).astimezone(zone) for run in runs]
    forms = ["%Y-%m-%d", "%m-%d %H:%M", "%m-%d %H:%M:%S", "%m-%d %H:%M %Z", "%Y-%m-%d %H:%M"]
    if any(moment.hour or moment.minute for moment in moments):
        forms = forms[1:]
    form = max(forms, key=lambda form: len({moment.strftime(form) for moment in moments}))
    seen: Counter[str] = Counter()
    labels = []
    for text in (moment.strftime(form) for moment in moments):
        seen[text] += 1
        labels.append(text if seen[text] == 1 else f"{text} #{seen[text]}")
    return labels


def _run_heading(run: RunRecord, label: str, x: float, top: float, longest: float) -> Markup:
    height, state = max(2.0, BARS * _run_seconds(run) / (longest or 1)), run_state(run)
    kind, fill = ("rehearsal · ", MARKS["mocked"]) if run.setup.is_rehearsal else ("", colour(state))
    shapes = [
        tag("title", f"{run.run_id}\n{kind}{state} · {duration(_run_seconds(run))}"),
        tag("rect", x=x - 3, y=4, width=STEP, height=top - 4, fill="transparent"),
        tag("rect", x=x, y=PAD + BARS - height, width=14, height=height, rx=2, fill=fill),
        _faint(label, 0, 0, transform=f"translate({x + 11} {top - 5}) rotate(-90)"),
    ]
    if run.setup.is_rehearsal:
        shapes.append(ink("R", x + 7, PAD + BARS - 3, 11, text_anchor="middle", font_weight="bold"))
    return tag("g", *shapes, data_do="show_run", data_run=run.key)


def _run_cells(column: Column, task_ids: Sequence[str], x: float, top: float, zone: tzinfo) -> list[Markup]:
    run, statuses, seconds = column
    when, opacity = run_date(run, zone), 0.5 if run.setup.is_rehearsal else None
    cells = []
    for row, task_id in enumerate(task_ids):
        if status := statuses.get(task_id):
            y = top + ROW * row
            about = tag("title", f"{task_id} · {when}\n{_counts(status)} · {duration(seconds.get(task_id))}")
            target = tag("rect", x=x - 3, y=y, width=STEP, height=ROW, fill="transparent")
            click = {"data_do": "show_run", "data_run": run.key, "data_task": task_id}
            cells.append(tag("g", about, target, Markup(icon(status.state, x, y + 3, 14)), opacity=opacity, **click))
    return cells


def gantt(records: Sequence[TaskRecord], run: RunRecord | None) -> Markup:
    """When each task instance's latest try ran."""
    rows, total, count = timeline(records, run)
    if not rows:
        return _empty("No task has been run.")
    names = [instance_name(record) for _, _, record in rows]
    left, top = _label_width(names), 26
    right, bottom = left + GANTT_WIDTH + 70, top + ROW * len(rows)
    shapes = [*_stripes(len(names), top, right), *_names(names, top)]
    step = _round_step(total / 6)
    for tick in range(int(total / step) + 1):
        x = left + GANTT_WIDTH * tick * step / total
        shapes.append(tag("path", d=f"M{x:.1f} {top - 4}V{bottom}", stroke=MUTED, opacity=0.25))
        shapes.append(_faint(duration(tick * step) if tick else "0", x, top - 9, text_anchor="middle"))
    for row, (start, end, record) in enumerate(rows):
        x, width = left + GANTT_WIDTH * start / total, max(2.0, GANTT_WIDTH * (end - start) / total)
        y, state = top + ROW * row + 3, task_state(record)
        bar = [
            tag("title", f"{names[row]}: {state_name(state)}, try {record.try_number}"),
            tag("rect", x=x, y=y, width=width, height=14, rx=min(3.0, width / 2), fill=colour(state)),
            Markup(icon(state, x + width + 4, y + 1, 12)),
            _faint(duration(end - start), x + width + 20, y + 11),
        ]
        shapes.append(tag("g", *bar, data_do="inspect", data_task=record.task_id, data_index=record.map_index))
    return _finish(shapes, right, bottom, [_cut(count, "the slowest")], "Gantt chart")


def durations(task_ids: Sequence[str], columns: Sequence[Column], zone: tzinfo) -> Markup:
    """A row of bars for each task, the slowest first, each on a scale of its own."""
    series = slowest_first(task_ids, columns)
    if not series:
        return _empty("No task has run yet.")
    rows = list(series)[:MAX_ROWS]
    left, top, height = _label_width(rows), 26, 34
    start = left + 80 * len(FIGURES) + 10
    right = start + max(STEP * len(columns), 90)
    shapes = [*_stripes(len(rows), top, right, height), *_names(rows, top, height)]
    shapes.append(_faint(plural(len(columns), "run"), start, top - 9))
    for place, (name, figure) in enumerate(FIGURES.items(), 1):
        x = left + 80 * place - 14
        shapes.append(_faint(name, x, top - 9, text_anchor="end"))
        for row, task in enumerate(rows):
            shapes.append(ink(duration(figure(series[task])), x, top + height * row + 21, 12, text_anchor="end"))
    for row, task in enumerate(rows):
        floor_y, longest = top + height * (row + 1) - 4, max(series[task]) or 1
        for index, (run, statuses, seconds) in enumerate(columns):
            if task in seconds:
                size, when = max(1.5, 26 * seconds[task] / longest), run_date(run, zone)
                about = tag("title", f"{when}: {duration(seconds[task])}, {_counts(statuses[task])}")
                box = {"x": start + STEP * index, "y": floor_y - size, "width": 16, "height": size, "rx": 1.5}
                click = {"data_do": "show_run", "data_run": run.key, "data_task": task}
                shapes.append(tag("rect", about, fill=colour(statuses[task].state), **box, **click))
    return _finish(shapes, right, top + height * len(rows), [_cut(len(series), "the slowest")], "Durations over runs")


def slowest_first(task_ids: Sequence[str], columns: Sequence[Column]) -> dict[str, list[float]]:
    """The seconds that each task took in the runs in which it ran."""
    series = {task: [column.seconds[task] for column in columns if task in column.seconds] for task in task_ids}
    return dict(sorted((pair for pair in series.items() if pair[1]), key=lambda pair: -median(pair[1])))


def timeline(records: Sequence[TaskRecord], run: RunRecord | None) -> tuple[list[Span], float, int]:
    """The slowest instances by start, with seconds from the first start of all; the whole length; how many ran."""
    now = time.time()
    spans = [
        (r.start, r.end or (now if r.state == "running" else r.start), r) for r in records if r.start and not r.origin
    ]
    spans = _without_pauses(spans, (run and run.start) or 0)
    first = min((start for start, _, _ in spans), default=0)
    total = max((end for _, end, _ in spans), default=0) - first
    rows = sorted(heapq.nlargest(MAX_ROWS, spans, key=lambda span: span[1] - span[0]), key=lambda span: span[0])
    return [(start - first, end - first, record) for start, end, record in rows], max(total, 1e-4), len(spans)


def _without_pauses(spans: list[Span], resumed: float) -> list[Span]:
    """Close the gaps from before the run was last started, which would dwarf its tasks."""
    moved, pauses, busy_until = [], 0.0, None
    for start, end, record in sorted(spans, key=itemgetter(0)):
        if busy_until is not None:
            pauses += max(0, min(start, resumed) - busy_until)
        busy_until = max(busy_until or end, end)
        moved.append((start - pauses, end - pauses, record))
    return moved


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


def _stripes(count: int, top: float, right: float, height: float = ROW) -> list[Markup]:
    shade = {"x": 4, "width": right - 4, "height": height, "rx": 3, "fill": "#808080", "opacity": 0.08}
    return [tag("rect", y=top + height * row, **shade) for row in range(0, count, 2)]


def _names(names: Sequence[str], top: float, height: float = ROW) -> list[Markup]:
    return [ink(shorten(name, 12, 260), PAD, top + height * (row + 0.5) + 4, 12) for row, name in enumerate(names)]


def _backdrop(y: float, width: float, height: float) -> Markup:
    """A page fills it, to hide what scrolls beneath."""
    return tag("rect", y=y, width=width, height=height, fill="none", class_="fnb-backdrop")


def _faint(text: str, x: float, y: float, **attributes: object) -> Markup:
    return tag("text", text, x=x, y=y, font_size=11, fill=MUTED, **attributes)


def _cut(rows: int, which: str) -> str:
    return f"Showing {which} {MAX_ROWS} of {rows:,}." if rows > MAX_ROWS else ""


def _finish(shapes: list[Markup], right: float, bottom: float, notes: list[str], title: str) -> Markup:
    for note in filter(None, notes):
        bottom, right = bottom + ROW, max(right, PAD + text_width(note, 11))
        shapes.append(_faint(note, PAD, bottom - 5))
    return document(right + PAD, bottom + PAD, shapes, title)


def _empty(text: str) -> Markup:
    return document(200, 36, [_faint(text, PAD, 22)], text)
