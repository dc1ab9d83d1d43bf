"""Loads a project as it is, and works out the new text of each of its files."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flownb.compat.loader import project_modules
from flownb.exporter import targets
from flownb.exporter.files import read_stamp
from flownb.exporter.rewrite.base import InPlace, Problem
from flownb.exporter.rewrite.context import NEIGHBOURS_NOTE
from flownb.exporter.rewrite.context_values import ContextValues
from flownb.exporter.rewrite.steps import rewrite_file
from flownb.model.dialect import DIALECTS
from flownb.model.releases import Target
from flownb.source.needs import TEMPLATE_CODE
from flownb.source.text_file import TextFile
from flownb.upgrader import deployment
from flownb.upgrader.facts import Facts, facts_of
from flownb.upgrader.files import Files
from flownb.upgrader.loading import DagFile, load_file
from flownb.upgrader.report import Remark
from flownb.upgrader.templates import Templates

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_MAY_BE_TEMPLATE = (
    ".sql",
    ".hql",
    ".sh",
    ".bash",
    ".j2",
    ".jinja",
    ".jinja2",
    ".json",
    ".yaml",
    ".yml",
    ".html",
    ".txt",
)
_LARGEST_TEMPLATE = 1_000_000  # Bytes. A larger file that no task names is data.


class Change(NamedTuple):
    file: TextFile
    text: str


class Before(NamedTuple):
    """A DAG file as it was."""

    file: DagFile
    #: By DAG id. None if it did not load.
    facts: dict[str, Facts] | None
    #: Itself, its modules and its templates.
    uses: set[Path]
    #: Those of them that declare a DAG.
    declarations: set[Path]


@dataclass
class Plan:
    defaults: deployment.Defaults
    #: The releases that the project will run on, as far as the target and its pin tell.
    releases: Target
    changes: dict[Path, Change] = field(default_factory=dict)
    dag_files: list[Before] = field(default_factory=list)
    #: Their lines are those of the files before the changes.
    left: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    #: Airflow's internals that flownb knows nothing of. The text of each is a dotted path.
    unknown_imports: list[Remark] = field(default_factory=list)


def make_plan(folder: Path, target: Target, now: datetime) -> Plan:
    return _Planner(Files(folder), target, now).plan


class _Planner:
    def __init__(self, files: Files, target: Target, now: datetime) -> None:
        self._files, self._target, self._now = files, target, now
        self._templates = Templates(files.paths)
        self.plan = Plan(deployment.defaults(files.folder, files.paths), _releases(files, target))
        #: For each module or template file, and for each piece of Jinja code, the DAGs that use it.
        self._users: dict[Path | str, dict[Workflow, None]] = defaultdict(dict)
        self._outside: set[Path] = set()
        self.plan.left += [Remark(path, *why) for path, why in files.broken.items()]
        for path in files.dag_files:
            self._load(path)
        imported = {path for each in self.plan.dag_files for path in each.uses}
        for path, module in list(files.modules.items()):
            if module.imports_airflow or path in imported:
                self._rewrite_module(path)
        self._rewrite_templates()
        self._report_outside()
        self._rewrite_requirements()

    def _load(self, path: Path) -> None:
        files = self._files
        file = DagFile(path, files.root(path), files.version(path))
        dags, errors = load_file(file, self.plan.defaults, strict=False)
        self._outside |= {Path(each).resolve() for each in project_modules.active().files()} - files.modules.keys()
        for place, line, reason in errors:
            text = f"loading stops here, so the DAGs that need this line are not verified. {reason}"
            self.plan.left.append(Remark(place, line, text))
        modules = files.used_by(path)
        uses = set(modules)
        for dag in dags:
            found = [each for task in dag.tasks for each in self._templates.of_task(task)]
            template_files = {path for path, _ in found if path}
            uses |= template_files
            code = (piece for path, text in found if not path for piece in TEMPLATE_CODE.findall(text))
            for used in (*modules, *template_files, *code):
                self._users[used][dag] = None
        facts = None if errors else {dag.dag_id: facts_of(dag, self._templates, self._now) for dag in dags}
        self.plan.dag_files.append(
            Before(file, facts, uses, {each for each in modules if files.modules[each].declares_dag})
        )

    def _in_place(self, path: Path) -> InPlace:
        files, defaults = self._files, self.plan.defaults
        return InPlace(
            DIALECTS[files.modules[path].version],
            files.shared_names[path],
            files.keywords_passed,
            files.plugin_classes(path),
            defaults.catchup,
            defaults.timezone,
            self.plan.releases,
        )

    def _rewrite_module(self, path: Path) -> None:
        module, plan = self._files.modules[path], self.plan
        rewrite = rewrite_file(module.file.text, module.tree, self._users[path], self._target, self._in_place(path))
        text = rewrite.edits.result()
        if read_stamp(module.file.text) and text != module.file.text:
            advice = f"Export its source again, with --airflow {self._target}."
            plan.left.append(Remark(path, 1, f"this file is an export, and was not changed. {advice}"))
            return
        # A test may use the database, and fails aloud if it needs what is gone.
        remarks = plan.notes if self._files.is_test(path) else plan.left
        remarks += _remarks(path, rewrite.problems)
        if any(each.blocks for each in rewrite.problems):
            return
        plan.notes += [Remark(path if each.line else None, each.line, each.text) for each in rewrite.notes]
        if text != module.file.text and not _is_python(text):
            plan.left.append(Remark(path, 0, "flownb's changes would break this file. Convert it by hand."))
            return
        if remarks is plan.left:
            plan.unknown_imports += [Remark(path, line, name) for name, line in rewrite.unknown_imports.items()]
        self._change(module.file, text)

    def _change(self, file: TextFile, text: str) -> None:
        if text != file.text:
            self.plan.changes[file.path] = Change(file, text)

    def _rewrite_templates(self) -> None:
        """A file that no task names is rewritten if tasks have its code, as when a DAG is built from YAML."""
        own = set(self._files.paths)
        named = {path for path in self._users if isinstance(path, Path) and path.suffix != ".py" and self._users[path]}
        self._outside |= {path for path in named if path not in own}
        others = [path for path in own if path.suffix in _MAY_BE_TEMPLATE and path.stat().st_size < _LARGEST_TEMPLATE]
        for path in sorted(own.intersection([*named, *others])):
            file = self._templates.file(path)
            pieces = TEMPLATE_CODE.findall(file.text)
            dags = self._users[path] or {dag: None for piece in pieces for dag in self._users.get(piece, ())}
            values = ContextValues(dags, self._target.dialect)
            text, problems = _carried(file.text, values)
            unused = [each for each in pieces if each not in self._users and each not in text]
            if text == file.text and not problems:
                continue
            if path in named or (dags and not unused) or (path.suffix in (".sh", ".bash") and not (unused or problems)):
                self._change(file, text)
                self.plan.left += _remarks(path, problems)
                self.plan.notes += [Remark(None, 0, NEIGHBOURS_NOTE)] * values.neighbours_used
            elif unused:
                line = file.text.count("\n", 0, file.text.index(unused[0])) + 1
                advice = (
                    f"If Airflow does, {unused[0]:.80} must become {values.template(unused[0], lambda *_: None):.120}"
                )
                self.plan.left.append(Remark(path, line, f"no loaded task is seen to render this file. {advice}"))

    def _report_outside(self) -> None:
        """Modules and templates that DAGs use, and that are not in the folder."""
        for path in sorted(self._outside):
            if path.suffix == ".py":
                self._files.read(path)
                module = self._files.modules[path]
                rewrite = rewrite_file(module.file.text, module.tree, [], self._target, self._in_place(path))
                needs_changes = bool(rewrite.problems) or rewrite.edits.result() != module.file.text
            else:
                text = self._templates.file(path).text
                needs_changes = _carried(text, ContextValues(self._users[path], self._target.dialect)) != (text, [])
            if needs_changes:
                text = (
                    "DAGs use this file, which needs changes and is outside the folder. Upgrade a folder that has it."
                )
                self.plan.left.append(Remark(path, 0, text))
                stem = re.compile(rf"\b{re.escape(path.parent.name if path.stem == '__init__' else path.stem)}\b")
                for each in self.plan.dag_files:
                    if any(
                        stem.search(self._files.modules[used].file.text) for used in self._files.used_by(each.file.path)
                    ):
                        each.uses.add(path)

    def _rewrite_requirements(self) -> None:
        plan, paths, is_pinned = self.plan, self._files.paths, False
        for file in (TextFile.read(path) for path in paths if deployment.has_requirements(path)):
            current = plan.changes[file.path].text if file.path in plan.changes else file.text
            text = deployment.repinned(current, self._target)
            is_pinned |= text == current and deployment.has_pin(text)
            if not deployment.is_locked(text):
                self._change(file, text)
            elif text != current:
                plan.left.append(Remark(file.path, 0, "this locks Airflow 2 and all that it needs. Generate it again."))
        if is_pinned and any(each.declarations & plan.changes.keys() for each in plan.dag_files):
            text = "the project pins Airflow 3 already. Files that don't import airflow.sdk were taken to be for 2."
            plan.notes.append(Remark(None, 0, text))
        plan.notes += deployment.notes(paths, self._target)
        plan.left += deployment.ignore_patterns(paths)


def _releases(files: Files, target: Target) -> Target:
    if len(target.releases) == 1:
        return target
    texts = (TextFile.read(path).text for path in files.paths if deployment.has_requirements(path))
    if any(deployment.has_pin(text) and deployment.repinned(text, target) != text for text in texts):
        return Target.newest(target.version)
    named = targets.named_by((), target.version, files.folder)
    return named.target if named else target


def _is_python(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True


def _carried(text: str, values: ContextValues) -> tuple[str, list[Problem]]:
    problems: list[Problem] = []
    return values.template(text, lambda above, why: problems.append(Problem(above + 1, why))), problems


def _remarks(path: Path, problems: Iterable[Problem]) -> list[Remark]:
    return [Remark(path, each.line, each.text + " The file was not changed." * each.blocks) for each in problems]
