"""Loads some of a project's DAG files as they are, and works out the new text of the files that they use."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flownb.compat.loader import project_modules
from flownb.exporter.files import read_stamp
from flownb.exporter.rewrite.base import InPlace, Problem, Rewrite
from flownb.exporter.rewrite.context import NEIGHBOURS_NOTE
from flownb.exporter.rewrite.context_values import ContextValues
from flownb.exporter.rewrite.steps import rewrite_file
from flownb.model.dialect import DIALECTS
from flownb.model.releases import Target
from flownb.source.needs import TEMPLATE_CODE
from flownb.source.text_file import TextFile
from flownb.upgrader.deployment import Defaults
from flownb.upgrader.facts import Facts, facts_of
from flownb.upgrader.files import Files
from flownb.upgrader.loading import Loaded, load_files
from flownb.upgrader.plan import Before, Change, DagFile
from flownb.upgrader.report import Remark
from flownb.upgrader.templates import Templates

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_MAY_BE_TEMPLATE = {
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
}
_LARGEST_TEMPLATE = 1_000_000  # Bytes. A larger file that no task names is data.


class Job(NamedTuple):
    """What every step of an upgrade goes by."""

    files: Files
    target: Target
    #: The releases that the project will run on, as far as the target and its pin tell.
    releases: Target
    defaults: Defaults
    now: datetime


@dataclass
class Outcome:
    """What is to happen to one module or template."""

    #: None if it stays as it is.
    change: Change | None = None
    left: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    unknown_imports: list[Remark] = field(default_factory=list)


class Findings(NamedTuple):
    dag_files: list[Before]
    #: By DAG file and DAG id.
    facts: dict[Path, dict[str, Facts]]
    left: list[Remark]
    outcomes: dict[Path, Outcome]
    #: The template files that tasks name.
    named: set[Path]


class Share:
    def __init__(self, job: Job, paths: Sequence[Path]) -> None:
        self._job, self._files = job, job.files
        self._templates = Templates(job.files.paths)
        #: For each module or template file, and for each piece of Jinja code, the DAGs that use it.
        self._users: dict[Path | str, dict[Workflow, None]] = defaultdict(dict)
        self._named: set[Path] = set()
        self._left: list[Remark] = []
        self._facts: dict[Path, dict[str, Facts]] = {}
        self._outside: set[str] = set()
        files = [DagFile(path, job.files.root(path), job.files.version(path)) for path in paths]
        self._dag_files = {
            each.file.path: self._before(each)
            for each in load_files(files, job.defaults, job.files.modules, strict=False)
        }

    def findings(self, modules: Iterable[Path]) -> Findings:
        """For these modules, and for every template."""
        outcomes = {path: self._module(path) for path in modules} | dict(self._own_templates())
        self._report_outside()
        return Findings(list(self._dag_files.values()), self._facts, self._left, outcomes, self._named)

    def _before(self, loaded: Loaded) -> Before:
        file, dags, errors = loaded
        files, path = self._files, file.path
        self._outside.update(project_modules.active().files())
        for place, line, reason in errors:
            text = f"loading stops here, so the DAGs that need this line are not verified. {reason}"
            self._left.append(Remark(place, line, text))
        modules = files.used_by(path)
        uses = set(modules)
        templates = {dag: self._templates.of_dag(dag) for dag in dags}
        for dag in dags:
            found = [each for of_task in templates[dag].values() for each in of_task]
            template_files = {path for path, _ in found if path}
            uses |= template_files
            self._named |= {each for each in template_files if each.suffix != ".py"}
            code = (piece for path, text in found if not path for piece in TEMPLATE_CODE.findall(text))
            for used in (*modules, *template_files, *code):
                self._users[used][dag] = None
        if not errors:
            self._facts[path] = {dag.dag_id: facts_of(dag, templates[dag], self._job.now) for dag in dags}
        declarations = {each for each in modules if files.modules[each].declares_dag}
        return Before(file, None if errors else list(self._facts[path]), uses, declarations)

    def _rewrite(self, path: Path) -> Rewrite:
        files, job, module = self._files, self._job, self._files.modules[path]
        in_place = InPlace(
            DIALECTS[module.version],
            files.shared_names[path],
            files.keywords_passed,
            files.plugin_classes(path),
            job.defaults.catchup,
            job.defaults.timezone,
            job.releases,
        )
        return rewrite_file(module.file.text, module.tree, self._users[path], job.target, in_place)

    def _module(self, path: Path) -> Outcome:
        before, rewrite = self._files.modules[path].file.text, self._rewrite(path)
        text, outcome = rewrite.edits.result(), Outcome()
        if read_stamp(before) and text != before:
            advice = f"Export its source again, with --airflow {self._job.target}."
            return Outcome(left=[Remark(path, 1, f"this file is an export, and was not changed. {advice}")])
        # A test may use the database, and fails aloud if it needs what is gone.
        is_test = self._files.is_test(path)
        (outcome.notes if is_test else outcome.left).extend(_remarks(path, rewrite.problems))
        if any(each.blocks for each in rewrite.problems):
            return outcome
        outcome.notes += [Remark(path if each.line else None, each.line, each.text) for each in rewrite.notes]
        if not is_test:
            outcome.unknown_imports = [Remark(path, line, name) for name, line in rewrite.unknown_imports.items()]
        outcome.change = _change(self._files.modules[path].file, text)
        return outcome

    def _own_templates(self) -> Iterator[tuple[Path, Outcome]]:
        for path in self._files.paths:
            if path in self._named or (path.suffix in _MAY_BE_TEMPLATE and path.stat().st_size < _LARGEST_TEMPLATE):
                yield path, self._template(path)

    def _template(self, path: Path) -> Outcome:
        """A file that no task names is rewritten if tasks have its code, as when a DAG is built from YAML."""
        before = self._templates.file(path).text
        pieces = TEMPLATE_CODE.findall(before)
        dags = self._users[path] or {dag: None for piece in pieces for dag in self._users.get(piece, ())}
        values = ContextValues(dags, self._job.target.dialect)
        text, problems = _carried(before, values)
        if text == before and not problems:
            return Outcome()
        unused = [each for each in pieces if each not in self._users and each not in text]
        is_script = path.suffix in (".sh", ".bash")
        if path in self._named or (dags and not unused) or (is_script and not (unused or problems)):
            notes = [Remark(None, 0, NEIGHBOURS_NOTE)] * values.neighbours_used
            return Outcome(_change(self._templates.file(path), text), _remarks(path, problems), notes)
        if not unused:
            return Outcome()
        line = before.count("\n", 0, before.index(unused[0])) + 1
        advice = f"If Airflow does, {unused[0]:.80} must become {values.template(unused[0], lambda *_: None):.120}"
        return Outcome(left=[Remark(path, line, f"no loaded task is seen to render this file. {advice}")])

    def _report_outside(self) -> None:
        """Modules and templates that DAGs use, and that are not in the folder."""
        files = self._files
        imported = {Path(each).resolve() for each in self._outside} - files.modules.keys()
        for path in sorted(imported | self._named.difference(files.paths)):
            if path.suffix == ".py":
                files.read(path)
                rewrite = self._rewrite(path)
                needs_changes = bool(rewrite.problems) or rewrite.edits.result() != files.modules[path].file.text
            else:
                text = self._templates.file(path).text
                needs_changes = _carried(text, ContextValues(self._users[path], self._job.target.dialect)) != (text, [])
            if needs_changes:
                advice = "Upgrade a folder that has it."
                text = f"DAGs use this file, which needs changes and is outside the folder. {advice}"
                self._left.append(Remark(path, 0, text))
                stem = re.compile(rf"\b{re.escape(path.parent.name if path.stem == '__init__' else path.stem)}\b")
                for dag_file, each in self._dag_files.items():
                    if any(stem.search(files.modules[used].file.text) for used in files.used_by(dag_file)):
                        each.uses.add(path)


def _change(file: TextFile, text: str) -> Change | None:
    return Change(file, text) if text != file.text else None


def _carried(text: str, values: ContextValues) -> tuple[str, list[Problem]]:
    problems: list[Problem] = []
    return values.template(text, lambda above, why: problems.append(Problem(above + 1, why))), problems


def _remarks(path: Path, problems: Iterable[Problem]) -> list[Remark]:
    return [Remark(path, each.line, each.text + " The file was not changed." * each.blocks) for each in problems]
