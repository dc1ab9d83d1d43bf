"""Running one DAG file: as a module of its project, in its dialect, keeping the DAGs that it defines."""

from __future__ import annotations

import linecache
import os
import re
import sys
import traceback
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from flownb.airflow_names import detect
from flownb.compat.loader import policies
from flownb.compat.loader.compile import Source, compile_source
from flownb.compat.loader.project_modules import Project
from flownb.model import scope, unsaved
from flownb.model.code_location import PACKAGE_FOLDER
from flownb.model.dialect import DialectChoice
from flownb.model.errors import FlownbError
from flownb.model.tasks import foreign
from flownb.model.workflow import Workflow
from flownb.secrets.masking import mask

if TYPE_CHECKING:
    from flownb.api.dag import DAG
    from flownb.source.program.unknown import UnknownLine


class LoadError(FlownbError):
    """A file raised while it was loaded. The message starts with the file and line; `__cause__` is what it raised."""


class Script(NamedTuple):
    """What to run for the file `path`. For a notebook it is other text, and `where` names the cell of a line."""

    path: str
    content: str | bytes
    where: Callable[[int], str] | None = None
    #: The notebook's lines that were passed over.
    unknown: Sequence[UnknownLine] = ()
    #: By DAG id, why its task cells can't run.
    refusals: Mapping[str, str] = {}
    with_policies: bool = True


class Defined(NamedTuple):
    module: ModuleType
    dags: list[DAG]
    #: For a DAG that a project module made while it was being imported, that module's file.
    made_in: dict[str, str]


def run_script(script: Script, project: Project, airflow: int | None) -> Defined:
    """The project must be active. Whatever DAG, group or cell is open around the call is not seen."""
    filename = script.path if isinstance(script.content, bytes) else f"{script.path}#dags"
    if isinstance(script.content, str):
        linecache.cache[filename] = (len(script.content), None, script.content.splitlines(True), filename)
    elif filename not in unsaved.changes:  # An edited file's lines are in the cache, and not on disk.
        linecache.cache.pop(filename, None)
    try:
        return _run(script, filename, project, airflow)
    except (Exception, SystemExit) as error:
        raise LoadError(mask(_explained(error, script, filename, project))) from _without_our_frames(error)


def spelled(source: Source, project: Project) -> detect.Spelled:
    """By the file's own spelling or, where that does not decide, together with the project modules that it imports."""
    own = detect.verdict(source.clues)
    if own == 3 or detect.Clue.ONLY_2 in source.clues:
        return own
    seen: set[str] = set()
    clues, todo = source.clues, [(name, "") for name in source.imports]
    while todo:
        for file in _module_files(*todo.pop(), project) - seen:
            seen.add(file)
            try:
                helper = project.source(file)[1]
            except SyntaxError:  # Reported if the module really is imported.
                continue
            clues |= helper.clues
            todo += [(name, file) for name in helper.imports]
    return own if own == 2 and detect.Clue.ONLY_3 not in clues else detect.verdict(clues)


def _module_files(dotted: str, importer: str, project: Project) -> set[str]:
    """The project's files that importing a dotted path runs, found without running them."""
    name = dotted.lstrip(".")
    parts, up = name.split("."), len(dotted) - len(name)
    if not up and (parts[0] in ("airflow", "flownb") or parts[0] in sys.stdlib_module_names):
        return set()
    folders = [os.path.normpath(os.path.join(importer, *[".."] * up))] if up else project.folders
    files = set()
    for part in parts:
        spec = PathFinder.find_spec(part, folders) if folders else None
        if spec is None:
            break
        files.add(spec.origin or "")
        folders = [os.path.join(folder, part) for folder in folders] if spec.submodule_search_locations else []
    return {file for file in files if file.endswith(".py")}


@contextmanager
def _outside_any_dag(listener: scope.Listener, choice: DialectChoice) -> Iterator[None]:
    """Not in a copy of the context, which would lose the file's settings: decimal and numpy keep theirs there."""
    with (
        scope.holding(scope.dags, ()),
        scope.holding(scope.groups, ()),
        scope.holding(scope.brackets, ()),
        scope.holding(scope.dialect_choice, choice),
        scope.listening(listener),
    ):
        yield


