"""The cells of a notebook file: `.ipynb` of any version, or one of jupytext's text formats."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flownb.model.errors import FlownbError

NOTEBOOK_SUFFIXES = {".ipynb", ".md", ".markdown", ".myst", ".qmd", ".rmd"}
# Editors also put a bare `# %%` in ordinary DAG files, so that alone doesn't make a file a notebook.
JUPYTEXT_SIGN = re.compile(
    rb"(^|\r)[ \t]*#\s*(jupytext:|%%? ?\[(markdown|md)\]|%%(dag|task)\s|%(dag|flow|(re)?load_ext)\s)", re.MULTILINE
)


@dataclass(frozen=True)
class Cell:
    """One cell. `number` is its place in the file, from 1, or its execution count in a kernel.

    `kind` is "code", "markdown", or "file" for a Python file taken as one cell.
    """

    source: str
    number: int
    kind: str = "code"
    id: str | None = None
    file: str = ""

    def where(self, line: int | None = None) -> str:
        """How a message names this cell, or one of its lines."""
        cell = f"{self.file}, cell {self.number}" if self.file else f"cell [{self.number}]"
        return (self.file if self.kind == "file" else cell) + (f", line {line}" if line else "")


def is_notebook(path: Path) -> bool:
    """Whether the file holds cells rather than an ordinary Python module."""
    if path.suffix.lower() == ".py":
        return JUPYTEXT_SIGN.search(path.read_bytes()) is not None
    return path.suffix.lower() in NOTEBOOK_SUFFIXES


def read_cells(path: Path) -> list[Cell]:
    """The code and markdown cells of a notebook, or the one cell that is a Python file."""
    if not path.is_file():
        raise FlownbError(
            f"{path} is a folder: name one notebook or DAG file." if path.is_dir() else f"{path} not found."
        )
    if not is_notebook(path):
        return [Cell(_python_text(path), 1, "file", file=path.name)]
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FlownbError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    raw = _ipynb_cells(text, path) if path.suffix.lower() == ".ipynb" else _jupytext_cells(text, path)
    try:
        return [
            Cell(re.sub(r"\r\n?", "\n", "".join(cell["source"])), number, cell["cell_type"], cell.get("id"), path.name)
            for number, cell in enumerate(raw, 1)
            if cell["cell_type"] in ("code", "markdown")
        ]
    except (KeyError, TypeError) as error:
        raise FlownbError(f"{path} is damaged: one of its cells has no type or no source ({error}).") from None


def _python_text(path: Path) -> str:
    from importlib.util import decode_source

    if path.suffix.lower() != ".py":
        raise FlownbError(f"{path} is neither a notebook (.ipynb, .md, .qmd) nor a Python file (.py).")
    try:
        return decode_source(path.read_bytes())
    except (SyntaxError, UnicodeDecodeError) as error:
        raise FlownbError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def _ipynb_cells(text: str, path: Path) -> Any:
    try:
        notebook = json.loads(text)
    except json.JSONDecodeError as error:
        raise FlownbError(f"{path} is not a readable notebook: {_damage(text, error)}") from None
    if not isinstance(notebook, dict) or not {"cells", "worksheets"} & notebook.keys():
        raise FlownbError(f"{path} is JSON but not a notebook: it has no cells.")
    if "cells" in notebook:
        return notebook["cells"]
    import nbformat  # Takes a second, so only the formats before version 4 pay for it.

    try:
        return nbformat.convert(nbformat.reader.reads(text), 4).cells  # type: ignore[no-untyped-call]
    except Exception as error:
        raise FlownbError(f"{path} is in an old notebook format and could not be converted: {error}") from None


def _damage(text: str, error: json.JSONDecodeError) -> str:
    if not text.strip():
        return "the file is empty."
    if re.search(r"^<{7} ", text, re.MULTILINE):
        return "it holds the markers of a merge conflict. Resolve the conflict first."
    cut_short = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
    cause = "is cut short" if cut_short else f"is invalid ({error.msg})"
    return f"its JSON {cause} at line {error.lineno}. Save it again, or restore it from git or .ipynb_checkpoints."


def jupytext_format(path: Path) -> dict[str, str]:
    """Jupytext's own reader for Quarto needs the Quarto program, and the fences are those of R Markdown."""
    suffix = path.suffix.lower()
    return {"extension": ".Rmd" if suffix in (".rmd", ".qmd") else suffix}


def _jupytext_cells(text: str, path: Path) -> Any:
    import jupytext

    try:
        return jupytext.reads(text, fmt=jupytext_format(path)).cells
    except Exception as error:
        raise FlownbError(f"jupytext could not read {path}: {error}") from None
