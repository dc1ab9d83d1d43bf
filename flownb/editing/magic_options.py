"""Changes the options on a `%%dag` or `%%task` line as someone changed the arguments that it was exported to."""

from __future__ import annotations

import ast
import json
import re
import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from flownb import syntax_tree
from flownb.source import magic_lines

_MAGIC = re.compile(r"\s*%%?(dag|task)\s")
_VALUE = r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|[^\s"'])+"""
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def changed_line(line: str, old: ast.AST, new: ast.AST) -> str | None:
    """None if it is no such line, or if an argument that changed has no option."""
    if not (magic := _MAGIC.match(line)):
        return None
    parser = magic_lines.dag_parser() if magic[1] == "dag" else magic_lines.task_parser()
    actions = {action.dest: action for action in parser._actions if action.option_strings}
    before, after = dict(_arguments(old)), dict(_arguments(new))
    changed = [name for name in before | after if _dump(before.get(name)) != _dump(after.get(name))]
    if not changed or not actions.keys() >= set(changed):
        return None
    for name in changed:
        options, takes_value = list(actions[name].option_strings), actions[name].nargs != 0
        try:
            text = "".join(f" {word}" for word in _words(options, _value(after[name]))) if name in after else ""
        except (ValueError, TypeError):
            return None
        given = re.compile(rf"\s+(?:{'|'.join(options)})" + (rf"(?:=|\s+){_VALUE}" if takes_value else r"(?!\S)"))
        place = given.search(line) or re.search(r"""\s+#[^"']*$|\s*$""", line)
        at = place.start() if place else len(line)
        line = line[:at] + text + given.sub("", line[at:])
    return line


def _arguments(tree: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """The keywords of the outermost call, with the items of `default_args` among them."""
    call = next((node for node in syntax_tree.walk(tree) if isinstance(node, ast.Call)), None)
    for keyword in call.keywords if call else ():
        if keyword.arg == "default_args" and isinstance(defaults := keyword.value, ast.Dict):
            yield from zip((str(getattr(key, "value", "")) for key in defaults.keys), defaults.values, strict=True)
        else:
            yield str(keyword.arg), keyword.value


def _dump(node: ast.expr | None) -> str | None:
    return ast.dump(node) if node else None


def _value(node: ast.expr) -> Any:
    """Raises ValueError for what is not written out."""
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    name = ast.unparse(node.func).rpartition(".")[2]
    if name.endswith("Timetable") and node.args:
        return _value(node.args[0])
    if name not in ("timedelta", "datetime"):
        raise ValueError(name)
    keywords = {str(each.arg): ast.literal_eval(each.value) for each in node.keywords if each.arg != "tz"}
    return (timedelta if name == "timedelta" else datetime)(*map(ast.literal_eval, node.args), **keywords)


def _words(options: list[str], value: Any) -> list[str]:
    match value:
        case bool():
            return [options[0] if value else options[-1]]
        case dict():
            return [word for name, item in value.items() for word in _words(options, f"{name}={json.dumps(item)}")]
        case list():
            return _words(options, ",".join(value)) if value else []
        case timedelta():
            unit = next((unit for unit, size in _UNITS.items() if value.total_seconds() % size == 0), "s")
            return _words(options, f"{value.total_seconds() / _UNITS[unit]:g}{unit}")
        case datetime():
            return _words(options, value.isoformat().removesuffix("T00:00:00"))
    text = shlex.quote(str(value))
    return [options[0], f'"{value}"' if text[0] == "'" and not re.search(r"""["\\]""", str(value)) else text]