class _Collector(scope.Listener):
    def __init__(self, project: Project) -> None:
        self.project = project
        self.made: list[tuple[Workflow, list[str]]] = []

    def dag_created(self, dag: Workflow) -> None:
        self.made.append((dag, self.project.running[1:]))


def _run(script: Script, filename: str, project: Project, airflow: int | None) -> Defined:
    content = script.content
    source = project.source(filename, content)[1] if isinstance(content, bytes) else compile_source(content, filename)
    module, collector = _new_module(script.path), _Collector(project)
    choice = DialectChoice(airflow, spelled(source, project), Path(project.root))
    try:
        with _outside_any_dag(collector, choice), project.running_file(script.path):
            exec(source.code, vars(module))
    finally:
        # On Airflow, each file that imports a module gets the DAGs it makes. So such a module is not kept.
        makers = {file for _, importing in collector.made for file in importing}
        project.forget([name for name, entry in project.imported.items() if entry and entry[0] in makers])
    named = [value for value in foreign.dags_among(vars(module).values()) if isinstance(value, Workflow)]
    registered = [dag for dag, _ in collector.made if dag.entered and dag.auto_register]
    made_in = {dag.dag_id: importing[-1] for dag, importing in collector.made if importing}
    dags = _checked([*registered, *named], script.path)
    return Defined(module, policies.applied(dags, project) if script.with_policies else dags, made_in)


def _new_module(path: str) -> ModuleType:
    stem = re.sub(r"\W", "_", os.path.splitext(os.path.basename(path))[0])
    module = ModuleType(f"flownb_dag_{zlib.crc32(os.fsencode(path)):08x}_{stem}")
    module.__file__, module.__spec__ = path, ModuleSpec(module.__name__, None, origin=path)
    sys.modules[module.__name__] = module
    return module


def _checked(found: Iterable[Workflow], path: str) -> list[DAG]:
    dags: dict[str, Workflow] = {}
    todo = list({id(dag): dag for dag in found}.values())
    for dag in todo:
        if dags.get(dag.dag_id, dag) is not dag:
            message = f"Two DAGs have the id {dag.dag_id!r}. The later is kept here, and Airflow may keep either."
            warnings.warn_explicit(message, UserWarning, path, 0)
        dags[dag.dag_id], dag.fileloc = dag, path
        dag.validate()
        todo += [vars(task)["subdag"] for task in dag.tasks if task.task_type == "SubDagOperator"]
    return list(dags.values())  # type: ignore[arg-type]


def _without_our_frames(error: BaseException) -> BaseException:
    step = error.__traceback__
    while step and step.tb_frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        step = step.tb_next
    return error.with_traceback(step)


def _explained(error: BaseException, script: Script, filename: str, project: Project) -> str:
    """`dags/sales.py, line 7: KeyError: 'x'`, and the line of the project module too if it happened in one."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((error.filename, error.lineno or 1))
        text = error.msg
    own = [line for file, line in frames if file == filename]
    place = _shown(script.path)
    if own:
        place = script.where(own[-1]) if script.where else f"{place}, line {own[-1]}"
    helpers = [(file, line) for file, line in frames if _is_project_file(file, project) and file != filename]
    if helpers:
        place += f" (in {_shown(helpers[-1][0])}, line {helpers[-1][1]})"
    if isinstance(error, ModuleNotFoundError) and error.name:
        text += f". Install it, or if it is your own and not under {project.root}, give the project's folder as root="
    return f"{place}: {text if isinstance(error, FlownbError) else f'{type(error).__name__}: {text}'}"


def _is_project_file(file: str, project: Project) -> bool:
    inside = next((file[len(folder) :] for folder in project.folders if file.startswith(folder + os.sep)), None)
    return inside is not None and "site-packages" not in inside and not file.startswith(PACKAGE_FOLDER)


def _shown(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
