"""Commands that draw a DAG or its runs."""

from __future__ import annotations

from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Any

from flownb.commands import options
from flownb.commands.table import Command, Request
from flownb.model.errors import FlownbError


def _output_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.svg", help="write it as a picture")


def _run_arguments(parser: ArgumentParser) -> None:
    _output_arguments(parser)
    options.stored_run_arguments(parser)


def _graph_arguments(parser: ArgumentParser) -> None:
    _run_arguments(parser)
    parser.add_argument("--whole", action="store_true", help="with -o, neither fold nor cut a large DAG")
    sides = parser.add_mutually_exclusive_group()
    sides.add_argument("--upstream-of", metavar="TASK", help="only this task and those before it")
    sides.add_argument("--downstream-of", metavar="TASK", help="only this task and those after it")


def _draw(chart: str | None, request: Request) -> Any:
    from flownb.views import frontend
    from flownb.views.display import display
    from flownb.views.widget.view_model import ViewModel

    given = vars(request.args)
    run = request.run if given.get("run") or given.get("date") else None
    wanted = request.dag._request(run, given.get("upstream_of"), given.get("downstream_of"), chart)
    output: Path | None = given["output"]
    if given.get("whole") and output is None:
        raise FlownbError("--whole is for a picture in a file. Add -o FILE.svg.")
    if output is None and not given["json"] and frontend.mode() != "text":
        return display(wanted)
    view_model = ViewModel(wanted).refreshed()
    if output is None:
        return view_model.facts() if given["json"] else _Text(view_model.text(most=None))
    if given.get("whole"):
        view_model.navigator.show_whole()
    _write(output, view_model.picture())
    notice = "" if chart else view_model.navigator.drawn()[0].notice
    notice += " --whole draws every task." if notice and not wanted.focus else ""
    return {"output": str(output), "notice": notice} if given["json"] else _Text(f"Wrote {output}. {notice}".strip())


class _Text(str):
    """IPython shows it without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _write(path: Path, picture: str) -> None:
    if path.suffix.lower() != ".svg":
        raise FlownbError(f"The picture is an SVG, so give a name that ends in .svg, not {path.name!r}.")
    try:
        path.expanduser().parent.mkdir(parents=True, exist_ok=True)
        path.expanduser().write_text(picture, encoding="utf-8")
    except OSError as error:
        raise FlownbError(f"{path} can't be written: {error.strerror}.") from None


COMMANDS = [
    Command("graph", "Draw a DAG with the states of its latest run", _graph_arguments, partial(_draw, None)),
    Command("grid", "Show the latest runs by tasks", _output_arguments, partial(_draw, "Grid")),
    Command("gantt", "Show when each task of a run ran", _run_arguments, partial(_draw, "Gantt")),
    Command(
        "durations", "Show how long tasks took over the latest runs", _output_arguments, partial(_draw, "Durations")
    ),
]
