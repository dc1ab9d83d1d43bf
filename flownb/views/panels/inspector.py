"""The panel for one task: its details, log, XComs, rendered templates and source."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import islice
from time import time
from typing import NamedTuple

from flownb.model.records import RunRecord, TaskRecord
from flownb.secrets.masking import mask
from flownb.views.format import duration, instance_name, task_state
from flownb.views.hints import reworded
from flownb.views.html import Markup, button, join, pill, row, tab, tag
from flownb.views.results import cards, values
from flownb.views.state import logs
from flownb.views.state.status import Status
from flownb.views.state.task_description import TaskDescription

PAGES = ("Details", "Log", "XComs", "Rendered", "Source")
INSTANCES_LISTED = 50
XCOMS_LISTED = 20


class InspectedTask(NamedTuple):
    """A task and its result in one run."""

    description: TaskDescription
    zone: tzinfo
    status: Status
    run: RunRecord | None
    #: By map index. Of a mapped task's instances, those that the inspector lists are enough.
    records: Mapping[int, TaskRecord]
    #: The rest of a sentence that starts with the task's id.
    why_stale: str | None = None


@dataclass
class Inspector:
    """Where the user is in the panel."""

    task_id: str
    page: str = "Details"
    map_index: int | None = None
    #: The byte at which the part of the log on show starts. None follows its end.
    log_start: int | None = None

    def record(self, task: InspectedTask) -> TaskRecord | None:
        """The instance that was picked; else one that failed or is running; else the first."""
        records, state = task.records, task.status.state
        if self.map_index is not None and self.map_index in records:
            return records[self.map_index]
        in_that_state = (record for record in records.values() if record.state == state)
        first = next(in_that_state, None) if state in ("failed", "running") else records.get(0)
        return first or next(iter(records.values()), None)

    def head(self, task: InspectedTask, buttons: Iterable[Markup]) -> Markup:
        title = cards.heading(self.task_id, pill(task.status.state), cards.mark(task.status.mark))
        close = button("✕", "close", "Close the panel")
        tabs = [tab(name, "page", name == self.page) for name in PAGES]
        focus = [
            button(f"Only {side}", "focus", f"Draw only this task and what is {side} of it", look="link", side=side)
            for side in ("upstream", "downstream")
        ]
        return join([tag("div", title, close, class_="fnb-bar"), row(*buttons, row(*focus)), row(*tabs)])

    def body(self, task: InspectedTask) -> Markup:
        record = self.record(task)
        if self.page == "Source":
            return _named_texts(task.description.source) or cards.muted("It has no source to show.")
        if self.page == "Details":
            return self._details(task, record)
        if task.run is None or record is None or (record.state is None and not record.try_number):
            return cards.muted("It has not run yet.")
        if self.page == "Log":
            page = self._log(task.run, record)
        else:
            page = _xcoms(task.run, record) if self.page == "XComs" else _rendered(record)
        which = tag("div", cards.muted(f"{instance_name(record)}. Details lists the other instances."))
        return join([which if len(task.records) > 1 else "", page])

    def _details(self, task: InspectedTask, record: TaskRecord | None) -> Markup:
        description = task.description
        facts: dict[str, object] = {"Operator": description.operator}
        if record and record.start:
            started = datetime.fromtimestamp(record.start, UTC).astimezone(task.zone)
            running = f"{time() - record.start:.0f} s so far" if record.state == "running" else ""
            facts |= {
                "Instance": instance_name(record) if record.map_index >= 0 else "",
                "Tries": record.try_number,
                "Started": f"{started:%Y-%m-%d %H:%M:%S %Z}",
                "Duration": running or duration(record.duration),
            }
        facts |= description.settings
        if description.is_unchecked and not (record and record.start):
            facts["Arguments"] = "unchecked until it runs"
        listed = (tag("div", tag("dt", name), tag("dd", value)) for name, value in facts.items() if value != "")
        return join(
            [
                tag("dl", *listed, class_="fnb-facts"),
                cards.notes([f"{self.task_id} {task.why_stale}."] if task.why_stale else []),
                cards.error(record) if record and record.error else "",
                cards.notes(map(mask, map(reworded, record.notes or ())) if record else ()),
                _instances(task) if record and record.map_index >= 0 else "",
                _text(description.doc, "doc") if description.doc else "",
            ]
        )

    def _log(self, run: RunRecord, record: TaskRecord) -> Markup:
        part = logs.read_part(record, self.log_start)
        if not part.text:
            return cards.muted("The log is empty.")
        # A progress bar rewrites its line, so only the last version of each line is kept.
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in part.text.split("\n"))
        key = f"log {run.key} {instance_name(record)} {self.log_start}"
        follows = "" if self.log_start is None else None
        return join(
            [_log_pager(part), tag("pre", mask(text), class_="fnb-text fnb-log", data_scroll=key, data_tail=follows)]
        )


def instance_table(records: Iterable[TaskRecord]) -> Markup:
    """A click on a row opens that instance's log."""
    rows = []
    for record in records:
        target = {"task": record.task_id, "index": record.map_index}
        name = button(instance_name(record), "inspect", "Open its log", False, "link", **target)
        facts = (name, pill(task_state(record)), record.try_number, duration(record.duration))
        cells = (tag("td", fact) for fact in facts)
        error = tag("td", values.clip(record.error or "", 100), class_="fnb-wrap")
        rows.append(tag("tr", *cells, error, data_do="inspect", data_task=record.task_id, data_index=record.map_index))
    return values.table(["Instance", "State", "Tries", "Duration", "Error"], rows)


