"""Rewrites flownb's and Airflow's imports to the paths of the target."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from flownb import syntax_tree
from flownb.airflow_names import export_paths, import_paths, retired
from flownb.airflow_names.import_paths import is_ours
from flownb.exporter.rewrite.base import Rewrite
from flownb.model.dialect import DIALECTS

# Gone from Airflow 3, and rewritten where they are used.
INLINED = ("days_ago", "apply_defaults")
_PLUGIN_MODULE = re.compile(r"airflow\.(operators|sensors|hooks|macros)(\.\w+)?")


class Imported(NamedTuple):
    """`from module import name as local`."""

    module: str
    name: str
    local: str

    def __str__(self) -> str:
        return self.name + f" as {self.local}" * (self.local != self.name)


class Imports:
    """The uses of imported names are rewritten before the other steps, and the statements after them.

    Only then is it known which imports the other steps need, and which they have made idle.
    """

    def __init__(self, rewrite: Rewrite) -> None:
        self._rewrite, self._version = rewrite, rewrite.target.version
        self._shared = rewrite.in_place.shared_names if rewrite.in_place else ()
        self._statements = [
            node for node in rewrite.nodes(ast.ImportFrom) if not node.level and is_ours(node.module or "")
        ]
        self._named_in_text = set(_names_in_text(rewrite))
        self._renamed: dict[str, str] = {}

    def rewrite_uses(self) -> None:
        rewrite = self._rewrite
        _inline_helpers(rewrite)
        self._through_modules()
        for node in self._statements:
            for alias in node.names:
                found = self._home(node.module or "", alias.name)
                is_free = not (alias.name in rewrite.assigned or alias.name in self._shared or alias.asname)
                if found and found[1] != alias.name and is_free and alias.name not in self._named_in_text:
                    self._renamed[alias.name] = rewrite.writer.name(".".join(found))
        for name in rewrite.nodes(ast.Name):
            if name.id in self._renamed:
                rewrite.edits.replace(name, self._renamed[name.id])

    def _home(self, module: str, name: str) -> tuple[str, str] | None:
        in_place = self._rewrite.in_place
        is_plugins = _PLUGIN_MODULE.fullmatch(module) and not export_paths.is_known(module, name)
        if in_place and is_plugins and name in in_place.plugin_classes:
            return in_place.plugin_classes[name], name
        return self._rewrite.import_for(module, name)

    def _through_modules(self) -> None:
        """`flownb.task` and `models.DAG` become names that are imported."""
        rewrite = self._rewrite
        for node in rewrite.nodes(ast.Attribute):
            module, root = rewrite.path(node.value), _root(node)
            if not is_ours(module) or root in rewrite.replaced or getattr(root, "id", "") in rewrite.assigned:
                continue
            if export_paths.is_known(*module.rpartition(".")[::2]):
                continue
            is_listed = module in import_paths.PATHS or retired.is_provider_module(module)
            if module != "flownb" and not (is_listed and export_paths.is_known(module, node.attr)):
                continue
            if (found := self._home(module, node.attr)) is None:
                rewrite.problem(node, self._lacking(module, node.attr))
            elif found != (module, node.attr) and node.attr not in INLINED:
                rewrite.edits.replace(node, rewrite.writer.name(".".join(found)))
                rewrite.replaced.add(root)

    def rewrite_statements(self) -> None:
        rewrite = self._rewrite
        names = rewrite.nodes(ast.Name)
        used = {node.id for node in names if node not in rewrite.replaced} | {*self._named_in_text, *self._shared}
        # A file in a project keeps an import that it never used, unless that would fail.
        idle = {node.id for node in names} - used if rewrite.in_place else rewrite.paths.keys() - used
        wanted = {node: self._wanted(node, used, idle) for node in self._statements}
        added = self._join_added(wanted)
        for node, found in wanted.items():
            self._write(node, found)
        for plain in rewrite.nodes(ast.Import):
            kept = [alias for alias in plain.names if not self._is_needless(alias, idle)]
            if len(kept) < len(plain.names):
                self._replace(plain, [ast.unparse(ast.Import(kept))] if kept else [])
        self._add(added)

    def _is_needless(self, alias: ast.alias, idle: set[str]) -> bool:
        package = alias.name.partition(".")[0]
        is_idle = package == "airflow" and bool(self._rewrite.in_place) and (alias.asname or package) in idle
        return package == "flownb" or is_idle

    def _wanted(self, node: ast.ImportFrom, used: set[str], idle: set[str]) -> list[Imported | None]:
        """What each name of a statement becomes. None if it goes."""
        rewrite, module, aliases = self._rewrite, node.module or "", node.names
        if aliases[0].name == "*":
            unbound = sorted(used - rewrite.assigned - rewrite.imported.keys())
            aliases = [
                ast.alias(name)
                for name in unbound
                if export_paths.is_known(module, name) and name in import_paths.NAMES
            ]
        return [
            None if (alias.asname or alias.name) in idle else self._moved(node, alias, used) for alias in aliases
        ] or [None]

    def _moved(self, node: ast.ImportFrom, alias: ast.alias, used: set[str]) -> Imported | None:
        rewrite, module, local = self._rewrite, node.module or "", alias.asname or alias.name
        found = None if alias.name in INLINED else self._home(module, alias.name)
        fails = found is None or export_paths.is_gone(*found, rewrite.releases)
        if fails and local not in used:
            return None
        if found is None or (fails and rewrite.in_place):
            rewrite.problem(node, self._lacking(module, alias.name))
            return Imported(module, alias.name, local)
        if alias.name == "PapermillOperator" and not alias.asname and not rewrite.in_place:
            _add_papermill(rewrite, node)
            return None
        if found == (module, alias.name) and export_paths.is_strange(module, alias.name):
            rewrite.unknown_imports[f"{module}.{alias.name}"] = node.lineno
        if local not in self._renamed:
            return Imported(*found, local)
        renamed = Imported(*found, self._renamed[local])
        line = f"from {renamed.module} import {renamed}"
        if line not in rewrite.writer.imports or node not in rewrite.first_imports:
            return None
        rewrite.writer.imports.remove(line)
        return renamed

    def _lacking(self, module: str, name: str) -> str:
        if module.startswith("flownb") and not export_paths.is_known(module, name):
            return f"a DAG uses {module}.{name}, which Airflow does not have. Keep it out of the DAG's own code."
        if name == "SubDagOperator":
            return "Airflow 3 has no SubDagOperator. Put its tasks in a TaskGroup."
        if name in INLINED:
            return f"Airflow 3 has no {name}, and only a call of it in this file can be rewritten. Do without it."
        if export_paths.releases_for(module, name, self._version) and (text := self._rewrite.lacks(name, module)):
            return text
        if self._rewrite.in_place or (module.startswith("airflow") and not export_paths.is_known(module, name)):
            return f"Airflow {self._version} has no {module}.{name}, and flownb knows no successor. Do without it."
        (other,) = DIALECTS.keys() - {self._version}
        return f"Airflow {self._version} has no {name}. Export for Airflow {other}, or do without it."

    def _join_added(self, wanted: dict[ast.ImportFrom, list[Imported | None]]) -> list[str]:
        """Put what the steps import into a statement at the top that has its module. Returns the other lines."""
        holders = {
            each.module: found
            for node, found in reversed(wanted.items())
            if node in self._rewrite.first_imports
            for each in found
            if each
        }
        lines: dict[str, list[str]] = {}
        for line in self._rewrite.writer.imports:
            match line.split():
                case ["from", module, "import", name, *alias] if module in holders:
                    holders[module].append(Imported(module, name, alias[-1] if alias else name))
                case _:
                    start, _, names = line.partition("import ")
                    lines.setdefault(start or line, []).append(names)
        return [
            f"{start}import {', '.join(names)}" if start.startswith("from") else start for start, names in lines.items()
        ]

    def _write(self, node: ast.ImportFrom, wanted: list[Imported | None]) -> None:
        """The statement keeps its layout and comments if its names all still come from one module."""
        edits, kept = self._rewrite.edits, [each for each in wanted if each]
        modules = list(dict.fromkeys(each.module for each in kept))
        if len(modules) != 1 or node.names[0].name == "*":
            names = {module: ", ".join(str(each) for each in kept if each.module == module) for module in modules}
            self._replace(node, [f"from {module} import {names[module]}" for module in modules])
            return
        if modules[0] != node.module:
            edits.replace_module(node, modules[0])
        spelled = ["" if each is None else str(each) for each in wanted]
        count = len(node.names)
        last = max((at for at in range(count) if spelled[at]), default=0)
        spelled[last] = ", ".join(filter(None, [spelled[last], *spelled[count:]]))
        for alias, text in zip(node.names, spelled, strict=False):
            if not text:
                edits.remove_argument(alias)
            elif text != str(Imported(modules[0], alias.name, alias.asname or alias.name)):
                edits.replace(alias, text)

    def _replace(self, node: ast.stmt, lines: list[str]) -> None:
        rewrite, edits = self._rewrite, self._rewrite.edits
        rest = rewrite.text.split("\n")[(node.end_lineno or 0) - 1].encode()[node.end_col_offset :].strip()
        if not edits.starts_line(node) or rest.startswith(b";"):
            edits.replace(node, "; ".join(lines) or "pass")
            return
        if not lines and self._would_empty_block(node):
            lines = ["pass"]
        if (lines := [*edits.comments(node), *lines]) or rest:
            edits.replace(node, f"\n{edits.indentation(node)}".join(lines))
        else:
            edits.remove_lines(node)

    def _would_empty_block(self, node: ast.stmt) -> bool:
        """Whether it opens a block that has nothing but imports of Airflow's, all of which may go."""
        blocks = (
            getattr(each, name, None) for each in syntax_tree.walk(self._rewrite.tree) for name in ("body", "orelse")
        )
        block = next((each for each in blocks if isinstance(each, list) and node in each), [node])
        others = (each for each in block if not re.match(r"(from|import) (airflow|flownb)", ast.unparse(each)))
        return node.col_offset > 0 and node is block[0] and not any(others)

    def _add(self, lines: list[str]) -> None:
        rewrite, text = self._rewrite, "".join(f"{line}\n" for line in lines)
        if lines and rewrite.first_imports:
            ours = [each for each in rewrite.first_imports if each in self._statements]
            rewrite.edits.insert_after((ours or rewrite.first_imports)[-1], text)
        elif lines:
            first = rewrite.tree.body[ast.get_docstring(rewrite.tree) is not None]
            rewrite.edits.insert_before(first, text, comments=False)


