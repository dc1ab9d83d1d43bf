"""A request in the form that suits the front end. The code that draws is imported only when it is needed."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from flownb.views import frontend
from flownb.views.request import Request


def display(request: Request) -> None:
    mode = frontend.mode()
    if mode == "widget":
        from flownb.views.widget.widget import GraphView

        frontend.publish(GraphView.of(request).bundle())
    elif mode == "text":
        print(as_text(request))
    else:
        from flownb.views.widget.static import StaticView

        StaticView.show(request)


@contextmanager
def showing(request: Request) -> Iterator[None]:
    """In a notebook, show it while the block runs. What is saved with the notebook is how it looked at the end."""
    if frontend.mode() != "widget":
        if frontend.mode() != "text":
            display(request)  # A picture is replaced as it changes.
        yield
        return
    from flownb.views.widget.widget import GraphView

    view, display_id = GraphView.of(request), uuid.uuid4().hex
    frontend.publish(view.bundle(), display_id)
    try:
        yield
    finally:
        frontend.publish(view._repr_mimebundle_(), display_id, update=True)


def as_text(request: Request) -> str:
    from flownb.views.widget.view_model import ViewModel

    return ViewModel(request).refreshed().text()
