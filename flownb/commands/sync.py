"""`edit`, `save` and `sync`."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

from flownb.commands import options
from flownb.commands.table import Command, Request
from flownb.model.errors import FlownbError


def _require_notebook(request: Request) -> None:
    if not request.notebook or getattr(request.args, "file", None):
        raise FlownbError("Tasks are edited in a notebook: %flow open FILE, then %flow edit TASK and %flow save.")


def _edit_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", help="a task of an opened file")
    parser.add_argument("--call", action="store_true", help="edit the statement that makes the task, not its function")


def _edit(request: Request) -> Any:
    from flownb.editing.task_edits import edit
    from flownb.source import kernel

    _require_notebook(request)
    task_id, call = request.args.task, request.args.call
    found = edit(request.dag, task_id, call=call)
    line = f"%%edit {task_id} --dag {request.dag.dag_id}{' --call' * call} --from {found.checksum}"
    kernel.shell().set_next_input(f"{line}\n{found.code}")
    return f"The new cell has the code at {found.place}. Run it to try a change."


def _save_arguments(parser: ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--diff", action="store_true", help="write nothing, and show the changes")
    either.add_argument("--discard", action="store_true", help="write nothing, and go back to the files' own code")


def _save(request: Request) -> Any:
    from flownb.editing.task_edits import pending, save

    _require_notebook(request)
    if not request.args.discard:
        return save(diff=request.args.diff)
    edits = pending()
    for each in edits:
        each.discard()
    return f"Discarded the edits of {', '.join(each.task_id for each in edits) or 'no task'}."


def _sync_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--out", "--output", metavar="FILE", required=True, help="the exported file that was edited")
    add("--diff", action="store_true", help="write nothing, and show how the cells would change")
    add("--written-for", metavar="2|3", help="as for export")
    add("--allow", type=options.comma_list, action="extend", default=[], metavar="RULE", help="as for export")


def _sync(request: Request) -> Any:
    from flownb.editing.sync import sync
    from flownb.source import kernel

    args = request.args
    if not (notebook := args.file or kernel.saved_notebook()):
        raise FlownbError("The front end has not said which notebook this is. Name it: %flow sync NOTEBOOK -o FILE")
    return sync(
        notebook, args.out, args.airflow, dag=args.dag, written_for=args.written_for, allow=args.allow, diff=args.diff
    )


COMMANDS = [
    Command("edit", "Put a task of an opened file in a new cell", _edit_arguments, _edit),
    Command("save", "Write the edited tasks back to their files", _save_arguments, _save, None),
    Command("sync", "Carry hand edits of an exported file back into the notebook", _sync_arguments, _sync),
]
