"""A progress bar: in a notebook an output that is replaced, in a terminal one line."""

import sys
import time
import uuid
from collections import Counter

from flownb.views import frontend
from flownb.views.html import tag

_SECONDS_APART = 0.2
_WIDTH = 30


class Progress:
    def __init__(self, title: str, total: int, shown: bool, unit: str = "runs") -> None:
        self._title, self._total, self._states = title, total, Counter[str]()
        self._unit, mode = unit, frontend.mode()
        self._in_notebook = shown and mode != "text"
        self._is_shown = self._in_notebook or (shown and sys.stderr.isatty())
        # A batch runner keeps every message, and nobody is watching it.
        self._is_live = self._is_shown and mode != "batch"
        self._display_id, self._drawn = "", 0.0

    def __enter__(self) -> "Progress":
        if self._is_live:
            self._draw()
        return self

    def add(self, state: str = "") -> None:
        """Count one as done. Any states are listed beside the bar."""
        self._states[state] += 1
        if self._is_live and time.monotonic() - self._drawn > _SECONDS_APART:
            self._draw()

    def __exit__(self, *error: object) -> None:
        if self._is_shown:
            self._draw(end="\n")

    def _draw(self, end: str = "") -> None:
        self._drawn, done = time.monotonic(), self._states.total()
        counts = "".join(f", {count:,} {state}" for state, count in sorted(self._states.items()) if state)
        text = f"{self._title}: {done:,} of {self._total:,} {self._unit}{counts}"
        if self._in_notebook:
            bar = tag("progress", value=done, max=self._total, style="width:240px;vertical-align:middle")
            is_update, self._display_id = bool(self._display_id), self._display_id or uuid.uuid4().hex
            frontend.publish({"text/html": tag("div", bar, " ", text), "text/plain": text}, self._display_id, is_update)
        else:
            print(f"\r{'█' * (_WIDTH * done // self._total):·<{_WIDTH}} {text}", end=end, file=sys.stderr, flush=True)
