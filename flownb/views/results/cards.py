"""A run and a task instance as HTML that needs no kernel, and the pieces that the inspector shares with them."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from pathlib import Path

from flownb.model.records import RunRecord, TaskRecord
from flownb.model.workflow import Workflow
from flownb.views.format import instance_name, run_state
from flownb.views.graph.layout import lay_out
from flownb.views.graph.scene import compose
from flownb.views.graph.svg import graph_svg
from flownb.views.html import Markup, join, pill, tag
from flownb.views.results import text as words
from flownb.views.results import values
from flownb.views.results.failure import traceback
from flownb.views.state.tracker import Tracker
from flownb.views.theme import MARKS

STYLE = Path(__file__).with_name("cards.css").read_text(encoding="utf-8")
#: Past these, a picture scaled to a cell could not be read.
_PICTURE_NODES = 40
_PICTURE_SIZE = (1900, 600)


def run_card(dag: Workflow, run: RunRecord, records: Sequence[TaskRecord]) -> Markup:
    counts = [pill(state, count) for state, count in words.tally(records)]
    return _card(
        heading(run.dag_id, pill(run_state(run)), muted(words.elapsed(run)), muted(run.run_id)),
        _dates(dag, run),
        _picture(dag, run, records) or tag("div", *counts, class_="fnb-heading"),
        notes(words.notes(run, records)),
        _failures(records, named=True),
    )


def task_card(dag: Workflow, run: RunRecord, records: Sequence[TaskRecord]) -> Markup:
    first, is_one = records[0], len(records) == 1
    states = [pill(state, None if is_one else count) for state, count in words.tally(records)]
    output = None if any(record.state == "failed" for record in records) else values.output_of(run, records)
    return _card(
        heading(instance_name(first) if is_one else first.task_id, *states, muted(words.took_in_all(records))),
        _dates(dag, run),
        notes(words.notes(run, records)),
        _failures(records, named=not is_one),
        "" if output is None else tag("div", values.as_html(output)),
    )


def heading(name: str, *rest: object) -> Markup:
    return tag("div", tag("b", name), *rest, class_="fnb-heading")


def muted(text: str) -> Markup:
    return tag("span", text, class_="fnb-muted") if text else Markup()


def mark(name: str) -> Markup:
    return tag("span", name, class_="fnb-mark", style=f"background:{MARKS[name]}") if name else Markup()


def notes(lines: Iterable[str]) -> Markup:
    return join(tag("div", line, class_="fnb-note") for line in lines)


def error(record: TaskRecord) -> Markup:
    return tag("pre", traceback(record), class_="fnb-text fnb-error", data_scroll="error")


def _card(*content: object) -> Markup:
    # JupyterLab would otherwise typeset whatever lies between two dollar signs.
    body = tag("div", *content, class_="fnb-card mathjax_ignore tex2jax_ignore")
    return join([tag("style", Markup(STYLE)), body])


def _dates(dag: Workflow, run: RunRecord) -> Markup:
    return tag("div", muted(" · ".join([*words.run_facts(run, dag.timezone), f"Airflow {run.dialect}"])))


def _failures(records: Sequence[TaskRecord], named: bool) -> Markup:
    shown, rest = words.failures(records)
    parts = [tag("div", tag("b", f"{instance_name(r)} failed") if named else "", error(r)) for r in shown]
    return join([*parts, tag("div", muted(rest)) if rest else ""])


def _picture(dag: Workflow, run: RunRecord, records: Sequence[TaskRecord]) -> Markup | None:
    if not 0 < len(dag.task_dict) <= _PICTURE_NODES:
        return None
    tracker = Tracker(dag, run, records)
    scene = compose(tracker.outline)
    drawing = lay_out(scene)
    if drawing.width > _PICTURE_SIZE[0] or drawing.height > _PICTURE_SIZE[1]:
        return None
    data = b64encode(graph_svg(scene, drawing, tracker.statuses, "", []).encode()).decode()
    about = ", ".join(f"{count} {state}" for state, count in words.tally(records))
    return tag("img", src=f"data:image/svg+xml;base64,{data}", alt=f"The run's graph: {about}")
