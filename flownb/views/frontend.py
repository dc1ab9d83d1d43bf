"""What is showing our output, and so which form it should take."""

import sys
import threading
from collections.abc import Mapping
from typing import Any, Literal

from flownb import project
from flownb.model.errors import FlownbError

Mode = Literal["widget", "static", "batch", "text"]


def mode() -> Mode:
    """`batch` is a notebook that a program such as papermill is running, so that nobody is there to use a widget."""
    request = _request()
    if request is None:
        return "text"
    choice = str(project.setting("graph") or "auto").strip().lower()
    if choice not in ("auto", "widget", "static"):
        raise FlownbError(f"The setting graph (FLOWNB_GRAPH) is {choice!r}. Use auto, widget or static.")
    if choice == "widget":
        return "widget"
    if request.get("content", {}).get("allow_stdin") is False:
        return "batch"
    return "static" if choice == "static" else "widget"


def shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def event_loop() -> Any:
    """A Jupyter kernel's loop, whose callbacks run between cells. None if nothing that they showed would be seen."""
    is_attended = (_request() or {}).get("content", {}).get("allow_stdin")  # Every cell asks, so that comes first.
    return shell().kernel.io_loop if is_attended or mode() not in ("text", "batch") else None


def is_in_cell() -> bool:
    """Whether the caller is the code of a cell, rather than a thread or the answer to a click."""
    is_executing = (_request() or {}).get("header", {}).get("msg_type") == "execute_request"
    return is_executing and threading.current_thread() is threading.main_thread()


def running_cell() -> tuple[str, str]:
    """What tells the running cell from others (its id, else its code), and this run of it from its other runs."""
    request = _request() or {}
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code", "")
    return cell, request.get("header", {}).get("msg_id", "")


def publish(bundle: Mapping[str, Any], display_id: str | None = None, update: bool = False) -> None:
    from IPython.display import publish_display_data

    transient = {"display_id": display_id} if display_id else None
    publish_display_data(dict(bundle), transient=transient, update=update)  # type: ignore[no-untyped-call]


def _request() -> Mapping[str, Any] | None:
    """The message that a Jupyter kernel is answering. None outside of one."""
    kernel = getattr(shell(), "kernel", None)
    return None if kernel is None else kernel.get_parent() or {}
