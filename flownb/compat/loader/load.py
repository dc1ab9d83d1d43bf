"""`flownb.load`: the DAGs of a file, a notebook or a folder."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from flownb import project as settings
from flownb.compat.loader import project_modules
from flownb.compat.loader.dag_file import DagFile
from flownb.compat.loader.execute import Script, spelled
from flownb.model.dialect import DialectChoice, dialect_for
from flownb.model.errors import FlownbError, suggest

if TYPE_CHECKING:
    from flownb.api.dag import DAG

AnyPath = str | os.PathLike[str]


class BrokenDagFile(UserWarning):
    """A file of a folder did not load. The others did."""


class DagNotFound(FlownbError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class Dags(dict[str, "DAG"]):
    """DAGs by id. `errors` says, by path, why each broken file of a folder gave none."""

    def __init__(self) -> None:
        self.errors: dict[str, str] = {}

    def __missing__(self, dag_id: str) -> NoReturn:
        hint = suggest(str(dag_id), self) or f" Loaded: {', '.join(list(self)[:20]) or 'none'}."
        broken = "".join(f"\nNot loaded: {message}" for message in list(self.errors.values())[:10])
        raise DagNotFound(f"There is no DAG {dag_id!r}.{hint}{broken}")


def load(path: AnyPath, *, airflow: int | str | None = None, root: AnyPath | None = None) -> Dags:
    """The DAGs of a file, a notebook or a folder, by id. Files for Airflow 1.10, 2 and 3 load as they are.

    `airflow` is 2 or 3, for when the project and the spelling don't tell. `root` is the project's folder, whose
    modules and `dags/`, `plugins/` and `include/` can be imported; it is found from the path when not given.
    A broken file raises; in a folder it gives a warning and an entry in `.errors`. Edits are picked up by each run.

    >>> sales = flownb.load("dags/sales.py")["sales"]
    >>> sales.run(logical_date="2025-03-10")
    """
    path = _existing(path)
    version = _version(airflow)
    with project_modules.lock:
        project = _entered(path, root)
        dags = Dags()
        if os.path.isdir(path):
            _load_folder(path, project, version, dags)
        else:
            dags.update(DagFile(path, project, version).dags)
    return dags


def load_source(
    text: str,
    path: AnyPath,
    *,
    airflow: int | str | None = None,
    where: Callable[[int], str] | None = None,
    with_policies: bool = True,
) -> Dags:
    """The DAGs of `text`, run as if it were the file `path`. `where` words a line's place for error messages."""
    path = os.path.abspath(path)
    with project_modules.lock:
        project = _entered(path, None)
        dags = Dags()
        dags.update(
            DagFile(path, project, _version(airflow), Script(path, text, where, with_policies=with_policies)).dags
        )
    return dags


def dag_files(folder: AnyPath, *, airflow: int | str | None = None, root: AnyPath | None = None) -> list[str]:
    """The files that `load(folder)` runs."""
    folder = _existing(folder)
    return _dag_files(folder, project_modules.project_of(folder, _existing(root) if root else None), _version(airflow))


def _existing(path: AnyPath) -> str:
    full = os.path.abspath(os.path.expanduser(path))
    if not os.path.exists(full):
        folder, name = os.path.split(full)
        hint = suggest(name, os.listdir(folder)) if os.path.isdir(folder) else ""
        raise FlownbError(f"There is no file or folder {full}.{hint}")
    return full


def _version(airflow: int | str | None) -> int | None:
    return None if airflow is None else dialect_for(airflow).version


def _entered(path: str, root: AnyPath | None) -> project_modules.Project:
    project = project_modules.project_of(path, _existing(root) if root else None)
    # Python remembers what a folder held, and would miss a module that was saved a moment ago.
    for folder in [folder for folder in sys.path_importer_cache if folder.startswith(project.root)]:
        if "site-packages" not in folder:
            del sys.path_importer_cache[folder]
    project.activate()
    return project


def _dag_files(folder: str, project: project_modules.Project, airflow: int | None) -> list[str]:
    from flownb.compat.loader import discovery

    def reads_regexps(path: str) -> bool:
        chosen = airflow or settings.setting("airflow", start=project.root) or settings.airflow_pin(project.root)
        try:
            choice = DialectChoice(_version(chosen), None if chosen else spelled(project.source(path)[1], project))
        except SyntaxError:
            return False
        return choice.dialect.ignore_syntax == "regexp"

    found = discovery.candidates(folder, project.dags_folder, reads_regexps)
    paths = [path for path in found if not os.access(path, os.R_OK) or discovery.might_define_dags(Path(path))]
    return sorted(paths, key=lambda path: not path.endswith(".py"))


def _load_folder(folder: str, project: project_modules.Project, airflow: int | None, dags: Dags) -> None:
    makers: dict[str, str] = {}
    paths = _dag_files(folder, project, airflow)
    project.compile_ahead(paths)
    for path in paths:
        try:
            file = DagFile(path, project, airflow)
        except (FlownbError, OSError) as error:
            dags.errors[path] = str(error)
            continue
        for dag_id, dag in file.dags.items():
            maker = file.made_in.get(dag_id, path)
            if makers.setdefault(dag_id, maker) != maker:
                dags.errors[path] = f"{path}: the id {dag_id!r} is taken by the DAG in {makers[dag_id]}. Rename one."
            elif maker == path or dag_id not in dags:  # A file that only imports a DAG yields to the one that makes it.
                dags[dag_id] = dag
    for path, message in dags.errors.items():
        warnings.warn_explicit(message, BrokenDagFile, path, 0)
