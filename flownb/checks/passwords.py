"""Secrets written out in code, in the files of an export, or in a saved notebook. No message repeats one."""

import ast
import io
import json
import re
import tokenize
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from flownb import syntax_tree
from flownb.checks.findings import Finding
from flownb.checks.places import silenced_lines
from flownb.secrets import definition, masking
from flownb.source.cells import Cell

#: Calls whose first argument is the name of something, and whose second is its value or its default.
_NAME_THEN_VALUE = re.compile(r"get|getenv|putenv|pop|set|setdefault|option|config|add_header|set_?[A-Za-z_]*")
_USER_THEN_PASSWORD = re.compile(r"login|\w*(Basic|Digest|Ntlm)Auth|basic_auth")
#: Calls that hand on the text that they are given.
_WRAPPERS = re.compile(r"str|bytes|Param|SecretStr|b64decode|dedent")
#: Most nodes are of these kinds.
_NAME_NOTHING = {ast.Name, ast.Attribute, ast.arg, ast.alias, ast.Expr, ast.Return, ast.Compare}
_FIX = "Keep it in a connection or a Variable, and read it inside the task."


def in_code(tree: ast.Module, where: Callable[[int], str]) -> Iterator[Finding]:
    """The string literals that are secrets. `where` names a line of the tree."""
    return (_finding(where(line), problem) for line, (problem, _) in sorted(_secret_literals(tree).items()))


def in_file(name: str, content: bytes, origins: Mapping[str, str] = {}) -> Iterator[Finding]:
    """The secrets in a file that is about to be shipped. `origins` has the texts that it was made from, by place."""
    text = content.decode(errors="replace")
    masking.refresh()
    for source in masking.found_in(text):
        holders = (place for place, origin in origins.items() if source in masking.found_in(origin))
        yield _finding(next(holders, name), f"this has the secret of {source}")
    if name.endswith(".py"):
        found = _secret_literals(ast.parse(content))
        for token in tokenize.tokenize(io.BytesIO(content).readline):
            for start, end in definition.spans(token.string) if token.type == tokenize.COMMENT else ():
                found[token.start[0]] = "a comment has a password or a key in it", token.string[start:end]
        silenced = silenced_lines(Cell(text, 1, "file", file=name)) if found else {}
        found = {line: each for line, each in found.items() if "password" not in silenced.get(line, ())}
    else:
        problem = "this has a password or a key in it"
        found = {
            text.count("\n", 0, start) + 1: (problem, text[start:end]) for start, end in definition.spans(text)[:10]
        }
    for line, (problem, secret) in sorted(found.items()):
        holders = (place for place, origin in origins.items() if secret in origin)
        yield _finding(next(holders, f"{name}, line {line}"), problem)


def in_saved_notebook(path: Path) -> Iterator[Finding]:
    """Known secrets in any cell, and any secret in outputs and Markdown. `in_code` is for the code."""
    if path.suffix.lower() != ".ipynb" or not path.is_file():
        return
    masking.refresh()
    for number, cell in enumerate(json.loads(path.read_text("utf-8-sig")).get("cells", ()), 1):
        for part, fix in (("outputs", "Clear the cell's output and save"), ("source", "Take it out of the cell")):
            text = "".join(_saved_texts(cell.get(part)))
            shown = [f"the secret of {source}" for source in masking.found_in(text)]
            if not shown and (part == "outputs" or cell.get("cell_type") != "code") and definition.spans(text):
                shown = ["a password or a key"]
            for secret in shown:
                problem = f"the saved {part.removesuffix('s')} shows {secret}."
                yield Finding(
                    "saved-secret", f"{path.name}, cell {number}", problem, f"{fix}; if it was shared, change it."
                )


