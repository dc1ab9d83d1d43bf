"""The new notebook: the original's cells, markdown and saved outputs, with `%%task` lines."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from flownb.source.cells import Cell
from flownb.splitter.sections import Block, Section
from flownb.splitter.tasks import Task, unused_name

Json = dict[str, Any]


def notebook_text(
    original: Path, cells: Sequence[Cell], sections: Sequence[Section], tasks: Sequence[Task], dag_line: str
) -> str:
    notebook = _saved(original, cells)
    task_of = {block: task for task in tasks for block in task.blocks}
    blocks = (block for section in sections for block in section.blocks)
    by_cell = {number: list(group) for number, group in groupby(blocks, lambda block: block.cell.number)}
    written, first = [], min(by_cell)
    for number, saved in enumerate(notebook["cells"], 1):
        if number == first:
            written.append(_code(f"%load_ext flownb\n{dag_line}"))
        task = next((task_of[block] for block in by_cell.get(number, ()) if block.in_task), None)
        written += _task_cells(saved, by_cell[number], task) if task else [saved]
    ids = {cell["id"] for cell in written if "id" in cell}
    for number, cell in enumerate(written, 1):
        if "id" not in cell:
            cell["id"] = unused_name(f"cell-{number}", ids)
    # A pairing would have jupytext write this notebook over the original's text file.
    metadata = {key: value for key, value in notebook.get("metadata", {}).items() if key != "jupytext"}
    result = {"cells": written, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(result, indent=1, ensure_ascii=False) + "\n"


def _saved(path: Path, cells: Sequence[Cell]) -> Json:
    """The file as it is saved, if that is today's `.ipynb`. From any other format, only the cells' text."""
    if path.suffix.lower() == ".ipynb" and "cells" in (notebook := json.loads(path.read_text(encoding="utf-8-sig"))):
        return dict(notebook)
    by_number = {
        cell.number: _code(cell.source) if cell.kind == "code" else _text("markdown", cell.source) for cell in cells
    }
    return {"cells": [by_number.get(number) or _text("raw", "") for number in range(1, cells[-1].number + 1)]}


def _task_cells(saved: Json, blocks: list[Block], task: Task) -> Iterator[Json]:
    """One cell as a task cell, with plain cells above and below it for what can't be in the task."""
    own = [block for block in blocks if block.in_task]
    plain = [block for block in blocks if not block.in_task]
    below = [block for block in plain if not block.nodes and block.line > own[0].line]
    if above := [block.written for block in plain if block not in below]:
        yield _code("\n".join(above))
    options, code = ["--append"], [block.python for block in own]
    if own[0] is task.blocks[0]:
        options = [
            f"{option} {','.join(names)}"
            for option, names in (("--after", task.after), ("--out", sorted(task.out)))
            if names
        ]
        code = [*task.opening, "", *code]
    yield saved | {"source": _lines(_with_line(task, options, code))}
    if own[-1] is task.blocks[-1] and task.closing:
        yield _code(_with_line(task, ["--append"], task.closing))
    if below:
        yield _code("\n".join(block.written for block in below))


def _with_line(task: Task, options: list[str], code: list[str]) -> str:
    return " ".join(["%%task", task.task_id, *options, "--run"]) + "\n" + "\n".join(code).strip("\n")


def _code(source: str) -> Json:
    return _text("code", source) | {"execution_count": None, "outputs": []}


def _text(kind: str, source: str) -> Json:
    return {"cell_type": kind, "metadata": {}, "source": _lines(source)}


def _lines(source: str) -> list[str]:
    return source.strip("\n").splitlines(keepends=True)
