"""A request in the form that suits the front end. Widget code is imported only for a widget."""

from flownb.views import frontend
from flownb.views.request import Request
from flownb.views.widget.view_model import ViewModel


def display(request: Request) -> None:
    mode = frontend.mode()
    if mode == "widget":
        from flownb.views.widget.widget import GraphView

        frontend.publish(GraphView.of(request)._repr_mimebundle_())
    elif mode == "text":
        print(as_text(request))
    else:
        from flownb.views.widget.static import StaticView

        StaticView.show(request)


def as_text(request: Request) -> str:
    return ViewModel(request).refreshed().text()
