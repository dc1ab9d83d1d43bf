"""The cells on screen, which our JupyterLab extension puts in the metadata of its requests.

    {"page": "b1f0", "notebook": "77ac", "version": 8, "order": ["a", "b"], "cells": {"b": ["code", "x = 1"]}}

Version 1 has every cell. Each later one has those that changed, and `order` if that did. A request with no news has
only the version.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flownb.source import cells


class News(NamedTuple):
    #: Whether cells came, went or moved.
    is_rearranged: bool
    #: The text of the cells that were edited, by id.
    edited: dict[str, str]


@dataclass
class _Page:
    """One notebook in one tab of a browser."""

    version: int = 0
    order: list[str] = field(default_factory=list)
    cells: dict[str, list[str]] = field(default_factory=dict)


class LiveCells:
    """A notebook may be open in two tabs, and the one that spoke last counts. Notebooks that share a kernel add up."""

    def __init__(self) -> None:
        self._pages: dict[str, _Page] = {}
        self._notebooks: dict[str, _Page] = {}
        #: A message was lost, as when an error aborts the requests behind it, and the extension has to start again.
        self.is_behind = False

    def __bool__(self) -> bool:
        return bool(self._notebooks)

    def receive(self, message: Mapping[str, Any]) -> News:
        is_whole = message["version"] == 1 and "order" in message
        page = _Page() if is_whole else self._pages.get(message["page"], _Page(-1))
        self.is_behind = message["version"] != page.version + ("cells" in message)
        if self.is_behind:
            return News(False, {})
        changed = message.get("cells", {})
        is_rearranged = "order" in message or self._notebooks.get(message["notebook"]) is not page
        is_rearranged = is_rearranged or any(page.cells[key][0] != kind for key, (kind, _) in changed.items())
        page.version = message["version"]
        page.cells |= changed
        if "order" in message:
            page.order = message["order"]
            page.cells = {key: page.cells[key] for key in page.order}
        self._pages[message["page"]] = self._notebooks[message["notebook"]] = page
        return News(is_rearranged, {key: text for key, (kind, text) in changed.items() if kind == "code"})

    def cells(self, file: str) -> list[cells.Cell]:
        found = {key: page.cells[key] for page in self._notebooks.values() for key in page.order}
        return [
            cells.Cell(text, number, kind, key, file)
            for number, (key, (kind, text)) in enumerate(found.items(), 1)
            if kind != "raw"
        ]
