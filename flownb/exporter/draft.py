"""The steps of an export that write nothing: read the source, load its DAGs, and work out the files."""

from __future__ import annotations

import ast
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from flownb import collector
from flownb.checks import code, passwords, server_classes
from flownb.checks.check import check_dag
from flownb.checks.findings import Finding, Findings
from flownb.checks.places import unsilenced
from flownb.checks.releases import lacking_in
from flownb.exporter import files, plugins, sources, targets
from flownb.exporter.errors import Refused
from flownb.exporter.origins import Origin, origins_of
from flownb.exporter.requirements import Needs, fit_packages, needs_of
from flownb.exporter.rewrite.context_values import ContextValues
from flownb.exporter.rewrite.ruff import place_of, tidy, without_noqa
from flownb.exporter.rewrite.steps import rewrite_program
from flownb.exporter.verify import modules
from flownb.model.dialect import dialect_for
from flownb.model.errors import FlownbError, suggest
from flownb.model.releases import Target
from flownb.model.timetables.dialects import dates_depend_on_dialect
from flownb.source.cells import Cell
from flownb.source.magic_lines import identifier
from flownb.source.program.program import Program, Source
from flownb.source.program.unknown import unmarked
from flownb.source.task_cells.operator import CellTask

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

AnyPath = str | os.PathLike[str]
Names = str | Collection[str] | None
ALLOWABLE = ("top-level-read", "shell-line", "shared-global", "password")


@dataclass(frozen=True)
class Read:
    """A source whose code has passed the checks. None of it has been executed."""

    source: Source
    program: Program  # The statements that go into the file, before they are rewritten.
    live: dict[str, Workflow]  # The DAGs that were given, if the source was not a path.
    dag_ids: list[str] | None
    allow: list[str]
    findings: Findings


@dataclass(frozen=True)
class Loaded:
    """The source's DAGs, which have passed the checks, and the releases of Airflow to write for."""

    read: Read
    dags: dict[str, Workflow]
    target: Target
    findings: Findings
    notes: list[str]


@dataclass(frozen=True)
class Draft:
    """An export that is neither verified nor written. `text` is the DAG file, whose place is `path`."""

    loaded: Loaded
    path: Path
    text: str
    bundle: Path | None
    files: dict[Path, bytes]  # All that is to be written.
    folder: dict[str, bytes]  # The DAG file with its modules and templates, by name, whether or not it is a bundle.
    needs: Needs
    context_values: ContextValues | None  # Set if the dialect changes.
    findings: Findings
    notes: list[str]
    plugin: plugins.Plugin | None

    @property
    def whole_text(self) -> str:
        """The DAG file with the code that has moved to its plugin."""
        return self.plugin.as_one_file() if self.plugin else self.text

    @property
    def source(self) -> Source:
        return self.loaded.read.source

    def origins(self) -> list[Origin]:
        """For each statement of `text`, the statement of the source that it comes from."""
        return origins_of(self.text, self.loaded.read.program)


def draft(
    source: sources.Exportable,
    out: AnyPath | None = None,
    airflow: int | str | None = None,
    *,
    dag: Names = None,
    written_for: int | str | None = None,
    bundle: AnyPath | None = None,
    allow: Names = None,
    cells: Sequence[Cell] | None = None,
) -> Draft:
    """What `flownb.export` would write, given the same arguments. `cells` stand in for those of the file `source`."""
    return make_files(load_dags(read_source(source, dag, allow, cells), written_for, airflow), out, bundle)


@collector.paused()
def read_source(
    given: sources.Exportable, dag: Names = None, allow: Names = None, cells: Sequence[Cell] | None = None
) -> Read:
    dag_ids, allowed = _names(dag) or None, _names(allow)
    for rule in set(allowed).difference(ALLOWABLE):
        raise FlownbError(
            f"{rule!r} can't be allowed.{suggest(rule, ALLOWABLE) or ' These can: ' + ', '.join(ALLOWABLE)}"
        )
    source, live = sources.find(given, dag_ids, cells)
    for refusal in source.refusals:
        if not refusal.rule and refusal.dag_id in source.dag_ids():  # One with a rule is among the findings.
            raise Refused(f"Nothing was exported. {refusal.text}")
    if source.unknown:
        raise Refused(str(unmarked(source.unknown, "Nothing was exported")))
    program = source.program(portable=True)
    return Read(source, program, live, dag_ids, allowed, _accepted(code.check_code(source, program), allowed, source))


def load_dags(read: Read, written_for: int | str | None = None, airflow: int | str | None = None) -> Loaded:
    """This executes the source's definitions, unless its DAGs are live."""
    stated = None if written_for is None else dialect_for(written_for).version
    dags = sources.defined_by(read.source, read.live, read.dag_ids, stated)
    findings = Findings(read.findings)
    for dag in dags.values():
        dag.validate()
        _require_known_dialect(dag, stated)
        _require_working_cells(dag)
        found = (each for each in check_dag(dag, read.source) if each.rule != server_classes.RULE)  # Export mends it.
        findings += _accepted(found, read.allow, read.source)
    target, notes = targets.choose(dags.values(), airflow, read.source.path.parent)
    findings += _accepted(passwords.in_saved_notebook(read.source.path), read.allow, read.source)
    return Loaded(read, dags, target, findings, notes)


