"""Loads a project's DAG files, in a process that is there for nothing else."""

from __future__ import annotations

import os
import signal
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn
from zoneinfo import ZoneInfo

from flownb.compat.loader import dag_file, project_modules
from flownb.model import strictness
from flownb.model.code_location import is_users_file
from flownb.model.errors import FlownbError
from flownb.upgrader.deployment import Defaults
from flownb.upgrader.files import Module
from flownb.upgrader.plan import DagFile

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_TIME_LIMIT = 30  # Seconds for one file, as Airflow's dagbag_import_timeout.


class Loaded(NamedTuple):
    file: DagFile
    dags: list[Workflow]
    #: Why it did not load, or what flownb put up with and Airflow would refuse, each with its file and line.
    errors: list[tuple[Path, int, str]]


def load_files(
    files: Sequence[DagFile], defaults: Defaults, parsed: Mapping[Path, Module], *, strict: bool
) -> Iterator[Loaded]:
    """A folder's files are all loaded before the first is given, and their project stays the active one meanwhile.

    One step for many files, and then the next, is quicker than all the steps for each file in turn.
    """
    sys.dont_write_bytecode = True
    for _, together in groupby(files, lambda file: (file.root, os.path.dirname(file.path))):
        batch = list(together)
        project = project_modules.project_of(str(batch[0].path), str(batch[0].root))
        for module in (parsed[file.path] for file in batch if file.path in parsed):
            project.compile_parsed(str(module.file.path), module.file.content, module.tree)
        yield from [_load(file, project, defaults, strict) for file in batch]


def _load(file: DagFile, project: project_modules.Project, defaults: Defaults, strict: bool) -> Loaded:
    errors: list[tuple[Path, int, str]] = []

    def refused(text: str) -> None:
        errors.append((*_place(traceback.extract_stack(), file), text))

    def too_slow(*_: object) -> NoReturn:
        raise TimeoutError(f"it was still loading after {_TIME_LIMIT} seconds")

    os.chdir(file.root)
    signal.signal(signal.SIGALRM, too_slow)
    signal.alarm(_TIME_LIMIT)
    try:
        with strictness.objecting(refused, file.releases) if strict else nullcontext():
            project.activate()
            dags: list[Workflow] = list(dag_file.DagFile(str(file.path), project, file.version).dags.values())
    except FlownbError as error:
        cause = error.__cause__ or error
        text = str(cause) if isinstance(cause, FlownbError) else f"{type(cause).__name__}: {cause}"
        return Loaded(file, [], [(*_place(traceback.extract_tb(cause.__traceback__), file), text)])
    finally:
        signal.alarm(0)
    for dag in dags:
        _apply(defaults, dag)
    return Loaded(file, dags, errors)


def _place(frames: traceback.StackSummary, file: DagFile) -> tuple[Path, int]:
    """The innermost line that is the project's."""
    for frame in reversed(frames):
        if Path(frame.filename).is_relative_to(file.root) and is_users_file(frame.filename):
            return Path(frame.filename), frame.lineno or 0
    return file.path, 0


def _apply(defaults: Defaults, dag: Workflow) -> None:
    if dag.settings.get("catchup") is None and defaults.is_catchup_set:
        dag.catchup = defaults.catchup
    start = dag.settings.get("start_date") or (dag.settings.get("default_args") or {}).get("start_date")
    if defaults.timezone != "UTC" and not getattr(start, "tzinfo", None):
        dag.timezone = ZoneInfo(defaults.timezone)
