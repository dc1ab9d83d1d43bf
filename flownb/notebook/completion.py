"""Tab completion on the magics' lines: commands, options, DAG ids, task ids and paths."""

from __future__ import annotations

import glob
import os
import re
from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher

from flownb.commands import table
from flownb.notebook.tracking.session import Session
from flownb.source import magic_lines

_LINE = re.compile(r"\s*(%flow|%%task|%%?dag)\s(.*)")
_TAKE_TASKS = frozenset({"--after", "--refresh", "--mock"})


def register(shell: Any, session: Session) -> None:
    def match(context: CompletionContext) -> dict[str, Any]:
        line = _LINE.fullmatch(context.text_until_cursor)
        if not line:
            return {"completions": [], "suppress": False}
        *before, typed = re.split(r"[\s,]+", line[2])
        found = [word for word in candidates(session, line[1], line[2], before, typed) if word.startswith(typed)]
        # IPython replaces only its own idea of the last word, which a dash or a comma ends.
        kept = len(typed) - len(context.token)
        return {"completions": [SimpleCompletion(word[kept:], type="param") for word in found], "suppress": bool(found)}

    shell.Completer.custom_matchers.append(context_matcher(identifier="flownb", priority=100)(match))


def candidates(session: Session, magic: str, line: str, before: list[str], typed: str) -> Iterable[str]:
    """The words that may follow `before` on a magic's line."""
    commands = table.commands()
    parser: ArgumentParser = magic_lines.task_parser() if magic == "%%task" else magic_lines.dag_parser()
    if magic == "%flow":
        if not before or before[0] not in commands:
            return commands
        parser = table.parser_for(commands[before[0]], in_notebook=True)
    if typed.startswith("-"):
        return parser._option_string_actions
    dags = session.dags()
    named = [dags[word] for word in before if word in dags] or dags.values()
    task_ids = [task_id for dag in named for task_id in dag.task_dict]
    previous = re.split(r"\s+", line)[-2:][0]
    if previous in _TAKE_TASKS:
        return task_ids
    if previous == "--dag" or (magic.endswith("dag") and not before):
        return dags
    if previous == "--file" or (magic == "%flow" and before == ["open"]):
        return _paths(typed)
    action = parser._option_string_actions.get(previous) if before else None
    if action and action.nargs != 0:
        return map(str, action.choices or ())
    if magic != "%flow":
        return task_ids if magic == "%%task" and not before else ()
    takes_task = any(action.dest == "task" for action in parser._actions)
    return [*(dags if len(before) == 1 and commands[before[0]].target else ()), *(task_ids if takes_task else ())]


def _paths(typed: str) -> Iterable[str]:
    """The folders, DAG files and notebooks whose path starts with `typed`."""
    expanded = os.path.expanduser(typed)
    for path in sorted(glob.glob(f"{glob.escape(expanded)}*")):
        spelled = typed + path.removeprefix(expanded)
        if os.path.isdir(path) and not path.endswith("__pycache__"):
            yield f"{spelled}/"
        elif path.endswith((".py", ".ipynb", ".md")):
            yield spelled
