"""The checks of export, on a file or a folder, without the export."""

import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from flownb.checks import code, passwords
from flownb.checks.check import check_dag
from flownb.checks.findings import Finding, Findings
from flownb.checks.unknown_lines import unknown_lines
from flownb.compat.loader.load import dag_files
from flownb.exporter import sources
from flownb.model import scope, strictness
from flownb.model.dialect import dialect_for
from flownb.model.errors import FlownbError
from flownb.source.program.program import Source
from flownb.source.program.unknown import UnmarkedLines


def check_path(path: str, dag_id: str | None = None, airflow: int | str | None = None) -> Findings:
    """A file that reads data at its top level is not executed, so its DAGs get the checks of their code alone."""
    path, version = str(path), dialect_for(airflow).version if airflow else None
    if not Path(path).is_dir():
        return Findings(dict.fromkeys(_check_file(path, dag_id, version, {})))
    if dag_id:
        raise FlownbError("--dag picks a DAG of one file. Name the file, or check the whole folder.")
    found = Findings()
    declared: dict[str, str] = {}
    for file in dag_files(path, airflow=version):
        try:
            found.extend(_check_file(file, None, version, declared))
        except sources.NoDag:
            continue
        except FlownbError as error:
            found.append(Finding("source", Path(file).name, str(error), "The rest of it is unchecked.", blocks=True))
    return Findings(dict.fromkeys(found))


def _check_file(path: str, dag_id: str | None, airflow: int | None, declared: dict[str, str]) -> Iterator[Finding]:
    """`declared` has the file that declares each DAG id seen so far."""
    dag_ids = [dag_id] if dag_id else None
    source, _ = sources.find(path, dag_ids)
    found = list(unknown_lines(source))
    refusals = (each for each in source.refusals if not each.rule)  # One with a rule is found by that check.
    found += [Finding("task-cell", f"DAG {each.dag_id}", "it can't run.", each.text, True) for each in refusals]
    try:
        program = source.program(portable=True)
    except UnmarkedLines:  # The DAGs are built by one of them.
        yield from found
        return
    found += code.check_code(source, program)
    yield from found
    yield from passwords.in_saved_notebook(source.path)
    if not any(each.rule == "top-level-read" for each in found):
        refused: list[Finding] = []
        # Export mends much of this in a notebook, but a DAG file is deployed as it is.
        objector = partial(_note_refusal, source, refused) if source.path.suffix == ".py" else None
        with scope.holding(strictness.objector, objector):
            dags = sources.defined_by(source, {}, dag_ids, airflow)
        yield from refused
        for dag in dags.values():
            # Airflow reads no notebooks, and a notebook's export may well lie beside it.
            own = getattr(dag, "declared_in", None) or path
            if path.endswith(".py") and (first := declared.setdefault(dag.dag_id, own)) != own:
                problem = (
                    f"the id {dag.dag_id} is also that of a DAG in {Path(first).name}, and Airflow keeps only one."
                )
                yield Finding("duplicate-id", Path(path).name, problem, "Rename one of them.")
            yield from check_dag(dag, source)


def _note_refusal(source: Source, refused: list[Finding], problem: str) -> None:
    frames = (frame for frame in reversed(traceback.extract_stack()) if frame.filename.startswith(str(source.path)))
    line = next((frame.lineno for frame in frames), None)
    where = source.program().where(line) if line else source.path.name
    refused.append(Finding("refused", where, "Airflow would not load this:", problem))
