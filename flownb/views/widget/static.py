"""The graph as a picture that is replaced when it changes: for batch runs, and for front ends without the widget."""

import time
import uuid

from flownb.views import frontend
from flownb.views.request import Request
from flownb.views.widget import live
from flownb.views.widget.view_model import Subject

_SECONDS_APART = 0.15


class Still:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._display_id = ""
        self._is_batch = False
        self._shown: dict[str, str] = {}
        self._sent = 0.0

    @classmethod
    def show(cls, request: Request) -> None:
        with live.lock:
            still = live.view_for(request, cls)
            still._is_batch = frontend.mode() == "batch"
            # A batch run leaves a document that is read from the top, so there only the newest picture follows.
            if still._is_batch or not still._display_id:
                still._display_id = uuid.uuid4().hex
            still._shown = still.subject.bundle()
            frontend.publish(still._shown, still._display_id)

    def redraw(self, after_cell: bool = False) -> None:
        is_soon = self.subject.tracker.running() and time.monotonic() < self._sent + _SECONDS_APART
        # A batch runner drops whatever does not come from the running cell.
        if not self._display_id or (not after_cell and (self._is_batch or is_soon)):
            return
        if (bundle := self.subject.bundle()) != self._shown:
            self._shown, self._sent = bundle, time.monotonic()
            frontend.publish(bundle, self._display_id, update=True)
