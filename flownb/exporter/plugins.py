"""The plugin that goes with an export whose DAG has a timetable or a trigger of its own.

Airflow's scheduler takes a timetable only from a plugin, and its triggerer imports a trigger by name. Neither reads a
DAG file. So such classes move into a module of the plugins folder, with the statements that they need, and the DAG file
imports them from there. A class of one of the project's modules stays there, and the plugin leads Airflow to it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flownb import syntax_tree
from flownb.checks.server_classes import own_timetables, registrations, trigger_classes
from flownb.exporter.errors import Refused
from flownb.model import dates
from flownb.model.timetables import runs
from flownb.model.timetables.base import BuiltIn, Timetable
from flownb.source.edits import Edits, first_line
from flownb.source.magic_lines import identifier
from flownb.source.program.program import Source
from flownb.source.scopes import analyse
from flownb.syntax_tree import imported_names

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

FOLDER = "plugins"
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef, ast.Assign, ast.AnnAssign)
_FIND_MODULES = """\
import sys

from airflow.configuration import conf

# Airflow 3's scheduler and triggerer don't look in the DAGs folder.
sys.path.append(conf.get("core", "dags_folder", fallback="dags"))
"""
_REGISTER = """\
class Plugin(AirflowPlugin):
    name = "{module}"
    timetables = ({timetables})
"""


class Plugin(NamedTuple):
    """`dag_text` is the DAG file without what moved into `text`."""

    module: str
    text: str
    dag_text: str
    classes: list[str]
    #: The project's own plugins folder has all that this one would give.
    is_redundant: bool

    @property
    def name(self) -> str:
        """Its path in a bundle."""
        return f"{FOLDER}/{self.module}.py"

    def place(self, dag_file: Path) -> Path:
        """Beside the `dags` folder if the file goes into one, as Airflow has it, and else beside the file."""
        home = next((folder.parent for folder in dag_file.parents if folder.name == "dags"), dag_file.parent)
        return home / self.name

    def note(self, path: Path) -> str:
        return (
            f"Airflow needs {path} in its plugins folder, for {', '.join(self.classes)}. It reads a plugin when it "
            "starts, so restart it after a change."
        )

    def as_one_file(self) -> str:
        """The DAG file with the plugin's code in place of its import."""
        body = re.sub(r"(?m)^from __future__ import .*", "", self.text)
        edits = Edits(self.dag_text)
        for node in ast.parse(self.dag_text).body:
            if isinstance(node, ast.ImportFrom) and node.module == self.module:
                edits.replace(node, body)
        return edits.result()


def plugin_for(
    text: str,
    path: Path,
    dags: Collection[Workflow],
    source: Source,
    modules: Mapping[str, Path],
    tidy: Callable[[str], str],
) -> Plugin | None:
    """For the DAG file `text` that is to be at `path`, and imports these of the project's `modules`."""
    tree, module = ast.parse(text), f"{identifier(path.stem)}_plugin"
    for dag in dags:
        for timetable in own_timetables([dag]):
            _require_round_trip(timetable, dag)
    kinds = dict.fromkeys(map(type, own_timetables(dags)))
    names = [kind.__name__ for kind in kinds]
    own = [node for node in syntax_tree.walk(tree) if isinstance(node, ast.ClassDef) and node.name in names]
    elsewhere = [kind for kind in kinds if kind.__name__ not in (node.name for node in own)]
    triggers = trigger_classes(tree)
    imported = _triggers_in(modules)
    if not (kinds or triggers or imported):
        return None
    moved = _needed_by([*own, *triggers], tree)
    imports = _imports_for(moved, tree)
    imports += [f"from {kind.__module__} import {kind.__name__}" for kind in elsewhere]
    packages = {name.partition("/")[0].removesuffix(".py") for name in modules}
    needs_folder = imported or any(re.split("[ .]", line)[1] in packages for line in imports)
    parts = [
        f'"""What the scheduler and the triggerer need for {path.name}."""',
        *(ast.unparse(node) for node in tree.body if getattr(node, "module", "") == "__future__"),
        _FIND_MODULES if needs_folder else "",
        *imports,
        "from airflow.plugins_manager import AirflowPlugin",
        *_sources(moved, triggers, text, module),
        _REGISTER.format(module=module, timetables="".join(f"{name}, " for name in names).rstrip()) if names else "",
    ]
    is_redundant = not moved and all(FOLDER in file.parts for file in imported.values())
    is_redundant &= all(registrations(kind, source) - {module} for kind in elsewhere)
    dag_text = tidy(_without(moved, text, tree, module)) if moved else text
    listed = [*names, *(node.name for node in triggers), *imported]
    return Plugin(module, tidy("\n".join(parts)), dag_text, listed, is_redundant)