def named_values(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """The values that an assignment, a keyword, a dict or a function's defaults give a name to."""
    match node:
        case ast.keyword(arg=str(name)):
            yield name, node.value
        case ast.Assign():
            for target in node.targets:
                yield from _assigned(target, node.value)
        case ast.AnnAssign() | ast.NamedExpr() if node.value:
            yield from _assigned(node.target, node.value)
        case ast.Dict():
            yield from _entries(node).items()
        case ast.arguments():
            positional = zip([*node.posonlyargs, *node.args][::-1], node.defaults[::-1], strict=False)
            for parameter, default in (*positional, *zip(node.kwonlyargs, node.kw_defaults, strict=True)):
                if default:
                    yield parameter.arg, default


def _secret_literals(tree: ast.Module) -> dict[int, tuple[str, str]]:
    """For each line that has one: what is wrong, and the secret."""
    nodes = [node for node in syntax_tree.walk(tree) if type(node) not in _NAME_NOTHING]
    constants = {name: value for node in nodes if isinstance(node, ast.Assign) for name, value in named_values(node)}
    references = {each for node in nodes for each in _references(node)}
    references |= {constants[each.id] for each in references if isinstance(each, ast.Name) and each.id in constants}
    found: dict[int, tuple[str, str]] = {}
    for node in nodes:
        for name, value in (*named_values(node), *_named_by_position(node)):
            if value not in references and definition.may_name_secret(name):
                given = constants.get(value.id, value) if isinstance(value, ast.Name) else value
                for line, text in _literals(given):
                    if definition.is_secret(name, text) and not definition.is_placeholder(text, name):
                        found.setdefault(line, (f"{name.lstrip('-')} is given a secret in plain text", text))
        if isinstance(node, ast.expr) and (text := _text(node) or ""):
            for start, end in definition.spans(text):
                found.setdefault(node.lineno, ("a string has a password or a key in it", text[start:end]))
    return found


def _finding(where: str, problem: str) -> Finding:
    return Finding("password", where, f"{problem}, for all who can read the file or Airflow's Code page.", _FIX, True)


def _assigned(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    match target, value:
        case ast.Tuple(targets) | ast.List(targets), ast.Tuple(values) | ast.List(values):
            for pair in zip(targets, values, strict=False):
                yield from _assigned(*pair)
        case ast.Name(name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))), _:
            yield name, value


def _entries(node: ast.Dict | ast.Call) -> dict[str, ast.expr]:
    if isinstance(node, ast.Call):
        return {each.arg: each.value for each in node.keywords if each.arg}
    pairs = zip(node.keys, node.values, strict=True)
    return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}


def _named_by_position(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """As in `getenv("TOKEN", "…")`, `auth=("ada", "…")`, `["--password", "…"]` and `{"name": "KEY", "value": …}`."""
    if isinstance(node, ast.Call | ast.Dict):
        entries = _entries(node)
        first = node.args[0] if isinstance(node, ast.Call) and node.args else None
        if name := _text(entries.get("name") or entries.get("key") or first):
            yield from ((name, entries[key]) for key in ("value", "default", "default_var") if key in entries)
    match node:
        case ast.Call(args=[first, second, *_]):
            if _USER_THEN_PASSWORD.fullmatch(_called(node)):
                yield "password", second
            elif _NAME_THEN_VALUE.fullmatch(_called(node)) and (name := _text(first)):
                yield name, second
        case ast.List(items) | ast.Tuple(items):
            for first, second in pairwise(items):
                if (name := _text(first) or "").startswith("--") and not (_text(second) or "").startswith("-"):
                    yield name.partition("=")[0] * ("=" not in name), second
    for name, value in named_values(node):
        if name.lower().endswith("auth") and isinstance(value, ast.Tuple) and len(value.elts) == 2:
            yield "password", value.elts[1]


def _references(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions that say where a secret is kept: a key that is looked up, or a Kubernetes Secret's name."""
    match node:
        case ast.Subscript():
            yield node.slice
        case ast.Call() if re.search(r"Secret(?!Str)|(get|access|read)_secret", _called(node)):
            yield from node.args
            yield from (
                value for name, value in _entries(node).items() if name in ("secret", "secret_id", "name", "key")
            )
        case ast.Call(ast.Attribute(ast.Name("Variable" | "os") | ast.Attribute(attr="environ")), [key, *_]):
            yield key
        case ast.Dict() if "deploy_type" in (entries := _entries(node)) and "secret" in entries:
            yield entries["secret"]


def _called(node: ast.Call) -> str:
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def _literals(node: ast.expr) -> Iterator[tuple[int, str]]:
    """The texts, with their lines, that an expression may evaluate to or list."""
    match node:
        case ast.BoolOp(values=parts) | ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
            pass
        case ast.IfExp():
            parts = [node.body, node.orelse]
        case ast.Call(ast.Attribute(value, "encode" | "decode" | "strip")):
            parts = [value]
        case ast.Call() if _WRAPPERS.fullmatch(_called(node)):
            parts = node.args[:1] or [value for name, value in _entries(node).items() if name == "default"]
        case ast.Call(args=[_, default]) if _called(node) in ("get", "getenv"):
            parts = [default]
        case _:
            parts = []
            if text := _text(node):
                yield node.lineno, text
    for part in parts:
        yield from _literals(part)


def _text(node: ast.AST | None) -> str | None:
    """A literal's text, with `{}` for each part that is computed."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Constant(bytes(data)):
            return data.decode(errors="replace")
        case ast.JoinedStr(parts):
            return "".join(_text(part) or "{}" for part in parts)
        case ast.BinOp(left, ast.Add(), right) if isinstance(right, ast.Constant) and isinstance(left, ast.Constant):
            return (_text(left) or "") + (_text(right) or "")
    return None


def _saved_texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _saved_texts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in ("image/png", "image/jpeg"):
                yield from (*_saved_texts(item), "\n")
