"""Loads a copy of the project that has the planned changes, and compares its DAGs with those from before."""

from __future__ import annotations

import ast
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from flownb import project
from flownb.checks.releases import lacking_in
from flownb.exporter.rewrite.provider_changes import dropped_arguments
from flownb.model import dates
from flownb.model.code_location import is_installed
from flownb.source.text_file import TextFile
from flownb.upgrader.facts import RUNS, Facts, facts_of, run_differences, value_differences
from flownb.upgrader.files import Module, is_source_folder, walk
from flownb.upgrader.loading import Loaded, load_files
from flownb.upgrader.plan import Change, DagFile, Plan, Verdict, Verification
from flownb.upgrader.processes import in_forks, shares
from flownb.upgrader.report import Remark
from flownb.upgrader.share import Job
from flownb.upgrader.templates import Templates


class _After(NamedTuple):
    facts: dict[str, Facts]
    errors: list[tuple[Path, int, str]]


class _Copy(NamedTuple):
    """`top` holds the project and what it imports, and `place` is the copy of that."""

    job: Job
    top: str
    place: str

    def path(self, original: Path) -> Path:
        return Path(self.place + str(original).removeprefix(self.top.rstrip(os.sep)))

    def dag_file(self, file: DagFile) -> DagFile:
        return DagFile(self.path(file.path), self.path(file.root), self.job.target.version, self.job.releases)

    def restated(self, text: str) -> str:
        """With the project's paths."""
        return text.replace(self.place, self.top)


def verify(job: Job, plan: Plan, facts: Mapping[Path, dict[str, Facts]], python: str | None) -> Verification:
    """`facts` are those from before. A change that would not be valid Python is taken out of the plan."""
    folder = job.files.folder
    top = Path(os.path.commonpath([folder, project.root(folder), *{each.file.root for each in plan.dag_files}]))
    compared = [f"the same tasks, edges, next {RUNS} runs and rendered templates"]
    with tempfile.TemporaryDirectory(prefix="upgrade-") as scratch:
        copy = _Copy(job, str(top), str(Path(scratch).resolve() / (top.name or "project")))
        _stage(top, Path(copy.place), folder, plan.changes)

        loaded = {each.file.path: each.file for each in plan.dag_files if each.dag_ids is not None}
        parts = shares(list(loaded))
        others = [path for path in plan.changes if path.suffix == ".py" and path not in loaded]

        def judge(number: int) -> tuple[dict[Path, Verdict], list[Path]]:
            parsed, broken = _parsed(copy, [*parts[number], *others[number :: len(parts)]], plan.changes)
            found = _loaded(copy, [loaded[path] for path in parts[number]], parsed)
            return {path: _verdict(path, facts[path], after, job.now) for path, after in found.items()}, broken

        verdicts: dict[Path, Verdict] = {}
        for found, broken in in_forks(judge, range(len(parts))):
            verdicts |= found
            for path in broken:
                del plan.changes[path]
                plan.left.append(Remark(path, 0, "flownb's changes would break this file. Convert it by hand."))
        if not python:
            return Verification(verdicts, compared, None, set())
        from flownb.upgrader import real_airflow

        files = [copy.dag_file(each.file) for each in plan.dag_files]
        imports = [each.text for each in plan.unknown_imports]
        answer = real_airflow.ask(python, files, imports, job.defaults, job.now)
    real_airflow.require_version(answer, job.target)
    for path, theirs in zip((each.file.path for each in plan.dag_files), answer["files"], strict=True):
        verdict = verdicts.setdefault(path, Verdict({}, {}))
        for dag_id, text in real_airflow.faults(facts.get(path, {}), theirs, answer["version"]):
            verdict.faults.setdefault(dag_id, [Remark(path, 0, copy.restated(text))])
    compared.append(f"Airflow {answer['version']} finds the same tasks, edges and runs")
    return Verification(verdicts, compared, answer["version"], set(answer["importable"]))


