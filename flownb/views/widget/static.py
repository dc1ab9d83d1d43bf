"""The graph as a picture that is replaced when it changes: for batch runs, and for front ends without the widget."""

import time
import uuid

from flownb.views import frontend
from flownb.views.request import Request
from flownb.views.widget import live
from flownb.views.widget.view_model import ViewModel

_SECONDS_APART = 0.15


class StaticView:
    def __init__(self, view_model: ViewModel) -> None:
        self.view_model = view_model
        self._display_id = ""
        self._is_batch = False
        self._shown: dict[str, str] = {}
        self._sent = 0.0

    @classmethod
    def show(cls, request: Request) -> None:
        with live.lock:
            view = live.view_for(request, cls)
            view._is_batch = frontend.mode() == "batch"
            # A batch run leaves a document that is read from the top, so there only the newest picture follows.
            if view._is_batch or not view._display_id:
                view._display_id = uuid.uuid4().hex
            view._shown = view.view_model.bundle()
            frontend.publish(view._shown, view._display_id)

    def redraw(self, after_cell: bool = False) -> None:
        is_soon = self.view_model.tracker.running() and time.monotonic() < self._sent + _SECONDS_APART
        # A batch runner drops whatever does not come from the running cell.
        if not self._display_id or (not after_cell and (self._is_batch or is_soon)):
            return
        if (bundle := self.view_model.bundle()) != self._shown:
            self._shown, self._sent = bundle, time.monotonic()
            frontend.publish(bundle, self._display_id, update=True)
