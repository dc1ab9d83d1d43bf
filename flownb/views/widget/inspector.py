"""The panel for one task: its facts, log, XComs, rendered templates and source, under the buttons that run it."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from textwrap import dedent
from time import time

from flownb.model.operator import BaseOperator
from flownb.model.records import TaskRecord
from flownb.secrets.masking import mask
from flownb.source.task_cells.operator import CellTask
from flownb.views.format import duration, instance_name
from flownb.views.html import Markup, button, join, pill, tab, tag
from flownb.views.results import cards, values
from flownb.views.state import queries
from flownb.views.state.status import NOT_RUN
from flownb.views.state.tracker import Tracker

INSTANCES_LISTED = 50
XCOMS_LISTED = 20
_MAX_SOURCE = 20_000


@dataclass
class Inspector:
    tracker: Tracker
    task_id: str
    page: str = "Details"
    map_index: int | None = None

    @property
    def task(self) -> BaseOperator:
        return self.tracker.dag.get_task(self.task_id)

    @property
    def records(self) -> dict[int, TaskRecord]:
        result = self.tracker.results.get(self.task_id)
        return result.records if result else {}

    @property
    def record(self) -> TaskRecord | None:
        """The instance that was picked; else one that failed or is running; else the first."""
        records = self.records
        if self.map_index in records:
            return records[self.map_index]
        state = self.tracker.statuses.get(self.task_id, NOT_RUN).state
        telling = (record for record in records.values() if record.state == state)
        first = next(telling, None) if state in ("failed", "running") else records.get(0)
        return first or next(iter(records.values()), None)

    def head(self) -> Markup:
        status = self.tracker.statuses.get(self.task_id, NOT_RUN)
        is_running, run = bool(self.tracker.running()), self.tracker.whole_run()
        needs_run = is_running or run is None
        title = cards.heading(self.task_id, pill(status.state), cards.mark(status.mark))
        actions = [
            button("Test this task", "test", "Run only this task, on what its upstream tasks gave", is_running),
            button("Run up to here", "run_until", "Start a new run of this task and all before it", is_running),
            button("Run from here", "run_from", "Run this task and all after it again, in the run on show", needs_run),
            button("Clear", "clear", "Forget this task's result and those after it, in the run on show", needs_run),
            button("✕", "close", "Close the panel"),
        ]
        tabs = [tab(name, "page", name == self.page) for name in _PAGES]
        focus = [
            button(f"Only {side}", "focus", f"Draw only this task and what is {side} of it", look="link", side=side)
            for side in ("upstream", "downstream")
        ]
        spacer = tag("span", class_="fnb-spacer")
        return join(
            [tag("div", *parts, class_="fnb-row") for parts in ([title, spacer, *actions], [*tabs, spacer, *focus])]
        )

    def body(self) -> Markup:
        record = self.record
        if self.page == "Source":
            return _source(self.task)
        if self.page == "Details":
            return self._details(record)
        if record is None or (record.state is None and not record.try_number):
            return cards.muted("It has not run yet.")
        which = tag("div", cards.muted(f"{instance_name(record)}. Details lists the other instances."))
        return join([which if len(self.records) > 1 else "", _RESULT_PAGES[self.page](self, record)])

    def _details(self, record: TaskRecord | None) -> Markup:
        task = self.task
        facts: dict[str, object] = {"Operator": task.operator_name}
        if record and record.start:
            started = datetime.fromtimestamp(record.start, UTC).astimezone(self.tracker.dag.timezone)
            running = f"{time() - record.start:.0f} s so far" if record.state == "running" else ""
            facts |= {
                "Instance": instance_name(record) if record.map_index >= 0 else "",
                "Tries": record.try_number,
                "Started": f"{started:%Y-%m-%d %H:%M:%S %Z}",
                "Duration": running or duration(record.duration),
            }
        facts |= {"Retries": task.retries, "Trigger rule": task.trigger_rule}
        facts |= {"Pool": "" if task.pool == "default_pool" else task.pool, "Timeout": task.execution_timeout or ""}
        if hasattr(getattr(task, "operator_class", task), "provider") and not (record and record.start):
            facts["Arguments"] = "unchecked until it runs"
        listed = (tag("div", tag("dt", name), tag("dd", value)) for name, value in facts.items() if value != "")
        doc = task.doc_md or task.doc or task.doc_rst or task.doc_yaml or task.doc_json
        return join(
            [
                tag("dl", *listed, class_="fnb-facts"),
                cards.notes([f"{self.task_id} {reason}."] if (reason := self._why_stale()) else []),
                cards.error(record) if record and record.error else "",
                cards.notes(record.notes or () if record else ()),
                self._instances() if record and record.map_index >= 0 else "",
                _text(values.clip(inspect.cleandoc(str(doc))), "doc") if doc else "",
            ]
        )

    def _why_stale(self) -> str | None:
        is_marked = self.tracker.statuses.get(self.task_id, NOT_RUN).mark == "stale"
        return self.tracker.stale.get(self.task_id) if is_marked else None

    def _instances(self) -> Markup:
        records = self.records
        telling = list(islice((r for r in records.values() if r.state in ("failed", "running")), INSTANCES_LISTED))
        first = (records[index] for index in range(INSTANCES_LISTED) if index in records)
        listed = list(dict.fromkeys([*telling, *first]))[:INSTANCES_LISTED]
        rows = [
            tag(
                "tr",
                *(tag("td", cell) for cell in (instance_name(r), pill(r.state), r.try_number, duration(r.duration))),
                tag("td", values.clip(r.error or "", 100)),
                data_do="inspect",
                data_task=r.task_id,
                data_index=r.map_index,
            )
            for r in listed
        ]
        more = f"{len(listed)} of {len(records):,} instances, those that failed or are running first."
        header = ["Instance", "State", "Tries", "Duration", "Error"]
        return join([values.table(header, rows), cards.muted(more if len(records) > len(listed) else "")])

    def _log(self, record: TaskRecord) -> Markup:
        text, is_cut = queries.log_tail(record)
        if not text:
            return cards.muted("The log is empty.")
        # A progress bar rewrites its line, so only the last version of each line is kept.
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
        cut = cards.muted(f"The end of a long log. The run's log({self.task_id!r}) gives all of it." if is_cut else "")
        key = f"log {instance_name(record)}"
        return join([cut, tag("pre", mask(text), class_="fnb-text", data_scroll=key, data_tail="")])

    def _xcoms(self, record: TaskRecord) -> Markup:
        run, xcoms = self.tracker.results[self.task_id].run, record.xcoms or {}
        shown = [
            tag("div", tag("b", values.clip(key, 200)), values.as_html(values.preview(run, encoded)))
            for key, encoded in islice(xcoms.items(), XCOMS_LISTED)
        ]
        more = f"And {len(xcoms) - len(shown):,} more." if len(xcoms) > len(shown) else ""
        return join([*shown, cards.muted(more if xcoms else "It has pushed no XComs.")])

    def _rendered(self, record: TaskRecord) -> Markup:
        fields = (record.rendered or {}).items()
        shown = join(_named(name, values.clip(str(text))) for name, text in fields)
        return shown or cards.muted("None of its arguments was changed by a template.")


_RESULT_PAGES: dict[str, Callable[[Inspector, TaskRecord], Markup]] = {
    "Log": Inspector._log,
    "XComs": Inspector._xcoms,
    "Rendered": Inspector._rendered,
}
_PAGES = ["Details", *_RESULT_PAGES, "Source"]


def _text(text: str, key: str) -> Markup:
    return tag("pre", text, class_="fnb-text", data_scroll=key)


def _named(name: str, text: str) -> Markup:
    return tag("div", tag("b", name), _text(text, name))


def _source(task: BaseOperator) -> Markup:
    """The task's function; else its templates as they were written, and its class if that is the user's."""
    if isinstance(task, CellTask):
        return _text(values.clip(task.handover.source, _MAX_SOURCE), "source")
    kind = getattr(task, "operator_class", type(task))
    if hasattr(kind, "provider"):
        given = getattr(task, "partial_kwargs", None) or getattr(task, "given", {})
        return join(
            _named(name, values.clip(v) if isinstance(v, str) else values.as_text(v)) for name, v in given.items()
        )
    arguments = {**getattr(task, "partial_kwargs", {}), **vars(task)}
    code = arguments.get("python_callable") or (None if kind.__module__.startswith("flownb.") else kind)
    names = [] if "python_callable" in arguments else [name for name in kind.template_fields if arguments.get(name)]
    parts = [_named(name, values.clip(str(arguments[name]))) for name in names]
    if code is not None and (source := _source_text(code)):
        parts.append(_text(values.clip(source, _MAX_SOURCE), "source"))
    return join(parts) or cards.muted("It has no source to show.")


def _source_text(code: Callable[..., object]) -> str:
    # A class that was defined in a cell has no file of its own, though its methods have.
    for candidate in filter(None, (code, getattr(code, "execute", None), getattr(code, "func", None))):
        with suppress(OSError, TypeError):
            return dedent(inspect.getsource(candidate))
    return ""
