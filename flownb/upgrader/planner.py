"""Works out the new text of each of a project's files, from shares of its DAG files that are loaded side by side."""

from __future__ import annotations

import importlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from flownb.exporter import targets
from flownb.model.releases import Target
from flownb.source.text_file import TextFile
from flownb.upgrader import deployment, working_copy
from flownb.upgrader.files import Files
from flownb.upgrader.plan import Change, Plan, Verification
from flownb.upgrader.processes import in_forks, shares
from flownb.upgrader.report import Remark
from flownb.upgrader.share import Findings, Job, Outcome, Share
from flownb.upgrader.verify import verify

#: Nearly every project needs these, and each fork would import them again.
_USUAL_IMPORTS = (
    "flownb.api.dag",
    "flownb.engine.templating.jinja",
    "flownb.operators.bash",
    "flownb.operators.python",
    "pendulum",
)


class _Work(NamedTuple):
    dag_files: Sequence[Path]
    modules: list[Path]


def plan_and_verify(
    folder: Path, target: Target, now: datetime, needs_commit: bool, python: str | None
) -> tuple[Plan, Verification]:
    """Runs in a new process. `python` is that of a real Airflow, to ask too."""
    for name in _USUAL_IMPORTS:
        importlib.import_module(name)
    files = Files(folder)
    job = Job(files, target, _releases(files, target), deployment.defaults(folder, files.paths), now)
    findings, outcomes = _examined(job)
    plan = _merged(files, findings, outcomes)
    _rewrite_requirements(plan, files.paths, target)
    if needs_commit:
        working_copy.require_committed(folder, plan.changes)
    facts = {path: each for share in findings for path, each in share.facts.items()}
    return plan, verify(job, plan, facts, python)


def _examined(job: Job) -> tuple[list[Findings], dict[Path, Outcome]]:
    """A text that suits each share's DAGs suits all. Where the shares differ, one process loads the file's users."""

    def examine(work: _Work) -> Findings:
        return Share(job, work.dag_files).findings(work.modules)

    findings = in_forks(examine, _divided(job.files))
    named = {path for share in findings for path in share.named}
    proposed: dict[Path, list[Outcome]] = defaultdict(list)
    for share in findings:
        for path, outcome in share.outcomes.items():
            if path in share.named or path not in named:
                proposed[path].append(outcome)
    outcomes = {path: each[0] for path, each in proposed.items()}
    if disputed := {path for path, each in proposed.items() if each.count(each[0]) < len(each)}:
        dag_files = [each for share in findings for each in share.dag_files]
        is_anyones = not disputed <= named | job.files.modules.keys()  # A template that no task names.
        users = [each.file.path for each in dag_files if is_anyones or each.uses & disputed]
        modules = [path for path in job.files.modules if path in disputed]
        [together] = in_forks(lambda paths: Share(job, paths).findings(modules).outcomes, [users])
        outcomes |= {path: together[path] for path in disputed}
    return findings, outcomes


def _divided(files: Files) -> list[_Work]:
    """Each share rewrites the modules that its DAG files use, and a part of those that none uses."""
    parts = shares(list(files.dag_files))
    used = [{module for path in part for module in files.used_by(path)} for part in parts]
    unused = [
        path
        for path, module in files.modules.items()
        if module.imports_airflow and not any(path in each for each in used)
    ]
    return [
        _Work(part, [*filter(used[number].__contains__, files.modules), *unused[number :: len(parts)]])
        for number, part in enumerate(parts)
    ]


def _merged(files: Files, findings: list[Findings], outcomes: dict[Path, Outcome]) -> Plan:
    plan = Plan(left=[Remark(path, *why) for path, why in files.broken.items()])
    for share in findings:
        plan.dag_files += share.dag_files
        plan.left += share.left
    for path, outcome in outcomes.items():
        plan.left += outcome.left
        plan.notes += outcome.notes
        plan.unknown_imports += outcome.unknown_imports
        if outcome.change:
            plan.changes[path] = outcome.change
    return plan


def _rewrite_requirements(plan: Plan, paths: list[Path], target: Target) -> None:
    is_pinned = False
    for file in (TextFile.read(path) for path in paths if deployment.has_requirements(path)):
        current = plan.changes[file.path].text if file.path in plan.changes else file.text
        text = deployment.repinned(current, target)
        is_pinned |= text == current and deployment.has_pin(text)
        if text != current and deployment.is_locked(text):
            plan.left.append(Remark(file.path, 0, "this locks Airflow 2 and all that it needs. Generate it again."))
        elif text != current:
            plan.changes[file.path] = Change(file, text)
    if is_pinned and any(each.declarations & plan.changes.keys() for each in plan.dag_files):
        text = "the project pins Airflow 3 already. Files that don't import airflow.sdk were taken to be for 2."
        plan.notes.append(Remark(None, 0, text))
    plan.notes += deployment.notes(paths, target)
    plan.left += deployment.ignore_patterns(paths)


def _releases(files: Files, target: Target) -> Target:
    if len(target.releases) == 1:
        return target
    texts = (TextFile.read(path).text for path in files.paths if deployment.has_requirements(path))
    if any(deployment.has_pin(text) and deployment.repinned(text, target) != text for text in texts):
        return Target.newest(target.version)
    named = targets.named_by((), target.version, files.folder)
    return named.target if named else target
