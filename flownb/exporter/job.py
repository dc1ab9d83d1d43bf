"""One export: the steps from a source to a verified file."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from flownb.checks import code, outputs
from flownb.checks.check import check_dag
from flownb.checks.findings import Finding, Findings
from flownb.exporter import files, sources
from flownb.exporter.errors import Refused
from flownb.exporter.report import Export
from flownb.exporter.requirements import needs_of
from flownb.exporter.rewrite.arguments import rewrite_arguments
from flownb.exporter.rewrite.base import Rewrite
from flownb.exporter.rewrite.behaviour import carry_behaviour
from flownb.exporter.rewrite.context import rewrite_context
from flownb.exporter.rewrite.context_values import ContextValues
from flownb.exporter.rewrite.doc_md import add_documentation
from flownb.exporter.rewrite.imports import rewrite_imports
from flownb.exporter.rewrite.ruff import tidy
from flownb.exporter.verify import outcomes, real_airflow, verify
from flownb.exporter.verify.clean_process import FreshProcess
from flownb.model import dates
from flownb.model.errors import FlownbError, suggest
from flownb.secrets import masking
from flownb.source.magic_lines import identifier
from flownb.source.program.desugar import imported_names

AnyPath = str | os.PathLike[str]
ALLOWABLE = ("top-level-read", "shell-line", "shared-global", "password")


class Job:
    """Call the public methods in order. Making one reads the source and checks it, but executes none of it."""

    def __init__(self, given: sources.Exportable, dag_ids: Collection[str] | None, allow: Collection[str]) -> None:
        for rule in set(allow).difference(ALLOWABLE):
            raise FlownbError(
                f"{rule!r} can't be allowed.{suggest(rule, ALLOWABLE) or ' These can: ' + ', '.join(ALLOWABLE)}"
            )
        self._dag_ids, self._allow, self._findings = dag_ids, allow, Findings()
        self._source, self._live = sources.find(given, dag_ids)
        self._program = self._source.program(portable=True)
        self._accept(code.check_code(self._source, self._program))

    def libraries(self) -> set[str]:
        """Those of the program's imports that are slow, and do nothing but import."""
        imported = (path for each in self._program.statements for _, path in imported_names(each.node))
        return {path.partition(".")[0] for path in imported} & {"pandas", "numpy", "polars", "pyarrow", "pendulum"}

    def _accept(self, findings: Iterable[Finding]) -> None:
        self._findings += findings
        if blocking := Findings(each for each in self._findings if each.blocks and each.rule not in self._allow):
            rules = ",".join(dict.fromkeys(each.rule for each in blocking))
            raise Refused(f"Nothing was exported.\n{blocking!r}\nTo export it as it is, add --allow {rules} (allow=).")

    def load(self, written_for: int | None, target: int | None) -> None:
        """Get the source's DAGs, check them, and settle which Airflow to write for."""
        self._dags = sources.defined_by(self._source, self._live, self._dag_ids, written_for)
        for dag in self._dags.values():
            dag.validate()
            if written_for and dag.dialect.version != written_for:
                raise FlownbError(
                    f"{dag.dag_id} is declared for Airflow {dag.dialect.version}. Change that where it is declared."
                )
            bare = dag.schedule is not dag.timetable and type(dag.timetable).__name__.startswith(("Cron", "Delta"))
            if dag.dialect_is_open and (bare or (dag.start_date and "schedule" not in dag.settings)):
                raise Refused(
                    f"{dag.dag_id} could be written for Airflow 2 or 3, which give its schedule different dates. "
                    "Say which with --written-for (written_for=), or for the project as `airflow` under [tool.flownb]."
                )
            self._accept(check_dag(dag, self._source))
        versions = {dag.dialect.version for dag in self._dags.values()}
        if not target and len(versions) > 1:
            raise FlownbError(
                "Some of these DAGs are for Airflow 2 and some for 3. Choose with --airflow, or one DAG with --dag."
            )
        self._target = target or versions.pop()
        self._accept(outputs.saved_secrets(self._source.path))

    def make(self, out: AnyPath | None, bundle: AnyPath | None) -> None:
        """Work out the text of the file, and what goes with it."""
        self._bundle = Path(bundle).expanduser() if bundle else None
        self._path = self._destination(out)
        rewrite = Rewrite(self._program, self._dags, self._target)
        self._values = ContextValues(rewrite.converted, self._target) if rewrite.converted else None
        rewrite_imports(rewrite)
        rewrite_arguments(rewrite)
        if self._values:
            rewrite_context(rewrite, self._values)
            carry_behaviour(rewrite)
        add_documentation(rewrite, self._source.cells)
        text, notes = tidy(rewrite.result(), Path(os.path.abspath(self._path)), self._target, self._program)
        self._text, self._tree, self._notes = files.stamped(text, self._target), ast.parse(text), rewrite.notes + notes
        self._needs = needs_of(self._tree, self._dags, self._source.folders, self._source.local_environment())
        if self._target == 2 and (pins := [each for each in self._needs.packages if re.match(r"pandas==[3-9]", each)]):
            self._needs.packages[self._needs.packages.index(pins[0])] = "pandas<3"
            self._notes.append("Airflow 2.11 can't store a DataFrame of pandas 3 as an XCom, so it needs pandas<3.")
        verify.require_importable(self._needs, self._target)
        if self._values:
            verify.require_carried(self._needs, self._values)
        self._folder = files.bundle_files(self._path.name, self._text, self._needs)
        self._files = (
            files.with_manifest(self._bundle, self._folder) if self._bundle else {self._path: self._text.encode()}
        )
        self._refuse_secrets()

    def _destination(self, out: AnyPath | None) -> Path:
        if out is None and self._bundle is None:
            raise FlownbError("Say where to write: -o FILE (out=), or --bundle FOLDER.")
        path = Path(out or f"{identifier(next(iter(self._dags)))}_dag.py").expanduser()
        if path.suffix != ".py":
            example = path / "my_dag.py" if path.is_dir() else path.with_name(f"{path.stem}.py")
            raise FlownbError(f"Airflow reads only .py files, and {path} is not one. Try {example}.")
        if self._bundle and path.name != str(path) and path.parent.resolve() != self._bundle.resolve():
            raise FlownbError(f"With a bundle, -o is the file's name in it: write -o {path.name}.")
        return self._bundle / path.name if self._bundle else path

    def _refuse_secrets(self) -> None:
        for name, path in self._needs.modules.items() if self._bundle else ():
            self._accept(code.passwords(ast.parse(path.read_bytes()), lambda line, name=name: f"{name}, line {line}"))  # type: ignore[misc]
        masking.survey()
        for path, content in self._files.items():
            for owner in outputs.known_secrets(content.decode(errors="replace")):
                holders = (each.where for each in self._program.statements if outputs.known_secrets(each.text))
                where = next(holders, path.name) if path == self._path else path.name
                self._accept(
                    [Finding("password", where, f"this has the secret of {owner}.", "Read it in a task.", True)]
                )

    def guard(self, unguarded: bool) -> None:
        """Refuse to overwrite someone's work, before time goes into verifying."""
        if not unguarded:
            files.require_ours(files.outdated(self._files), self._bundle)

    def verify(self, fresh: FreshProcess, python: AnyPath | None, run: bool, logical_date: str | None) -> None:
        python = python and real_airflow.interpreter(python)
        moment = dates.utc(dates.parse(logical_date or dates.now().replace(microsecond=0))).isoformat() if run else None
        fresh.load(self._text, self._source.path, self._target)
        here, there = verify.facts_here(self._dags, self._source, self._values), fresh.facts()
        verify.require_same(here, there, self._dags, self._source, self._tree, bool(self._live))
        count = sum(len(dag.task_dict) for dag in self._dags.values())
        self._verified = [
            f"a fresh process gives the same {count} task{'s' * (count != 1)}, edges, arguments and values"
        ]
        self._differences: list[str] = []
        if python:
            answer = real_airflow.ask(str(python), self._folder, self._path.name, self._needs, moment)
            real_airflow.require_same_graphs(answer, self._dags, self._target)
            self._verified.append(f"Airflow {answer['version']} reads the same tasks and edges")
        if moment:
            theirs = answer["outcomes"] if python else fresh.run(moment)
            ours = {dag_id: outcomes.outcome_here(dag, moment) for dag_id, dag in self._dags.items()}
            place = f"on Airflow {answer['version']}" if python else "from the file"
            self._differences = [masking.mask(each) for each in outcomes.differences(ours, theirs, place)]
            self._verified.append(f"a run {place} gives the same states and XComs")
            self._notes += [
                f"{dag_id} failed in both runs."
                for dag_id, each in ours.items()
                if each[outcomes.STATE] == "failed" and not self._differences
            ]

    def finish(self, check: bool) -> Export:
        """Write what has changed, the DAG file last so that Airflow never sees it without its modules."""
        report = Export(
            self._path,
            self._text,
            self._target,
            list(self._dags),
            self._needs,
            self._findings,
            self._notes,
            self._verified,
        )
        report.differences = self._differences
        changed = sorted(files.outdated(self._files), key=lambda path: path == self._path)
        if check:
            report.outdated = [path for path in changed if path.name != files.MANIFEST]
        elif not report.differences:
            for path in changed:
                files.write(path, self._files[path])
            report.written = changed
        return report
