"""How the kernel speaks to the extension.

Messages are numbered, and most hold only what has changed. Each of the extension's questions has the number of the last
one that it `heard` with none missing before it. If that is not the latest, the answer has the `whole` of what it keeps.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flownb.source import kernel
from flownb.views.widget import live

TYPE = "application/vnd.flownb.notebook+json"


class Channel:
    def __init__(self) -> None:
        #: That of the latest message.
        self.number = 0

    def send(self, message: Mapping[str, Any]) -> None:
        """As an update to a display that no cell has, which other front ends pass over. Any thread may call this."""
        own = kernel.shell().kernel
        with live.lock:
            self.number += 1
            data = {TYPE: {**message, "number": self.number}}
            content = {"data": data, "metadata": {}, "transient": {"display_id": "flownb-extension"}}
            own.session.send(own.iopub_socket, "update_display_data", content, parent=own.get_parent())
