"""The one table of commands, and the one parser, behind `%flow` and `flownb`."""

from __future__ import annotations

import argparse
import functools
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, Protocol

from flownb.model.errors import FlownbError, suggest
from flownb.views import hints

if TYPE_CHECKING:
    from flownb.api.dag import DAG
    from flownb.api.dagrun import DagRun

_MODULES = sorted(name[:-3] for name in os.listdir(os.path.dirname(__file__)) if name[0] != "_" and name[-3:] == ".py")


class Command(NamedTuple):
    """`run` returns a value to show. One whose `failed` is true fails the cell, or exits with 1.

    A command with `target="dag"` is about a DAG or several: in a shell it takes a file before its other arguments, it
    always takes `--dag`, and `Request.dag` finds the one meant. Each module of this package lists its own `COMMANDS`.
    """

    name: str
    help: str
    arguments: Callable[[argparse.ArgumentParser], object]
    run: Callable[[Request], Any]
    target: Literal["dag"] | None = "dag"


class Notebook(Protocol):
    """What a command can ask of the notebook that runs it."""

    @property
    def namespace(self) -> dict[str, Any]: ...

    def dags(self) -> Mapping[str, DAG]:
        """The DAGs in the kernel by id, the one last declared or opened last."""

    def adopt(self, dags: Mapping[str, DAG]) -> None:
        """Take in DAGs that were loaded from files, binding each to a variable."""

    def focus(self, dag_id: str) -> None:
        """Make commands that name no DAG mean this one, until another is declared or opened."""


class UsageError(FlownbError):
    """A command line that can't be parsed."""


class Request:
    """One call of a command. `notebook` is None on the CLI."""

    def __init__(
        self, command: Command, args: argparse.Namespace, notebook: Notebook | None, options: Collection[str]
    ) -> None:
        self.command = command
        self.args = args
        self.notebook = notebook
        self._options = options

    def execute(self) -> Any:
        """The command's result. Its hints, and those of an error, are in the syntax of the place that it came from."""
        with hints.read_in(self.place):
            return self.command.run(self)

    @property
    def place(self) -> hints.Place:
        import shlex

        file, dag_id = (vars(self.args).get(name) if self.command.target else None for name in ("file", "dag"))
        target = [*([shlex.quote(file)] if file else []), *(["--dag", dag_id] if dag_id else [])]
        return hints.Place("%flow" if self.notebook else "flownb", " ".join(target), tuple(self._options))

    def table(self, columns: dict[str, list[Any]]) -> Any:
        """A DataFrame in a notebook. In a shell, importing pandas would take most of the command's time."""
        if self.notebook:
            import pandas

            return pandas.DataFrame(columns)
        from flownb.views.tables import Table

        return Table(columns)

    def remark(self, text: str) -> None:
        """Say something beside the result, where it won't be taken for a part of it."""
        if not (self.notebook and self.args.json):
            print(text, file=sys.stdout if self.notebook else sys.stderr)

    @functools.cached_property
    def dags(self) -> Mapping[str, DAG]:
        """Those of the file, else of the kernel."""
        if self.notebook and not self.args.file:
            return self.notebook.dags()
        from flownb.compat.loader.load import load

        if "connection" not in self.args:
            return load(self.args.file, airflow=self.args.airflow)
        from flownb.providers.connection import using

        with using(*self.args.allow or (), connections=dict(self.args.connection or ())):  # For its top level.
            return load(self.args.file, airflow=self.args.airflow)

    @functools.cached_property
    def dag(self) -> DAG:
        """The one named by `--dag`; else a file's only DAG, or the kernel's latest that has the task named."""
        dags, name, where = self.dags, self.args.dag, self.args.file or "This kernel"
        if name:
            if name not in dags and self.notebook and hasattr(bound := self.notebook.namespace.get(name), "task_dict"):
                return bound  # type: ignore[return-value]
            if name not in dags:
                raise FlownbError(f"{where} has no DAG {name!r}.{suggest(name, dags) or _listing(dags)}")
            return dags[name]
        if not dags:
            raise FlownbError(f"{where} has no DAG." + ("" if self.args.file else " Declare one with %%dag NAME."))
        task = getattr(self.args, "task", None)
        having = [dag for dag in dags.values() if isinstance(task, str) and task in dag.task_dict] or list(
            dags.values()
        )
        if self.args.file and len(having) > 1:
            raise FlownbError(f"{where} has several DAGs: choose one with --dag.{_listing(dags)}")
        return having[-1]

    @functools.cached_property
    def run(self) -> DagRun:
        """The stored run that the options of `stored_run_arguments` mean."""
        from flownb.source import history

        named, date = self.args.run, self.args.date
        current = None if named or date else history.latest_run(self.dag)
        return self.dag.get_run(current.run_id if current else named, date)


