"""Hints in the syntax of the place where they are read.

flownb writes its errors and notes for Python, as in `refresh=["extract"]`, and stores them so. A command or the graph
says where the reader is, and `reworded` then gives `--refresh extract`, or the name of a button.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from flownb.model import scope
from flownb.model.errors import FlownbError


class Place(NamedTuple):
    #: `%flow` or `flownb`. Empty in the graph.
    program: str
    #: The words that tell a command which DAG is meant.
    target: str = ""
    #: The options of the command that the reader gave.
    options: tuple[str, ...] = ()
    #: The command that those are for, if the reader did not type it.
    command: str = ""


GRAPH = Place("")
#: None in Python.
place: ContextVar[Place | None] = ContextVar("place", default=None)

_RENAMED = {"logical_date": "--date", "connections": "--connection", "dated": "--no-date", "variables": "--variable"}
_VALUE = r"""True|False|\d+|"[^"]*"|'[^']*'|\[[^\]]*\]|\{(?:[^{}]|\{[^{}]*\})*\}|\.\.\.|(?=[ .,]|$)"""
#: A line that is indented, and what stands between backticks, is the user's own code.
_QUOTED = r"^[ \t].*|`[^`\n]*`"


def in_task_cell(task_id: str, dag_id: str) -> Place:
    """A task cell, whose `--run` stands for `%flow test`."""
    options = ("--refresh", "--upstream", "--mock", "--allow", "--connection", "--callbacks", "--date", "--conf")
    return Place("%flow", dag_id, options, f"%flow test {dag_id} {task_id}")


@contextmanager
def read_in(where: Place | None) -> Iterator[None]:
    """What is shown in the block, and the error or the interrupt that ends it, is worded for this place."""
    with scope.holding(place, where):
        try:
            yield
        except (FlownbError, KeyboardInterrupt) as error:
            if error.args and isinstance(error.args[0], str):
                error.args = (reworded(error.args[0]), *error.args[1:])
            raise


def reworded(text: str) -> str:
    """`text` must be flownb's own."""
    where = place.get()
    return text if where is None else _reworded(text, where)


@functools.lru_cache(maxsize=64)
def _reworded(text: str, where: Place) -> str:
    """Each test of a task repeats the notes of the last."""
    rules = _for_commands(where) if where.program else _FOR_THE_GRAPH
    for pattern, replacement in rules.items():
        text = _replaced(pattern, replacement, text)
    return re.sub(r"`flownb (?=clean|connections|variables)", "`%flow ", text) if where.program == "%flow" else text


def reworded_error(error: str) -> str:
    """A task's error, as `Kind: message`. Only flownb's own kinds are reworded."""
    kinds = [FlownbError]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return reworded(error) if any(error.startswith(f"{kind.__name__}: ") for kind in kinds) else error


def variable_of(dag: object) -> str:
    """What the user calls a DAG in Python."""
    variables = (name for name, value in vars(sys.modules["__main__"]).items() if value is dag)
    return next((name for name in variables if not name.startswith("_")), "dag")


_Rules = dict[str, Callable[[re.Match[str]], str]]
_TEST = r'\w+\.test_task\("(?P<task>[^"]+)", (?P<rest>.*?upstream=True)\)'
_CLEAR = r'clear\("(?P<task>[^"]+)"\)\.resume\(\)'
_FOR_THE_GRAPH: _Rules = {
    _TEST: lambda found: "press Run up to here.",
    _CLEAR: lambda found: f"select {found['task']} and press Run from here",
    r'refresh=\["(?P<task>[^"]+)"\]': lambda found: f"select {found['task']} and press Test this task",
}


def _for_commands(where: Place) -> _Rules:
    keywords = rf"(?P<name>[a-z_]+)=(?P<value>{_VALUE})"
    alone_or_in_call = rf"(?P<call>(?:run|resume)\()?(?P<keywords>{keywords})(?(call)\))"

    def command(name: str, *words: str) -> str:
        return " ".join(filter(None, [where.program, name, where.target, *words]))

    def options(text: str) -> str:
        return " ".join(_option(found["name"], found["value"]) for found in re.finditer(keywords, text))

    def own_options(found: re.Match[str]) -> str:
        given = options(found["keywords"])
        return f"{where.command} {given}".strip() if given.split()[0] in where.options else found[0]

    return {
        _TEST: lambda found: command("test", found["task"], options(found["rest"])),
        _CLEAR: lambda found: f"{command('clear', found['task'])}, then {command('resume')}",
        r'\w+\.get_run\("(?P<run>[^"]+)"\)\.resume\(\)': lambda found: command("resume", "--run", found["run"]),
        r" \([a-z_]+=(?:True)?\)": lambda found: "",  # It follows the option, which is enough here.
        rf'(?<= )(?P<keywords>logical_date="[^"]*"(?:, conf=(?:{_VALUE}))?)': own_options,
        rf"(?<= )(?!conf=){alone_or_in_call}(?: \(--[a-z-]+\))?": own_options,
    }


def _replaced(pattern: str, replacement: Callable[[re.Match[str]], str], text: str) -> str:
    either = re.compile(f"(?P<quoted>{_QUOTED})|{pattern}", re.MULTILINE)
    return either.sub(lambda found: found["quoted"] or replacement(found), text)


@functools.lru_cache(maxsize=256)
def _option(name: str, value: str) -> str:
    import ast
    import json
    import shlex

    option = _RENAMED.get(name, f"--{name.replace('_', '-')}")
    try:
        given = ast.literal_eval(value.replace("…", "..."))
    except (SyntaxError, ValueError):
        return option
    if isinstance(given, bool) or given is ...:
        return option
    if name in ("conf", "xcoms"):
        return f"{option} {shlex.quote(json.dumps(given))}" if name == "conf" else option
    if isinstance(given, dict):
        pairs = [f"{option} {key}={'…' if item is ... else item}" for key, item in given.items()]
        return " ".join(pairs) or f"{name}={value}"
    return f"{option} {','.join(given) if isinstance(given, list) else given}"
