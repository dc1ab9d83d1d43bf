"""`flownb check`: the checks of export, and those of providers and releases, on files and folders."""

from __future__ import annotations

import os
import traceback
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from flownb.checks import code, passwords, providers
from flownb.checks.check import check_dag
from flownb.checks.findings import Finding, Findings, require_ignorable
from flownb.checks.places import place_of, unsilenced
from flownb.checks.releases import check_imports
from flownb.checks.unknown_lines import unknown_lines
from flownb.compat.loader.load import dag_files
from flownb.exporter import sources, targets
from flownb.exporter.verify.parsing import export_refusal, problems
from flownb.exporter.verify.real_airflow import interpreter
from flownb.model import strictness
from flownb.model.dialect import dialect_for
from flownb.model.errors import FlownbError
from flownb.model.releases import Target
from flownb.secrets.masking import mask
from flownb.source.cells import Cell
from flownb.source.needs import imports_of
from flownb.source.program.program import Source
from flownb.source.program.unknown import UnmarkedLines

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

AnyPath = str | os.PathLike[str]


def check_paths(
    *paths: AnyPath,
    dag_id: str | None = None,
    airflow: int | str | None = None,
    ignore: Collection[str] = (),
    verify_with: AnyPath | None = None,
    discover: bool = False,
) -> Findings:
    """A file that reads data at its top level is not executed, so its DAGs get the checks of their code alone.

    With `discover`, a named file is passed over unless its folder's check would take it.
    """
    require_ignorable(ignore)
    is_one_file = len(paths) == 1 and not os.path.isdir(paths[0]) and not discover
    if dag_id and not is_one_file:
        raise FlownbError("--dag picks a DAG of one file. Name just that file, or leave --dag out.")
    python = interpreter(verify_with) if verify_with else None
    checker = _Checker(dag_id, airflow, ignore, is_one_file)
    for file in _files(paths, airflow, discover):
        checker.check(file)
    if not (checker.found or checker.loaded or checker.declared or discover):
        raise FlownbError(f"There is no DAG in {', '.join(map(str, paths))}, so nothing was checked.")
    if python:
        for source, problem in problems(python, checker.loaded, checker.asked):
            checker.add([Finding("airflow", source.path.name, problem.strip(), "")], source.path, source.cells)
    return Findings(checker.found, () if python else sorted(checker.unchecked))


def _files(paths: Iterable[AnyPath], airflow: int | str | None, discover: bool) -> Iterable[Path]:
    in_folder = cache(partial(dag_files, airflow=airflow))
    found = []
    for path in (os.path.abspath(os.path.expanduser(each)) for each in paths):
        if not os.path.isfile(path):
            found += in_folder(path)
        elif not discover or path in in_folder(os.path.dirname(path)):
            found.append(path)
    return map(Path, {os.path.realpath(path): path for path in found}.values())