def _listing(dags: Mapping[str, DAG]) -> str:
    return f" It has: {', '.join(list(dags)[:30])}." if dags else ""


@functools.cache
def commands() -> dict[str, Command]:
    return {command.name: command for command in _commands_in(_MODULES)}


def _find(name: str) -> Command | None:
    """The likeliest modules are tried first, since importing all would slow the start of every command."""
    in_turn = sorted(_MODULES, key=lambda module: (module != name, module != "run"))
    return next((command for command in _commands_in(in_turn) if command.name == name), None)


def _commands_in(modules: Sequence[str]) -> Iterator[Command]:
    for module in modules:
        yield from getattr(import_module(f"flownb.commands.{module}"), "COMMANDS", ())


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: Command, in_notebook: bool) -> None:
        # Without a width and a usage, argparse would import shutil and format the usage just to parse.
        formatter = functools.partial(argparse.HelpFormatter, width=100)
        prog = f"{'%flow' if in_notebook else 'flownb'} {command.name}"
        super().__init__(prog, "%(prog)s", command.help, formatter_class=formatter, allow_abbrev=False)
        self._command, self._in_notebook = command, in_notebook
        _add_arguments(self, command, in_notebook)

    def format_help(self) -> str:
        usual = argparse.ArgumentParser(self.prog, description=self.description)
        _add_arguments(usual, self._command, self._in_notebook)
        return usual.format_help()

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{self.prog} --help`.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise _HelpShown


class _HelpShown(Exception):
    pass


def parser_for(command: Command, in_notebook: bool) -> argparse.ArgumentParser:
    return _Parser(command, in_notebook)


def _add_arguments(parser: argparse.ArgumentParser, command: Command, in_notebook: bool) -> None:
    if command.target:
        what = "a DAG file, a notebook or a folder"
        parser.add_argument("--file", help=what) if in_notebook else parser.add_argument("file", help=what)
        parser.add_argument("--dag", metavar="ID", help="which DAG, if there are several")
        parser.add_argument("--airflow", metavar="VERSION", help="2 or 3, or a release such as 3.1")
    command.arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def parse(words: Sequence[str], notebook: Notebook | None = None) -> Request | None:
    """The request that a command line makes, or None if it asked for help, which has been printed."""
    if not words or words[0] in ("help", "-h", "--help"):
        if len(words) > 1:
            return parse([words[1], "--help"], notebook)
        program, table = "%flow" if notebook else "flownb", commands()
        rows = "".join(f"  {name:<13}{table[name].help}\n" for name in sorted(table))
        print(f"usage: {program} COMMAND …\n\n{rows}\n`{program} COMMAND --help` says more.")
        return None
    name, *rest = words
    if (command := _find(name)) is None:
        table = commands()
        raise UsageError(
            f"There is no command {name!r}.{suggest(name, table) or ' They are: ' + ', '.join(sorted(table))}"
        )
    parser = parser_for(command, notebook is not None)
    if notebook and command.target and rest:
        rest = [*_leading_option(rest, notebook), *rest]
    try:
        args, unknown = parser.parse_known_intermixed_args(rest)
    except _HelpShown:
        return None
    if unknown:
        parser.error(f"{name} does not take {unknown[0]!r}.{suggest(unknown[0], parser._option_string_actions)}")
    return Request(command, args, notebook, parser._option_string_actions)


def _leading_option(words: list[str], notebook: Notebook) -> list[str]:
    """In a notebook a DAG's id, or a file, may come first: `%flow run sales`, `%flow test sales total`."""
    first, dags = words[0], notebook.dags()
    is_alone = len(words) == 1 or words[1].startswith("-")
    if any(first in dag.task_dict for dag in dags.values()) and (first not in dags or is_alone):
        return []
    if first in dags or hasattr(notebook.namespace.get(first), "task_dict"):
        return ["--dag"]
    return ["--file"] if first.endswith((".py", ".ipynb", ".md", "/")) or os.path.isdir(first) else []
