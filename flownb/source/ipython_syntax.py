"""A cell's text as Python, line for line, without importing IPython."""

import ast
import re
import textwrap

# What stands in for a magic or a shell line: `__magic__("!ls")`.
MAGIC = "__magic__"
ESCAPED = re.compile(r"(?P<indent>\s*)(?P<target>[\w.\[\]\"', ()*]+=\s*)?(?P<command>(?:!|%[a-zA-Z]).*)")
HELP = re.compile(r"(?P<indent>\s*)(?P<target>)(?P<command>\?.*|[%\w.*]+\?\??\s*)")
AUTOMAGIC = re.compile(r"(?P<indent>\s*)(?P<target>)(?P<command>(?:pip|conda|cd|ls|cat|load_ext|matplotlib|flow)\s.*)")
# Cell magics whose body is ordinary Python, run in the notebook's namespace.
TRANSPARENT = re.compile(r"%%(time|capture|prun|debug|px)\b")


def split_cell_magic(source: str) -> tuple[str, str]:
    """The cell's `%%` line, if any, and its text with that line left blank."""
    blank = source[: len(source) - len(source.lstrip())].count("\n")
    if not source.lstrip().startswith("%%"):
        return "", source
    line, _, body = source.lstrip().partition("\n")
    body = "\n" * (blank + 1) + body
    return split_cell_magic(body) if TRANSPARENT.match(line) else (line.strip(), body)


def parse(source: str) -> tuple[str, ast.Module]:
    """The text with stand-ins for magics and shell lines, and its tree. Raises SyntaxError.

    Only lines that Python's parser stumbles on are touched, so a `%` or `!` inside a string or brackets is safe.
    """
    if source.lstrip("\n")[:1] in (" ", "\t"):
        source = textwrap.dedent(source)
    while True:
        try:
            return source, ast.parse(source)
        except SyntaxError as error:
            lines, at = source.split("\n"), (error.lineno or 1) - 1
            found = at < len(lines) and (
                ESCAPED.fullmatch(lines[at]) or HELP.fullmatch(lines[at]) or AUTOMAGIC.fullmatch(lines[at])
            )
            if not found:
                raise
            command, last = found["command"], at
            while command.endswith("\\") and last + 1 < len(lines):
                last += 1
                command, lines[last] = command[:-1] + lines[last], ""
            lines[at] = found["indent"] + (found["target"] or "") + _as_python(command.strip())
            source = "\n".join(lines)


def _as_python(command: str) -> str:
    name, _, rest = command.partition(" ")
    if name == "%time" and rest:
        return rest.strip()
    if name in ("%env", "%set_env") and (setting := re.fullmatch(r"(\w+)\s*[= ]\s*(.*)", rest.strip())):
        return f"import os; os.environ[{setting[1]!r}] = {setting[2]!r}"
    return f"{MAGIC}({command!r})"


def magic_of(node: ast.AST) -> str | None:
    """The magic or shell line that a node stands in for."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[ast.Constant(value=str(command))]) if name == MAGIC:
            return command
        case ast.Expr(value=value):
            return magic_of(value)
    return None