@collector.paused()
def make_files(loaded: Loaded, out: AnyPath | None, bundle: AnyPath | None = None) -> Draft:
    read, target = loaded.read, loaded.target
    bundle = Path(bundle).expanduser() if bundle else None
    path = _destination(out, bundle, next(iter(loaded.dags)))
    text, notes, values = rewrite_program(read.program, loaded.dags, target, read.source.cells)
    text, lint_notes = tidy(text, Path(os.path.abspath(path)), target, read.program)
    tree = ast.parse(text)
    _require_present(tree, text, loaded)
    needs = needs_of(tree, loaded.dags, read.source.folders, read.source.kinds.local_environment())
    notes = [*loaded.notes, *notes, *lint_notes, *fit_packages(needs, target)]
    modules.require_importable(needs, target)
    if values:
        modules.require_carried(needs, values)
    plugin = _plugin(text, path, loaded, needs)
    text = files.stamped(plugin.dag_text if plugin else text, target, read.source.path)
    folder, contents = files.bundle_files(path.name, text, needs), {path: text.encode()}
    if plugin:
        folder[plugin.name] = files.stamped(plugin.text, target).encode()
        if bundle or not plugin.is_redundant:
            place = bundle / plugin.name if bundle else plugin.place(path)
            contents[place] = folder[plugin.name]
            notes.append(plugin.note(place))
    contents = files.with_manifest(bundle, folder) if bundle else contents
    leaks = _secrets_in(contents, path, read)
    findings = Findings([*loaded.findings, *_accepted(leaks, read.allow, read.source)])
    return Draft(loaded, path, text, bundle, contents, folder, needs, values, findings, notes, plugin)


def _plugin(text: str, path: Path, loaded: Loaded, needs: Needs) -> plugins.Plugin | None:
    def tidied(part: str) -> str:
        return tidy(without_noqa(part), Path(os.path.abspath(path)), loaded.target, loaded.read.program).text

    return plugins.plugin_for(text, path, loaded.dags.values(), loaded.read.source, needs.modules, tidied)


def _names(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _accepted(found: Iterable[Finding], allow: Collection[str], source: Source) -> Findings:
    """The findings, if none of them blocks the export."""
    findings = Findings(unsilenced(found, source.cells))
    if blocking := Findings(each for each in findings if each.blocks and each.rule not in allow):
        rules = ",".join(dict.fromkeys(each.rule for each in blocking))
        raise Refused(f"Nothing was exported.\n{blocking!r}\nTo export it as it is, add --allow {rules} (allow=).")
    return findings


def _require_known_dialect(dag: Workflow, stated: int | None) -> None:
    if stated and dag.dialect.version != stated:
        raise FlownbError(
            f"{dag.dag_id} is declared for Airflow {dag.dialect.version}. Change that where it is declared."
        )
    if dag.dialect_is_open and dates_depend_on_dialect(dag):
        raise Refused(
            f"{dag.dag_id} could be written for Airflow 2 or 3, which give its schedule different dates. "
            "Say which with --written-for (written_for=), or for the project as `airflow` under [tool.flownb]."
        )


def _require_working_cells(dag: Workflow) -> None:
    """A run may have shown what the cells' text doesn't, such as a change in place that later tasks would miss."""
    for task in dag.tasks:
        if isinstance(task, CellTask) and (refusal := task.refusal()):
            raise Refused(f"Nothing was exported. {refusal}")


def _require_present(tree: ast.Module, text: str, loaded: Loaded) -> None:
    """Each release must have what the finished text uses."""
    lines = text.split("\n")
    found = [(place_of(loaded.read.program, lines[at - 1].strip()), why) for at, why in lacking_in(tree, loaded.target)]
    if found:
        raise Refused("\n".join(f"{place}: {why}" for place, why in found))


def _destination(out: AnyPath | None, bundle: Path | None, dag_id: str) -> Path:
    if out is None and bundle is None:
        raise FlownbError("Say where to write: -o FILE (out=), or --bundle FOLDER.")
    path = Path(out or f"{identifier(dag_id)}_dag.py").expanduser()
    if path.suffix != ".py":
        example = path / "my_dag.py" if path.is_dir() else path.with_name(f"{path.stem}.py")
        raise FlownbError(f"Airflow reads only .py files, and {path} is not one. Try {example}.")
    if bundle and path.name != str(path) and path.parent.resolve() != bundle.resolve():
        raise FlownbError(f"With a bundle, -o is the file's name in it: write -o {path.name}.")
    return bundle / path.name if bundle else path


def _secrets_in(contents: dict[Path, bytes], dag_file: Path, read: Read) -> Iterator[Finding]:
    cells = {cell.where(): cell.source for cell in read.source.cells}
    for path, content in contents.items():
        yield from passwords.in_file(path.name, content, cells if path == dag_file else {})
