"""Writes changed cells back to a notebook file, and leaves its outputs, metadata and layout as they are."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path

from flownb.line_diff import LineMatcher
from flownb.model.errors import FlownbError
from flownb.source.cells import is_notebook, jupytext_format
from flownb.source.text_file import TextFile


def with_sources(path: Path, sources: Mapping[int, str]) -> bytes:
    """What the file is to hold once the cells with these numbers, counted from 1, have these sources."""
    file = TextFile.read(path)
    if not is_notebook(path):
        return file.encoded(sources.get(1, file.text))
    is_json = path.suffix.lower() == ".ipynb"
    return file.encoded(_in_json(file, sources) if is_json else _in_text(file, sources))


def _in_json(file: TextFile, sources: Mapping[int, str]) -> str:
    notebook = json.loads(file.text)
    if "cells" not in notebook:
        raise FlownbError(f"{file.path} is in an old notebook format. Open it in Jupyter and save it first.")
    for number, source in sources.items():
        cell = notebook["cells"][number - 1]
        cell["source"] = source if isinstance(cell["source"], str) else re.findall(r".*\n|.+", source)
    indent = re.match(r"\s*\{\n([ \t]*)", file.text)
    escapes = file.text.isascii() and "\\u" in file.text
    text = json.dumps(notebook, indent=indent[1] if indent else None, ensure_ascii=escapes)
    return text + file.text[len(file.text.rstrip()) :]


def _in_text(file: TextFile, sources: Mapping[int, str]) -> str:
    """Jupytext would lay the whole file out anew, so only the lines that it changes are taken from it."""
    import jupytext

    wanted = jupytext_format(file.path)
    notebook = jupytext.reads(file.text, fmt=wanted)
    before = jupytext.writes(notebook, fmt=wanted).split("\n")
    for number, source in sources.items():
        notebook.cells[number - 1].source = source
    after, lines = jupytext.writes(notebook, fmt=wanted).split("\n"), file.text.split("\n")
    place = LineMatcher(before, lines).places()
    changes = LineMatcher(before, after).get_opcodes()
    for change, start, end, new_start, new_end in reversed(changes):
        if change != "equal":
            at = place.get(start, place.get(start - 1, -2) + 1)
            if at < 0 or lines[at : at + end - start] != before[start:end]:
                raise FlownbError(f"{file.path} can't be changed in place near `{before[start]}`. Edit it by hand.")
            lines[at : at + end - start] = after[new_start:new_end]
    return "\n".join(lines)