class _Checker:
    """Gathers the findings of one file after another."""

    def __init__(self, dag_id: str | None, airflow: int | str | None, ignore: Collection[str], is_one_file: bool):
        self._dag_ids, self._ignore, self._is_one_file = [dag_id] if dag_id else None, ignore, is_one_file
        self._version = None if airflow is None else dialect_for(airflow).version
        #: None also for Airflow 1.10, which is a dialect to read and no release to check against.
        self.asked = None if airflow is None or str(airflow).startswith("1") else Target.named(airflow)
        self.found: dict[Finding, None] = {}
        #: The sources that were executed, with their DAGs.
        self.loaded: dict[Source, dict[str, Workflow]] = {}
        #: The file that declares each DAG id seen so far.
        self.declared: dict[str, Path] = {}
        self.unchecked: set[str] = set()

    def check(self, path: Path) -> None:
        try:
            self._check(sources.find(path, self._dag_ids)[0])
        except FlownbError as error:
            if self._is_one_file and (self._dag_ids or isinstance(error, sources.NoDag)):
                raise
            if not isinstance(error, sources.NoDag):
                place, _, rest = mask(str(error)).partition(": ")
                where, problem = (place, rest) if place.startswith(f"{path.name}, ") else (path.name, mask(str(error)))
                self.add([Finding("source", where, problem, "The rest of it is unchecked.", True)], path, ())

    def add(self, findings: Iterable[Finding], path: Path, cells: Sequence[Cell]) -> set[str]:
        """Keep those that are neither ignored nor silenced, each with its file and line. Returns their rules."""
        kept = [each for each in unsilenced(findings, cells) if each.rule not in self._ignore]
        file = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        for finding in kept:
            cell, line = place_of(finding, cells or [Cell("", 1, "file", file=path.name)])
            where = finding.where
            if not where.startswith(path.name):
                where = f"{cell.where(line) if cell else path.name}, {where}"
            if not self._is_one_file:
                where = file.as_posix() + where.removeprefix(path.name)
            line = line if cell and cell.kind == "file" else 0
            self.found[finding._replace(where=where, file=file.as_posix(), line=line)] = None
        return {each.rule for each in kept}

    def _check(self, source: Source) -> None:
        add = partial(self.add, path=source.path, cells=source.cells)
        add(unknown_lines(source))
        refusals = (each for each in source.refusals if not each.rule)  # One with a rule is found by that check.
        add(Finding("task-cell", f"DAG {each.dag_id}", "it can't run.", each.text, True) for each in refusals)
        try:
            program = source.program(portable=True)
        except UnmarkedLines:  # The DAGs are built by one of them.
            return
        add(passwords.in_saved_notebook(source.path))
        if "top-level-read" in add(code.check_code(source, program)):
            add(self._duplicates(source, dict.fromkeys(source.dag_ids(), source.path)))
            return
        add(providers.missing_classes(program.tree, program.where))
        self.unchecked |= providers.unchecked(program.tree)
        dags = self.loaded[source] = self._load(source)
        files = {dag_id: Path(getattr(dag, "declared_in", "") or source.path) for dag_id, dag in dags.items()}
        add(self._duplicates(source, files))
        for dag in dags.values():
            add(check_dag(dag, source))
            add(providers.check_operators(dag))
        self._check_release(source, dags.values())

    def _load(self, source: Source) -> dict[str, Workflow]:
        """Export mends much of what Airflow would refuse, so only a file that is deployed as it is loads strictly."""
        if not sources.is_deployed(source):
            return sources.defined_by(source, {}, self._dag_ids, self._version)
        refused: list[Finding] = []
        target = self.asked or targets.of_project(source.path.parent)
        with strictness.objecting(partial(_note_refusal, source, refused), target):
            dags = sources.defined_by(source, {}, self._dag_ids, self._version)
        self.add(refused, source.path, source.cells)
        return dags

    def _check_release(self, source: Source, dags: Collection[Workflow]) -> None:
        """What it lacks of a DAG file or a notebook's export, and of the project's modules that those import."""
        version = min(dag.dialect.version for dag in dags)
        named = targets.named_by(dags, version, source.path.parent)
        narrowed = self.asked or (named.target if named else None)
        target = narrowed or Target.newest(version)
        program = source.program()
        if sources.is_deployed(source):
            self.add(check_imports(program.tree, target, program.where), source.path, source.cells)
        elif narrowed and not source.unknown and (why := export_refusal(source, dags, narrowed)):
            self.add([Finding("refused", source.path.name, "export would refuse it:", why)], source.path, ())
        modules = imports_of(program.tree, source.folders)
        for name, tree in modules.trees.items():
            path = modules.files[name]
            cell = Cell(path.read_text(errors="replace"), 1, "file", file=path.name)
            found = [*check_imports(tree, target, cell.where), *providers.missing_classes(tree, cell.where)]
            self.add(found, path, [cell])
            self.unchecked |= providers.unchecked(tree)

    def _duplicates(self, source: Source, files: dict[str, Path]) -> Iterator[Finding]:
        """Airflow reads no notebooks, and a notebook's export may well lie beside it."""
        for dag_id, file in files.items() if sources.is_deployed(source) else ():
            if (first := self.declared.setdefault(dag_id, file)) != file:
                other = os.path.relpath(first, source.path.parent)
                problem = f"the id {dag_id} is also that of a DAG in {other}, and Airflow keeps only one."
                yield Finding("duplicate-id", f"DAG {dag_id}", problem, "Rename one of them.")


def _note_refusal(source: Source, refused: list[Finding], problem: str) -> None:
    frames = (frame for frame in reversed(traceback.extract_stack()) if frame.filename.startswith(str(source.path)))
    line = next((frame.lineno for frame in frames), None)
    where = source.program().where(line) if line else source.path.name
    refused.append(Finding("refused", where, "Airflow would not load this:", problem))
