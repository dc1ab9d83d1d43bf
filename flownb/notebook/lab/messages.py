"""How the kernel speaks to the extension."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flownb.source import kernel

TYPE = "application/vnd.flownb.notebook+json"


def send(message: Mapping[str, Any]) -> None:
    """As an update to a display that no cell has, which every other front end passes over. Any thread may call this."""
    own = kernel.shell().kernel
    content = {"data": {TYPE: message}, "metadata": {}, "transient": {"display_id": "flownb-extension"}}
    own.session.send(own.iopub_socket, "update_display_data", content, parent=own.get_parent())
