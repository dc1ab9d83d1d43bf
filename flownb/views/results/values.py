"""Previews of XComs, bounded whatever the size of the value, and with secrets masked."""

import reprlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from flownb.model.dialect import DIALECTS
from flownb.model.records import RunRecord, TaskRecord
from flownb.secrets.definition import may_name_secret, name_of_entry
from flownb.secrets.masking import mask, mask_value
from flownb.store.database import open_store
from flownb.store.files import DamagedFile
from flownb.store.xcom.codec import Codec
from flownb.views.format import plural
from flownb.views.html import Markup, join, tag

ROWS = 10
COLUMNS = 30
MAX_TEXT = 4000
_MAX_DECODED = 2_000_000
_FRAMES_READ = 5


class Table(NamedTuple):
    """The first rows of a DataFrame, as text. The index is the first cell of each."""

    header: list[str]
    rows: list[list[str]]
    shape: tuple[int, int]

    def __repr__(self) -> str:
        return f"DataFrame({self.size})"

    @property
    def size(self) -> str:
        return f"{plural(self.shape[0], 'row')} × {plural(self.shape[1], 'column')}"


class Unread(str):
    """Stands for a value that is too large to be worth reading for a glance."""


class _Brief(reprlib.Repr):
    """Masks before it shortens, since half a secret would no longer be recognised."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxset = self.maxfrozenset = self.maxdict = 20
        self.maxlevel, self.maxstring, self.maxother = 3, 200, 200

    def repr_str(self, value: str, level: int) -> str:
        return super().repr_str(mask(value), level)

    def repr_dict(self, value: dict[Any, Any], level: int) -> str:
        if level <= 0:
            return "{...}"
        shown = {key: _masked_entry(value, key) for key in islice(value, 20)}
        pairs = [f"{self.repr1(k, level - 1)}: {self.repr1(v, level - 1)}" for k, v in shown.items()]
        return "{" + ", ".join(pairs + ["..."] * (len(value) > 20)) + "}"

    def repr_instance(self, value: object, level: int) -> str:
        return clip(repr(value), self.maxother)


def _masked_entry(entries: dict[Any, Any], key: Any) -> Any:
    name = name_of_entry(entries, key, "")
    return mask_value(entries[key], name) if may_name_secret(name) else entries[key]


def clip(text: str, most: int = MAX_TEXT) -> str:
    text = mask(text)
    return text if len(text) <= most else text[:most] + "…"


def preview(run: RunRecord, encoded: str) -> Any:
    """An XCom's value, with a `Table` for each DataFrame."""
    folder = open_store().files
    budget = iter(range(_FRAMES_READ))
    try:
        if encoded.startswith("@") and (size := (folder / encoded[1:].split()[0]).stat().st_size) > _MAX_DECODED:
            return Unread(f"A value of {size / 1e6:,.0f} MB. The run's output() method gives it.")
        return Codec(DIALECTS[run.dialect], folder).view(
            encoded, lambda path: Unread("DataFrame") if next(budget, None) is None else _table(path)
        )
    except (FileNotFoundError, DamagedFile):
        return Unread("The value's file in the store is missing or damaged.")


def output_of(run: RunRecord, records: Sequence[TaskRecord]) -> Any:
    """A preview of what a task returned: for a mapped one, the list of its first values."""
    encoded = [(record.xcoms or {}).get("return_value") for record in records[:21]]
    values = [preview(run, text) if text else None for text in encoded]
    return values[0] if len(records) == 1 else values


def as_text(value: Any) -> str:
    if isinstance(value, Table):
        lines = [value.header, *value.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join([*("  ".join(map(str.rjust, line, widths)) for line in lines), f"[{value.size}]"])
    if isinstance(value, Unread):
        return value
    return clip(repr(clip(value)) if isinstance(value, str) else _Brief().repr(value), MAX_TEXT + 10)


def as_html(value: Any) -> Markup:
    if not isinstance(value, Table):
        return tag("pre", as_text(value), class_="fnb-text")
    rows = [tag("tr", *(tag("td", cell) for cell in row)) for row in value.rows]
    return join([table(value.header, rows), tag("small", value.size, class_="fnb-muted")])


def table(header: Sequence[str], rows: Sequence[Markup]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", name) for name in header)))
    return tag("div", tag("table", head, tag("tbody", *rows)), class_="fnb-table", data_scroll="table")


def _table(path: Path) -> Table:
    from flownb.store.xcom import frames

    frame, shape = frames.preview(path, ROWS)
    frame = mask_value(frame.iloc[:, :COLUMNS])
    rows = [[_cell(value) for value in row] for row in frame.itertuples(name=None)]
    return Table(["", *map(_cell, frame.columns)], rows, shape)


def _cell(value: object) -> str:
    return " ".join(clip(str(round(value, 6) if isinstance(value, float) and abs(value) > 1 else value), 60).split())