def _instances(task: InspectedTask) -> Markup:
    records, total = task.records, sum(count for _, count in task.status.counts)
    urgent = list(islice((r for r in records.values() if r.state in ("failed", "running")), INSTANCES_LISTED))
    first = (records[index] for index in range(INSTANCES_LISTED) if index in records)
    listed = list(dict.fromkeys([*urgent, *first]))[:INSTANCES_LISTED]
    more = f"{len(listed)} of {total:,} instances, those that failed or are running first."
    return join([instance_table(listed), cards.muted(more if total > len(listed) else "")])


def _log_pager(part: logs.LogPart) -> Markup:
    if part.size <= logs.PART:
        return Markup()
    is_first, is_last = part.start == 0, part.start + logs.PART >= part.size
    later = part.start + logs.PART if part.start + 2 * logs.PART < part.size else None
    where = "The end" if is_last else f"{part.start // 1000:,} to {(part.start + logs.PART) // 1000:,} kB"
    return row(
        button("Start", "log_part", disabled=is_first, start=0, same="start"),
        button("Earlier", "log_part", disabled=is_first, start=max(0, part.start - logs.PART), same="earlier"),
        button("Later", "log_part", disabled=is_last, start=later, same="later"),
        button("End", "log_part", disabled=is_last, same="end"),
        cards.muted(f"{where} of a long log ({part.size // 1000:,} kB)."),
    )


def _xcoms(run: RunRecord, record: TaskRecord) -> Markup:
    xcoms = record.xcoms or {}
    shown = [
        tag("div", tag("b", values.clip(key, 200)), values.as_html(values.preview(run, encoded)))
        for key, encoded in islice(xcoms.items(), XCOMS_LISTED)
    ]
    more = f"And {len(xcoms) - len(shown):,} more." if len(xcoms) > len(shown) else ""
    return join([*shown, cards.muted(more if xcoms else "It has pushed no XComs.")])


def _rendered(record: TaskRecord) -> Markup:
    shown = _named_texts({name: values.clip(str(text)) for name, text in (record.rendered or {}).items()})
    return shown or cards.muted("None of its arguments was changed by a template.")


def _named_texts(texts: Mapping[str, str]) -> Markup:
    return join(tag("div", tag("b", name) if name else "", _text(text, name)) for name, text in texts.items())


def _text(text: str, key: str) -> Markup:
    return tag("pre", mask(text), class_="fnb-text", data_scroll=key)