def _names_in_text(rewrite: Rewrite) -> Iterator[str]:
    """The names in quoted annotations and in `__all__`."""
    holders: list[ast.expr | None] = [each.annotation for each in rewrite.nodes(ast.arg)]
    holders += [each.annotation for each in rewrite.nodes(ast.AnnAssign)]
    holders += [each.returns for each in rewrite.functions]
    holders += [each.value for each in rewrite.nodes(ast.Assign) if getattr(each.targets[0], "id", "") == "__all__"]
    for node in (node for holder in holders if holder for node in syntax_tree.walk(holder)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"(?<![\w.])[A-Za-z_]\w*", node.value)


def _add_papermill(rewrite: Rewrite, node: ast.ImportFrom) -> None:
    """Airflow's own operator pushes no XComs, so the file gets a small subclass that does."""
    from flownb.operators.papermill import AIRFLOW_SOURCE

    imports, _, subclass = AIRFLOW_SOURCE.partition("\n\n\n")
    rewrite.writer.imports += imports.split("\n")
    after = (each for each in rewrite.tree.body if each.end_lineno and each.end_lineno >= node.lineno)
    rewrite.edits.insert_before(next(each for each in after if each not in rewrite.imports), f"{subclass}\n\n")


def _root(node: ast.expr) -> ast.expr:
    return _root(node.value) if isinstance(node, ast.Attribute) else node


def _inline_helpers(rewrite: Rewrite) -> None:
    for path, site, decorated in rewrite.sites:
        if is_ours(path) and path.endswith(".apply_defaults") and decorated:
            rewrite.edits.remove_lines(site)
            rewrite.replaced.add(_root(getattr(site, "func", site)))
        elif is_ours(path) and path.endswith(".days_ago") and isinstance(site, ast.Call):
            names = ("n", "hour", "minute", "second", "microsecond")
            given = {name: rewrite.edits.source(value) for name, value in zip(names, site.args, strict=False)}
            given |= {each.arg or "": rewrite.edits.source(each.value) for each in site.keywords}
            moment = f'{rewrite.writer.name("pendulum")}.today("UTC").subtract(days={given.pop("n", 0)})'
            clock = ", ".join(f"{name}={value}" for name, value in given.items())
            rewrite.edits.replace(site, f"{moment}.set({clock})" if clock else moment)
            rewrite.replaced.add(_root(site.func))
