"""Where a DAG here is not the one that a server ran."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from flownb import syntax_tree
from flownb.model.errors import listed
from flownb.model.workflow import Workflow
from flownb.pull.client import Client, path
from flownb.pull.download import ServerRun, optional
from flownb.source.program.program import Source

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def differences(client: Client, dag: Workflow, source: Source | None, pulled: ServerRun) -> Iterator[str]:
    """A sentence for each kind of difference, and for whatever could not be compared."""
    if pulled.version != dag.dialect.version:
        yield (
            f"The server is Airflow {pulled.release}, and this DAG follows the rules of {dag.dialect.version}. "
            f"To follow the server's, load it with airflow={pulled.version}."
        )
    ran = {task_id for task_id, _ in pulled.instances}
    if only_there := ran - dag.task_dict.keys():
        yield f"Only the server's run has {listed(sorted(only_there))}."
    if only_here := dag.task_dict.keys() - ran:
        yield f"The server's run has no {listed(sorted(only_here))}."
    if tasks := optional(lambda: client.get(path("dags", dag.dag_id, "tasks"))):
        yield from _task_differences(dag, tasks["tasks"])
    yield from _code_differences(_server_source(client, pulled), source, pulled)


def _task_differences(dag: Workflow, tasks: list[dict[str, Any]]) -> Iterator[str]:
    shared = {task["task_id"]: task for task in tasks if task["task_id"] in dag.task_dict}
    there = {
        f"{name} >> {after}" for name in shared for after in shared[name]["downstream_task_ids"] if after in shared
    }
    here = {f"{name} >> {after}" for name in shared for after in dag.downstream[name] if after in shared}
    if there - here:
        yield f"Only the server has the edge {listed(sorted(there - here))}."
    if here - there:
        yield f"The server has no edge {listed(sorted(here - there))}."
    if rules := [name for name, task in shared.items() if task["trigger_rule"] != dag.task_dict[name].trigger_rule]:
        yield f"The trigger rule of {listed(sorted(rules))} differs from the server's."


def _server_source(client: Client, pulled: ServerRun) -> str | None:
    dag_id = client.address.dag_id
    if client.dialect.dag_versions:
        numbers = [version["version_number"] for version in pulled.run.get("dag_versions") or ()]
        query = {"version_number": max(numbers, default=None)}
        reply = optional(lambda: client.get(path("dagSources", dag_id), **query))
    else:
        reply = optional(lambda: client.get(path("dagSources", client.get(path("dags", dag_id))["file_token"])))
    return reply["content"] if reply else None


def _code_differences(text: str | None, source: Source | None, pulled: ServerRun) -> Iterator[str]:
    if source is None:
        yield "The code was not compared with the server's, since the code of this DAG could not be found."
        return
    try:
        theirs = ast.parse(text.removeprefix("\ufeff")) if text else None
    except (SyntaxError, ValueError):
        theirs = None
    if theirs is None:
        yield "The code was not compared with the server's, which does not give this user a Python file for the DAG."
        return
    ours = source.program(portable=True).tree
    here, there = _definitions(ours), _definitions(theirs)
    whose = "what the server ran" if pulled.run.get("dag_versions") else "the server's present file"
    if changed := [name for name in here.keys() | there.keys() if here.get(name) != there.get(name)]:
        yield f"The code of {listed(sorted(changed))} differs from {whose}."
    if source.is_dag_file and _other_statements(ours) != _other_statements(theirs):
        lines = [text for text in _other_statements(ours) if text not in _other_statements(theirs)]
        example = f", such as `{lines[0].splitlines()[0][:80]}`" if lines else ""
        yield f"Outside its functions the file differs from {whose}{example}."


def _definitions(tree: ast.Module) -> dict[str, list[str]]:
    """By name, the functions and the constants of a file, without what export rewrites: imports and decorators."""
    found: dict[str, list[str]] = {}
    for node in syntax_tree.walk(tree):
        if isinstance(node, _Function):
            body = [ast.dump(each) for each in _own_statements(node.body)]
            found.setdefault(node.name, []).extend([ast.dump(node.args), *body])
    for node in tree.body:
        if isinstance(node, ast.Assign) and not any(isinstance(each, ast.Call) for each in syntax_tree.walk(node)):
            found.setdefault(ast.unparse(node.targets[0]), []).append(ast.dump(node.value))
    return found


def _own_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    return (each for each in body if not isinstance(each, _Function | ast.Import | ast.ImportFrom))


def _other_statements(tree: ast.Module) -> list[str]:
    """The statements outside functions, a DAG's block opened up, and the functions' decorators."""
    found: list[str] = []
    waiting = tree.body[::-1]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.With):
            found += map(ast.unparse, node.items)
            waiting += node.body[::-1]
        elif isinstance(node, _Function):
            found += [f"@{ast.unparse(each)}" for each in node.decorator_list]
            waiting += [each for each in node.body[::-1] if isinstance(each, _Function)]
        elif not (isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)):
            found.append(ast.unparse(node))
    return found
