"""A `%%task --sql` cell as Python that uses only the connection's hook, so it runs the same here and on Airflow."""

import ast
import json
import re

from flownb import syntax_tree
from flownb.model.errors import FlownbError

_TOKENS = re.compile(
    r"""
      (?P<quoted_template> '\{\{ \s* [A-Za-z_] (?:(?!\}\}).)* \}\}' (?!') )
    | (?P<template> (?<![\w.]) \{\{ (?:(?!\}\}).)* \}\} (?![\w.]) )
    | (?P<comment> --[^\n]* | /\*.*?\*/ )
    | (?P<quoted> '(?:[^']|'')*' | "[^"]*" | `[^`]*` | \$(?P<tag>[A-Za-z_]*)\$.*?\$(?P=tag)\$ )
    | (?P<variable> (?<![:\w]) :(?!\d)\w+ (?:\.(?!\d)\w+)* )
    | (?P<end> ; )
    | (?P<other> \{[{%] | \w+ | \s+ | . )
    """,
    re.VERBOSE | re.DOTALL,
)
#: What SQLAlchemy would take for a parameter, also inside a string.
_LOOKS_BOUND = re.compile(r"(?<![:\w\\]):(?=\w+\b(?!:))")
_PASTES = re.compile(r"\{\{\s*[A-Za-z_]|\{%\s")
_AFTER_IN = re.compile(r"\bin\s*$", re.IGNORECASE)


def python_for(variable: str, conn_id: str, sql: str) -> str:
    """Statements that run `sql` in one transaction, and assign the last statement's rows to `variable`."""
    script = _Script(sql)
    if not script.statements:
        raise FlownbError(f"The SQL cell {variable} has no statement.")
    lines = [
        "from flownb import BaseHook",
        "",
        f"_hook = BaseHook.get_hook({json.dumps(conn_id)})",
        "import pandas",
        "import sqlalchemy",
        "",
    ]
    if script.values:
        entries = ", ".join(f'"{name}": {source}' for source, name in script.values.items())
        lines.append(f"_values = {{{entries}}}")
        # SQLite would take a numpy number for bytes.
        lines.append('_values = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in _values.items()}')
    lines.append('with _hook.get_sqlalchemy_engine({"poolclass": sqlalchemy.pool.NullPool}).begin() as _database:')
    for statement, lists in script.statements:
        query = f"sqlalchemy.text({_literal(statement)})"
        query += "".join(f'.bindparams(sqlalchemy.bindparam("{name}", expanding=True))' for name in sorted(lists))
        lines.append(f"    _rows = _database.execute({query}{', _values' if script.values else ''})")
    frame = "pandas.DataFrame.from_records(_rows.fetchall(), columns=list(_rows.keys()), coerce_float=True)"
    lines.append(f"    {variable} = {frame} if _rows.returns_rows else None")
    return "\n".join(lines) + "\n"


def statements_of(function: object) -> str | None:
    """The SQL of a task's function, if a SQL cell made it."""
    code = getattr(function, "__code__", None)
    if code is None or not {"_hook", "_database", "_rows"} <= set(code.co_varnames):
        return None
    return ";\n".join(text.strip() for text in code.co_consts if isinstance(text, str) and text.startswith("\n"))


class _Script:
    """SQL split into statements, with a bound parameter for each `:name` and `{{ expression }}`."""

    def __init__(self, sql: str) -> None:
        self.statements: list[tuple[str, set[str]]] = []
        """Each with the names of its parameters that are lists."""
        self.values: dict[str, str] = {}
        """The parameter's name for each Python expression."""
        parts: list[str] = []
        lists: set[str] = set()
        has_code = False
        sql = sql.replace("\r\n", "\n") + "\n;"
        for token in _TOKENS.finditer(sql):
            kind, text = token.lastgroup, token[0]
            if kind == "end":
                if has_code:
                    self.statements.append(("".join(parts).strip(), lists))
                parts, lists, has_code = [], set(), False
                continue
            if kind in ("variable", "template", "quoted_template"):
                name = self._bind(_expression(kind, text))
                if _AFTER_IN.search("".join(parts[-2:])):
                    lists.add(name)
                text = f"(:{name})" if sql.startswith(":", token.end()) else f":{name}"
            elif kind != "comment" and (text in ("{{", "{%") or _PASTES.search(text)):
                raise FlownbError(
                    f"A SQL cell binds values and never pastes text, so it can't fill in line {_line(sql, token)}. "
                    "Write a whole value as :name or {{ name }}; for the rest use SQLExecuteQueryOperator."
                )
            elif kind != "other":
                text = _LOOKS_BOUND.sub(r"\\:", text)
            has_code = has_code or not (kind == "comment" or text.isspace())
            parts.append(text)

    def _bind(self, expression: str) -> str:
        name = expression if expression.isidentifier() else f"value_{len(self.values) + 1}"
        return self.values.setdefault(expression, name)


def _expression(kind: str, text: str) -> str:
    """The Python for a placeholder. In a template `params.region` is an item, and `|` is a filter."""
    source = text[1:] if kind == "variable" else text.strip("'")[2:-2].strip()
    source = re.sub(r"\b(params|conf)\.(?!get\b)(\w+)", r'\1["\2"]', source)
    try:
        tree = ast.parse(source, mode="eval")
    except SyntaxError:
        tree = None
    if tree is None or any(isinstance(node, ast.BitOr) for node in syntax_tree.walk(tree)):
        raise FlownbError(f"A SQL cell can't bind {text}. Work the value out in a task cell and write :its_name.")
    return f"str({source})" if kind == "quoted_template" else source


def _line(sql: str, token: re.Match[str]) -> int:
    return sql.count("\n", 0, token.start()) + 1


def _literal(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"').replace("\0", "\\x00")
    return f'"""\n{escaped}\n"""'
