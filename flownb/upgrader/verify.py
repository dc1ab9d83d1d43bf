"""Loads a copy of the project that has the planned changes, and compares its DAGs with those from before."""

from __future__ import annotations

import ast
import os
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from flownb import project
from flownb.checks.releases import lacking_in
from flownb.exporter.rewrite.provider_changes import dropped_arguments
from flownb.model import dates
from flownb.model.code_location import is_installed
from flownb.model.releases import Target
from flownb.upgrader import real_airflow, working_copy
from flownb.upgrader.deployment import Defaults
from flownb.upgrader.facts import Facts, facts_of, run_differences, value_differences
from flownb.upgrader.files import walk
from flownb.upgrader.loading import DagFile, in_new_process, load_file
from flownb.upgrader.plan import Before, Plan
from flownb.upgrader.report import Remark
from flownb.upgrader.templates import Templates


class After(NamedTuple):
    facts: dict[str, Facts]
    errors: list[tuple[Path, int, str]]


class Verdict(NamedTuple):
    """Of one DAG file. The lines of `faults` are those of the changed files."""

    #: How each DAG's tasks or runs would differ, by its id. Such a change must not be written.
    differences: dict[str, str]
    #: What would fail, by DAG id, or under "" for the whole file.
    faults: dict[str, list[Remark]]


class Verification(NamedTuple):
    verdicts: dict[Path, Verdict]
    #: From real Airflow, if it was asked: its version, and the unknown imports that it has.
    version: str | None
    importable: set[str]


def verify(folder: Path, plan: Plan, target: Target, now: datetime, python: str | None) -> Verification:
    loaded = [each for each in plan.dag_files if each.facts is not None]
    top = Path(os.path.commonpath([folder, project.root(folder), *(each.file.root for each in plan.dag_files)]))
    with tempfile.TemporaryDirectory(prefix="upgrade-") as scratch:
        copy = Path(scratch).resolve() / (top.name or "project")
        working_copy.stage(top, copy, folder, plan.changes)

        def copied(file: DagFile) -> DagFile:
            path, root = (copy / each.relative_to(top) for each in (file.path, file.root))
            return DagFile(path, root, target.version, plan.releases)

        files = [copied(each.file) for each in loaded]
        found = in_new_process(load_copy, copy / folder.relative_to(top), files, plan.defaults, now, (copy, top))
        verdicts = {each.file.path: _verdict(each, after, now) for each, after in zip(loaded, found, strict=True)}
        if not python:
            return Verification(verdicts, None, set())
        imports = [each.text for each in plan.unknown_imports]
        answer = real_airflow.ask(python, [copied(each.file) for each in plan.dag_files], imports, plan.defaults, now)
    real_airflow.require_version(answer, target)
    for before, theirs in zip(plan.dag_files, answer["files"], strict=True):
        verdict = verdicts.setdefault(before.file.path, Verdict({}, {}))
        for dag_id, text in real_airflow.faults(before, theirs, answer["version"]):
            remark = Remark(before.file.path, 0, text.replace(str(copy), str(top)))
            verdict.faults.setdefault(dag_id, [remark])
    return Verification(verdicts, answer["version"], set(answer["importable"]))


def load_copy(
    folder: Path, files: list[DagFile], defaults: Defaults, now: datetime, paths: tuple[Path, Path]
) -> list[After]:
    """`paths` are the copy's and the project's. What is returned speaks of the project."""
    copy, top = map(str, paths)
    # PYTHONPATH or an editable install may lead into the project.
    inside = [each for each in sys.path if Path(each).is_relative_to(top) and not is_installed(each)]
    sys.path[:] = [each.replace(top, copy, 1) if each in inside else each for each in sys.path]
    templates = Templates(
        [*walk(folder), *(path for path in folder.rglob("*") if path.is_symlink() and path.is_file())]
    )
    found = []
    for file in files:
        dags, errors = load_file(file, defaults, strict=True)
        if dags and file.releases:
            errors += [(file.path, *each) for each in lacking_in(ast.parse(file.path.read_bytes()), file.releases)]
        facts = {dag.dag_id: facts_of(dag, templates, now) for dag in dags}
        for pieces in (pieces for each in facts.values() for pieces in each.rendered.values()):
            pieces.update({piece: text.replace(copy, top) for piece, text in pieces.items() if text})
        dropped = {advice: task for dag in dags for task in dag.tasks for advice in dropped_arguments(task)}
        errors += [(file.path, 0, f"in {task.task_id}, {advice}") for advice, task in dropped.items()]
        errors = [(Path(str(path).replace(copy, top)), line, text.replace(copy, top)) for path, line, text in errors]
        found.append(After(facts, errors))
    return found


def _verdict(before: Before, after: After, now: datetime) -> Verdict:
    verdict, path = Verdict({}, {}), before.file.path
    if after.errors:
        verdict.faults[""] = [
            Remark(file, line, f"Airflow 3 would not take this: {why}") for file, line, why in after.errors
        ]
        if not after.facts:
            return verdict
    for dag_id, old in (before.facts or {}).items():
        new = after.facts.get(dag_id)
        if found := _first(run_differences(old, new, dates.now() - now) if new else iter(["it would be gone"])):
            verdict.differences[dag_id] = found
        elif new and (found := _first(value_differences(old, new))):
            advice = "Have it use what an Airflow 3 run has, such as logical_date or the data interval."
            verdict.faults[dag_id] = [Remark(path, 0, f"{dag_id}: {found}. {advice}")]
    return verdict


def _first(differences: Iterator[str]) -> str:
    return "; ".join(islice(differences, 3))