def _stage(source: Path, copy: Path, folder: Path, changes: Mapping[Path, Change]) -> None:
    """Copy `source`, which is or holds the project's `folder`, with the changes made. Only Python is really copied."""
    copy.mkdir(parents=True)
    for path in source.iterdir():
        if change := changes.get(path):
            (copy / path.name).write_bytes(change.file.encoded(change.text))
        elif path.is_dir() and (
            folder.is_relative_to(path) or (path.is_relative_to(folder) and is_source_folder(path))
        ):
            _stage(path, copy / path.name, folder, changes)
        elif path.suffix == ".py" and path.is_relative_to(folder) and os.access(path, os.R_OK) and path.is_file():
            shutil.copyfile(path, copy / path.name)  # Code that resolves `__file__` must stay in the copy.
        elif path.name != "__pycache__":
            (copy / path.name).symlink_to(path)


def _parsed(copy: _Copy, paths: list[Path], changes: Mapping[Path, Change]) -> tuple[dict[Path, Module], list[Path]]:
    """The files as they will be, by their paths in the copy. Then those that are not valid Python."""
    parsed, broken = {}, []
    for path in paths:
        if path in changes:
            file, text = changes[path]
        else:
            file = copy.job.files.modules[path].file
            text = file.text
        try:
            module = Module(TextFile(copy.path(path), file.encoded(text)), ast.parse(text))
            parsed[module.file.path] = module
        except SyntaxError:
            broken.append(path)
    return parsed, broken


def _loaded(copy: _Copy, files: list[DagFile], parsed: Mapping[Path, Module]) -> dict[Path, _After]:
    # PYTHONPATH or an editable install may lead into the project.
    inside = [each for each in sys.path if Path(each).is_relative_to(copy.top) and not is_installed(each)]
    sys.path[:] = [str(copy.path(Path(each))) if each in inside else each for each in sys.path]
    folder = copy.path(copy.job.files.folder)
    templates = Templates(
        chain(walk(folder), (each for each in folder.rglob("*") if each.is_symlink() and each.is_file()))
    )
    copies = list(map(copy.dag_file, files))
    lacking = {path: lacking_in(parsed[path].tree, copy.job.releases) for path, *_ in copies if path in parsed}
    loaded = zip(files, load_files(copies, copy.job.defaults, parsed, strict=True), strict=True)
    return {file.path: _after(copy, each, templates, lacking.get(each.file.path, [])) for file, each in loaded}


def _after(copy: _Copy, loaded: Loaded, templates: Templates, lacking: list[tuple[int, str]]) -> _After:
    """What is returned speaks of the project, not of the copy."""
    file, dags, errors = loaded
    errors += [(file.path, *each) for each in lacking if dags]
    facts = {dag.dag_id: facts_of(dag, templates.of_dag(dag), copy.job.now) for dag in dags}
    for pieces in (pieces for each in facts.values() for pieces in each.rendered.values()):
        pieces.update({piece: copy.restated(text) for piece, text in pieces.items() if text})
    dropped = {advice: task for dag in dags for task in dag.tasks for advice in dropped_arguments(task)}
    errors += [(file.path, 0, f"in {task.task_id}, {advice}") for advice, task in dropped.items()]
    return _After(facts, [(Path(copy.restated(str(path))), line, copy.restated(text)) for path, line, text in errors])


def _verdict(path: Path, before: dict[str, Facts], after: _After, now: datetime) -> Verdict:
    verdict = Verdict({}, {})
    if after.errors:
        verdict.faults[""] = [
            Remark(file, line, f"Airflow 3 would not take this: {why}") for file, line, why in after.errors
        ]
        if not after.facts:
            return verdict
    for dag_id, old in before.items():
        new = after.facts.get(dag_id)
        if found := _first(run_differences(old, new, dates.now() - now) if new else iter(["it would be gone"])):
            verdict.differences[dag_id] = found
        elif new and (found := _first(value_differences(old, new))):
            advice = "Have it use what an Airflow 3 run has, such as logical_date or the data interval."
            verdict.faults[dag_id] = [Remark(path, 0, f"{dag_id}: {found}. {advice}")]
    return verdict


def _first(differences: Iterator[str]) -> str:
    return "; ".join(islice(differences, 3))
