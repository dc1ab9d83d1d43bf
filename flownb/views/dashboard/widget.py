"""The dashboard as a notebook's output."""

from typing import Any

import anywidget

from flownb.views.dashboard.pages import SCRIPT, STYLE, Dashboard, ReadOnly


class DashboardWidget(anywidget.AnyWidget):
    _esm = SCRIPT
    _css = STYLE

    def __init__(self, dashboard: Dashboard) -> None:
        super().__init__()
        self._dashboard = dashboard
        self.on_msg(self._hear)

    def _hear(self, _widget: object, request: dict[str, Any], _buffers: object) -> None:
        try:
            answer = self._dashboard.answer(request)
        except ReadOnly as error:
            answer = self._dashboard.answer({"place": request.get("place")}) | {"notice": str(error)}
        self.send({"id": request.get("id"), **answer})
