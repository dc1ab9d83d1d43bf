"""The way from `DAG`, `DagRun` and `TaskInstance` to the views, which are imported only when something is shown."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from flownb.model.errors import FlownbError

if TYPE_CHECKING:
    from flownb.api.dag import DAG
    from flownb.model.records import RunRecord
    from flownb.views.request import Actions, Request
    from flownb.views.widget.widget import GraphView


def request(
    dag: DAG,
    actions: Actions,
    run: RunRecord | None = None,
    upstream_of: str | None = None,
    downstream_of: str | None = None,
    chart: str | None = None,
) -> Request:
    """What a view is asked to draw."""
    from flownb.views.request import Request

    if upstream_of is not None and downstream_of is not None:
        raise FlownbError("Give upstream_of or downstream_of, not both.")
    whole = Request(dag, actions, run, None, chart)
    if upstream_of is not None:
        return whole._replace(focus=(dag.get_task(upstream_of).task_id, "upstream"))
    if downstream_of is not None:
        return whole._replace(focus=(dag.get_task(downstream_of).task_id, "downstream"))
    return whole


def widget(asked: Request) -> GraphView:
    from flownb.views.widget.widget import GraphView

    return GraphView.of(asked)


def pretty(value: object, printer: Any, text: Callable[[], str]) -> None:
    """For IPython's `_repr_pretty_`: the text, unless the value is inside a list or a dict."""
    printer.text(repr(value) if len(printer.stack) > 1 else text())
