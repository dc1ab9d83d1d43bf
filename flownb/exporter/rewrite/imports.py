"""Rewrites flownb's and Airflow's imports to the paths of the target."""

import ast

from flownb.compat.names import export_paths, import_paths
from flownb.exporter.rewrite.base import Rewrite
from flownb.source.statements import annotation_names
from flownb.source.tracer.known_names import is_ours

# Gone from Airflow 3, and rewritten where they are used.
INLINED = ("days_ago", "apply_defaults")


def rewrite_imports(rewrite: Rewrite) -> None:
    used = {node.id for node in rewrite.nodes(ast.Name)}
    used |= {name for statement in rewrite.program.statements for name in annotation_names(statement)}
    renamed: dict[str, str] = {}
    for node in rewrite.imports:
        if isinstance(node, ast.ImportFrom) and not node.level and is_ours(node.module or ""):
            _from_import(rewrite, node, used, renamed)
        elif isinstance(node, ast.Import) and any(alias.name.partition(".")[0] == "flownb" for alias in node.names):
            others = [ast.unparse(alias) for alias in node.names if alias.name.partition(".")[0] != "flownb"]
            _replace(rewrite, node, [f"import {', '.join(others)}"] if others else [])
    for name in rewrite.nodes(ast.Name):
        if name.id in renamed:
            rewrite.edits.replace(name, renamed[name.id])
    _through_modules(rewrite)
    _inline_helpers(rewrite)


def _from_import(rewrite: Rewrite, node: ast.ImportFrom, used: set[str], renamed: dict[str, str]) -> None:
    module, aliases = node.module or "", node.names
    if aliases[0].name == "*":
        unbound = used - rewrite.assigned - rewrite.paths.keys()
        aliases = [
            ast.alias(name)
            for name in sorted(unbound)
            if export_paths.is_known(module, name) and name in import_paths.NAMES
        ]
    lines, changed = [], aliases is not node.names
    for alias in aliases:
        local = alias.asname or alias.name
        if local not in used or alias.name in INLINED:
            changed = True
            continue
        if (found := export_paths.home(module, alias.name, rewrite.target)) is None:
            rewrite.refuse(node, _lacking(module, alias.name, rewrite.target))
        if alias.name == "PapermillOperator" and not alias.asname:
            _add_papermill(rewrite, node)
            changed = True
            continue
        if found[1] != alias.name and not alias.asname and local not in rewrite.assigned:
            renamed[local] = rewrite.writer.name(".".join(found))
        else:
            lines.append(f"from {found[0]} import {found[1]}" + (f" as {local}" if local != found[1] else ""))
        changed |= found != (module, alias.name)
        if rewrite.converted and export_paths.is_strange(module, alias.name):
            rewrite.notes.append(
                f"flownb doesn't know whether Airflow {rewrite.target} has {module}.{alias.name}. Use --verify-with."
            )
    if changed:
        _replace(rewrite, node, lines)


def _lacking(module: str, name: str, target: int) -> str:
    if module.startswith("flownb") and not export_paths.is_known(module, name):
        return f"a DAG uses {module}.{name}, which Airflow does not have. Keep it out of the DAG's own code."
    if name == "SubDagOperator":
        return "Airflow 3 has no SubDagOperator. Put its tasks in a TaskGroup."
    return f"Airflow {target} has no {name}. Export for Airflow {5 - target}, or do without it."


def _replace(rewrite: Rewrite, node: ast.stmt, lines: list[str]) -> None:
    if lines:
        rewrite.edits.replace(node, "; ".join(lines))
    else:
        rewrite.edits.remove(node, alone=node.col_offset > 0)  # Ruff takes out a `pass` that isn't needed.


def _add_papermill(rewrite: Rewrite, node: ast.ImportFrom) -> None:
    """Airflow's own operator pushes no XComs, so the file gets a small subclass that does."""
    from flownb.operators.papermill import AIRFLOW_SOURCE

    imports, _, subclass = AIRFLOW_SOURCE.partition("\n\n\n")
    rewrite.writer.imports += imports.split("\n")
    body = rewrite.program.tree.body
    after = (each for each in body if each.end_lineno and each.end_lineno >= node.lineno)
    rewrite.edits.insert_before(next(each for each in after if each not in rewrite.imports), f"{subclass}\n\n")


def _through_modules(rewrite: Rewrite) -> None:
    """`flownb.task` and `models.DAG` become names that are imported."""
    for node in rewrite.nodes(ast.Attribute):
        module = rewrite.path(node.value)
        if (
            not is_ours(module)
            or export_paths.is_known(*module.rpartition(".")[::2])
            or _root(node) in rewrite.assigned
        ):
            continue
        if module != "flownb" and (module not in import_paths.PATHS or not export_paths.is_known(module, node.attr)):
            continue
        if (found := export_paths.home(module, node.attr, rewrite.target)) is None:
            rewrite.refuse(node, _lacking(module, node.attr, rewrite.target))
        if found != (module, node.attr) and node.attr not in INLINED:
            rewrite.edits.replace(node, rewrite.writer.name(".".join(found)))


def _root(node: ast.expr) -> str:
    return _root(node.value) if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _inline_helpers(rewrite: Rewrite) -> None:
    for path, site, decorated in rewrite.sites():
        if is_ours(path) and path.endswith(".apply_defaults") and decorated:
            rewrite.edits.remove_lines(site)
        elif is_ours(path) and path.endswith(".days_ago") and isinstance(site, ast.Call):
            names = ("n", "hour", "minute", "second", "microsecond")
            given = {name: rewrite.edits.source(value) for name, value in zip(names, site.args, strict=False)}
            given |= {each.arg or "": rewrite.edits.source(each.value) for each in site.keywords}
            moment = f'{rewrite.writer.name("pendulum")}.today("UTC").subtract(days={given.pop("n", 0)})'
            clock = ", ".join(f"{name}={value}" for name, value in given.items())
            rewrite.edits.replace(site, f"{moment}.set({clock})" if clock else moment)
