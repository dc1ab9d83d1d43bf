"""What becomes of magics and `!` lines, which a task can't hold."""

from __future__ import annotations

import ast
import re

from flownb import syntax_tree
from flownb.model.errors import FlownbError
from flownb.source.edits import Edits
from flownb.source.ipython_syntax import magic_of
from flownb.source.literals import text_literal

# These change nothing that a task computes, so they stay as they are, in plain cells.
_SHOWING = re.compile(
    r"%%(html|HTML|markdown|latex|svg|javascript|js|timeit)\b.*|\?.*|[%\w.*]+\?\??"
    r"|%?(matplotlib|config|(re)?load_ext|autoreload|aimport|watermark|timeit|whos?|pwd|lsmagic|xmode|history|pinfo2?|env$)(\s.*|$)"
    r"|[!%]?\s*(\S*python3? -m |\{sys.executable\} -m |uv )?(pip3?|conda|mamba)\s.*"
)
_LOOKING_PROGRAM = re.compile(
    r"[!%]?\s*(ls|dir|cat|head|tail|wc|pwd|echo|grep|du|df|file|tree|cut|which|date|nvidia-smi|python3? (-V|--version))"
    r"(\s[^>;&`]*|$)"
)
_OURS = re.compile(r"%%?(task|dag)\b")


def only_shows(command: str) -> bool:
    looks = all(_LOOKING_PROGRAM.fullmatch(part) for part in command.split("|")) and "$(" not in command
    return looks or _SHOWING.fullmatch(command) is not None


def as_python(edits: Edits, statements: list[ast.stmt], where: str, hint: str) -> str:
    """The text of `edits`, with each shell line as a call of `subprocess.run`. Any other magic is refused."""
    for node in (node for statement in statements for node in syntax_tree.walk(statement)):
        if isinstance(node, ast.Assign) and (command := magic_of(node.value)):
            raise refusal(where, command, hint)
        if isinstance(node, ast.Expr) and (command := magic_of(node)):
            if not command.startswith("!") or re.search(r"[${]|^!!", command):  # IPython fills in variables.
                raise refusal(where, command, hint)
            call = f"subprocess.run({text_literal(command[1:].strip())}, shell=True, check=False)"
            edits.replace(node, f"import subprocess; {call};")
    return edits.result()


def refusal(where: str, command: str, hint: str) -> FlownbError:
    if _OURS.match(command):
        return FlownbError(f"{where} has `{command}`: the notebook is a pipeline already.")
    return FlownbError(f"{where} has `{command}`, which only IPython can run. Write it in Python. {hint}")
