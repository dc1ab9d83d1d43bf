"""Checks that need only the source, so that they can come before any of it is executed."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from flownb import syntax_tree
from flownb.checks import calls
from flownb.checks.findings import Finding
from flownb.checks.passwords import in_code, named_values
from flownb.checks.ruff_imports import deleted_imports
from flownb.source.ipython_syntax import magic_of
from flownb.source.program.program import Program, Source
from flownb.source.statements import Statement
from flownb.source.tracer.values import Call

_SHELL_WRITES = re.compile(
    r"(?:>>?|\s-[oO]|--output(?:-document)?[= ]|\btee|\btouch|\bmkdir(?: -p)?|\b(?:cp|mv)\s.*\s|\bunzip\b.*\s-d)\s*"
    r"""["']?([\w./~-]*\w)|\bwget\b.*/([\w.-]+\.\w+)"""
)


def check_code(source: Source, program: Program) -> Iterator[Finding]:
    for statement in program.statements:
        for call in statement.effects.calls:
            yield from _at_top_level(statement, call)
    yield from _shell_files(source, program)
    yield from _folders(source, program)
    yield from deleted_imports(source)
    yield from in_code(program.tree, program.where)


def reads_clock(program: Program) -> bool:
    return any(calls.CLOCK.search(call.origin) for each in program.statements for call in each.effects.calls)


def _at_top_level(statement: Statement, call: Call) -> Iterator[Finding]:
    if verb := calls.outside_work(call):
        yield Finding(
            "top-level-read",
            _where(statement, call),
            f"`{_short(call.node)}` {verb} outside any task, so Airflow would repeat it each time it parses the file, "
            "every 30 seconds by default.",
            "Move it into a task, and pass its result on.",
            blocks=True,
        )
    elif calls.LOOKUP.search(call.origin):
        yield Finding(
            "top-level-lookup",
            _where(statement, call),
            f"`{_short(call.node)}` asks Airflow's database each time the file is parsed.",
            "Read it inside a task, or in a template such as {{ var.value.name }}.",
        )
    elif calls.CLOCK.search(call.origin):
        is_start = _is_start_date(statement, call)
        yield Finding(
            "moving-start-date" if is_start else "top-level-clock",
            _where(statement, call),
            f"`{_short(call.node)}` gives another value each time Airflow parses the file"
            + (", and with a start date that moves, runs are missed or never come due." if is_start else "."),
            'Use a fixed date, such as pendulum.datetime(2025, 1, 1, tz="UTC").'
            if is_start
            else "Take the date from the task's context, such as ds or logical_date.",
        )


def _is_start_date(statement: Statement, call: Call) -> bool:
    named = (pair for node in syntax_tree.walk(statement.node) for pair in named_values(node))
    holders = [value for name, value in named if "start" in name.lower() and call.node in syntax_tree.walk(value)]
    return any(not re.match(r"(\w+\.)*Param\(", ast.unparse(value)) for value in holders)


def _where(statement: Statement, call: Call) -> str:
    own = any(node is call.node for node in syntax_tree.walk(statement.node))
    return statement.cell.where(call.node.lineno) if own and not statement.task_id else statement.where


def _short(node: ast.Call) -> str:
    """Without the arguments, which may hold a secret."""
    return re.sub(r"\(.*\)", "(…)", ast.unparse(node.func)) + ("(…)" if node.args or node.keywords else "()")


def _shell_files(source: Source, program: Program) -> Iterator[Finding]:
    """A `!` line that makes a file which the DAG's code names."""
    lines = [(each.where, command) for each in source.statements if (command := magic_of(each.node) or "")[:1] == "!"]
    lines += [(cell.where(), cell.source) for cell in source.cells if re.match(r"\s*%%(bash|sh)\b", cell.source)]
    for where, command in lines:
        for path in ("".join(found).removeprefix("./") for found in _SHELL_WRITES.findall(command)):
            if (
                "mkdir" not in command
                and path != "/dev/null"
                and re.search(rf"""["'/ ]{re.escape(path)}["'/ ]""", program.text)
                and re.search(r"[./]", path)
            ):
                yield Finding(
                    "shell-line",
                    where,
                    f"a task uses {path}, which only this shell line makes, and Airflow will not run it.",
                    "Make it a task with %%task NAME --bash, or ship the file with the DAG.",
                    blocks=True,
                )


def _folders(source: Source, program: Program) -> Iterator[Finding]:
    """A statement that is left out of the file makes a folder which the DAG's code names."""
    making = [each for each in source.statements if "mkdir(" in each.text or "makedirs(" in each.text]
    for statement in (each for each in making if each not in program.statements):
        match statement.node:
            case ast.Expr(
                ast.Call(ast.Attribute(attr="mkdir" | "makedirs"), [folder, *_])
                | ast.Call(ast.Attribute(ast.Call(args=[folder]) | folder, "mkdir"))
            ):
                name = ast.unparse(folder)
                if any(
                    ast.unparse(each) == name for each in syntax_tree.walk(program.tree) if type(each) is type(folder)
                ):
                    yield Finding(
                        "missing-folder",
                        statement.where,
                        f"the DAG uses the folder {name}, which this line makes, and Airflow will not run it.",
                        "Make the folder in the task that needs it.",
                    )