def _require_round_trip(timetable: Timetable, dag: Workflow) -> None:
    """The scheduler has only what `serialize` gave. What Airflow's own classes give is not known here."""
    if isinstance(timetable, BuiltIn):
        return
    now, restriction = dates.now(), runs.restriction_of(dag)
    ours = list(islice(runs.walk(timetable, restriction, now), 20))
    try:
        copy = type(timetable).deserialize(timetable.serialize())
        problem = "" if list(islice(runs.walk(copy, restriction, now), 20)) == ours else "gives other runs"
    except Exception as error:
        problem = f"fails with {type(error).__name__}: {error}"
    if problem:
        raise Refused(
            f"Airflow's scheduler makes its own {type(timetable).__name__} with deserialize(serialize()), and that "
            f"{problem}. Give the class `serialize` and `deserialize` methods that carry its arguments."
        )


def _needed_by(classes: list[ast.ClassDef], tree: ast.Module) -> list[ast.stmt]:
    """The classes and the definitions that they reach, in the file's order."""
    for node in classes:
        if node not in tree.body:
            raise Refused(
                f"Airflow must import {node.name} by its name, and it is defined inside a block, a function or a task. "
                "Define it at the top level, in a plain cell."
            )
    names = {node: analyse([node]) for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)}
    found: list[ast.stmt] = list(dict.fromkeys(classes))
    for user in found:
        for name in sorted(names[user].reads | names[user].bound):
            makers = [node for node in names if name in names[node].bound | names[node].changed | _receivers(node)]
            if len(makers) > 1 or not all(isinstance(node, _DEFINITIONS) for node in makers):
                raise Refused(
                    f"{classes[0].name} moves into a plugin, and needs {name}, which more than one plain statement "
                    f"makes. Give {name} its value in one statement, or put the class in a module."
                )
            found += [node for node in makers if node not in found]
    return sorted(found, key=lambda node: node.lineno)


def _receivers(statement: ast.stmt) -> set[str]:
    """The names whose method is called for its effect, as in `HOLIDAYS.append(day)`, while the file loads."""
    if isinstance(statement, _DEFINITIONS):
        return set()
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
            return {name}
    inner = (node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.stmt))
    return {name for node in inner for name in _receivers(node)}


def _imports_for(moved: list[ast.stmt], tree: ast.Module) -> list[str]:
    """Tidying drops the names in them that are not used."""
    used = {node.id for statement in moved for node in syntax_tree.walk(statement) if isinstance(node, ast.Name)}
    return [ast.unparse(node) for node in tree.body if used.intersection(dict(imported_names(node)))]


def _sources(moved: list[ast.stmt], triggers: list[ast.ClassDef], text: str, module: str) -> list[str]:
    """A trigger that spells out where it can be imported from is told its new place."""
    edits = Edits(text)
    for trigger in triggers:
        for place in _import_paths(trigger):
            edits.replace(place, f'"{module}.{trigger.name}"')
    lines = edits.result().split("\n")
    return ["\n".join(lines[_extent(statement, lines)]) for statement in moved]


def _import_paths(trigger: ast.ClassDef) -> Iterator[ast.Constant]:
    """Where its `serialize` has its own import path as plain text."""
    methods = (node for node in trigger.body if isinstance(node, ast.FunctionDef) and node.name == "serialize")
    for node in (each for method in methods for each in syntax_tree.walk(method)):
        match node:
            case ast.Tuple([ast.Constant(str(path)) as place, _]) if path.rpartition(".")[2] == trigger.name:
                yield place


def _triggers_in(modules: Mapping[str, Path]) -> dict[str, Path]:
    """The file of each by its name. Modules are not rewritten, so one that names another place is refused."""
    found = {}
    for name, file in modules.items():
        module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for trigger in trigger_classes(ast.parse(file.read_bytes())):
            found[trigger.name], right = file, f"{module}.{trigger.name}"
            for place in _import_paths(trigger):
                if not f".{place.value!s}".endswith(f".{right}"):
                    raise Refused(
                        f"{name}, line {place.lineno}: Airflow can't import {place.value!r}. Write {right!r}."
                    )
    return found


def _extent(statement: ast.stmt, lines: list[str]) -> slice:
    """Its lines, with the comments right above it."""
    start = first_line(statement) - 1
    while start and lines[start - 1].startswith("#"):
        start -= 1
    return slice(start, statement.end_lineno)


def _without(moved: list[ast.stmt], text: str, tree: ast.Module, module: str) -> str:
    lines = text.split("\n")
    for statement in reversed(moved):
        del lines[_extent(statement, lines)]
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    after = max((node.end_lineno or 0 for node in imports if node.lineno < moved[0].lineno), default=0)
    lines.insert(after, f"from {module} import {', '.join(sorted(analyse(moved).bound))}")
    return "\n".join(lines)
