"""All the checks together."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from flownb.checks import code, passwords, providers, runs, server_classes, tasks
from flownb.checks.findings import Finding, Findings
from flownb.checks.places import unsilenced
from flownb.checks.seeds import shared_seeds
from flownb.checks.templates import check_templates
from flownb.checks.undated import undated_reads
from flownb.checks.unknown_lines import unknown_lines
from flownb.model.errors import FlownbError
from flownb.source.live import source_of
from flownb.source.program.program import Source

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


def check(dag: Workflow) -> Findings:
    """What would go wrong with a live DAG on Airflow."""
    try:
        source = source_of([dag])
        program = source.program(portable=True)
        found = [*unknown_lines(source), *code.check_code(source, program)]
        found += passwords.in_saved_notebook(source.path)
    except FlownbError as error:
        unread = Finding("source", f"DAG {dag.dag_id}", str(error), "Its code is unchecked until then.", blocks=True)
        return Findings([unread, *runs.catchup(dag), *runs.big_xcoms(dag)])
    found += [*providers.missing_classes(program.tree, program.where), *providers.check_operators(dag)]
    found += check_dag(dag, source)
    return Findings(dict.fromkeys(unsilenced(found, source.cells)), providers.unchecked(program.tree))


def check_dag(dag: Workflow, source: Source) -> Iterator[Finding]:
    """The checks that need the DAG itself."""
    works = tasks.work_of(dag, source)
    yield from tasks.shared_globals(works, source)
    yield from shared_seeds(works, source)
    yield from tasks.local_files(works)
    yield from check_templates(dag)
    yield from undated_reads(dag, works, source)
    yield from server_classes.in_dag_file(dag, source)
    yield from runs.catchup(dag)
    yield from runs.big_xcoms(dag)
