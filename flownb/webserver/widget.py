"""The widget that carries the dashboard's requests between a notebook's output and its kernel."""

from typing import Any

import anywidget

from flownb.store import audit
from flownb.store.users import Role
from flownb.webserver import assets
from flownb.webserver.access import Visitor
from flownb.webserver.dashboard import Dashboard


class DashboardWidget(anywidget.AnyWidget):
    _esm = assets.SCRIPT
    _css = assets.STYLE

    def __init__(self, dashboard: Dashboard) -> None:
        super().__init__()
        self._dashboard = dashboard
        self._visitor = Visitor(audit.local_user(), Role.OPERATOR, is_owner=True)
        self.on_msg(self._receive)

    def _receive(self, _widget: object, request: dict[str, Any], _buffers: object) -> None:
        reply = {"message": "The kernel failed. Jupyter's log says why."}
        try:
            reply = self._dashboard.answer(self._visitor, request)._asdict()
        finally:  # The browser waits for each reply before it asks again.
            self.send({"id": request.get("id"), **reply})
