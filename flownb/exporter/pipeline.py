"""`flownb.export`, as a list of steps."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from flownb import collector
from flownb.exporter.verify.clean_process import FreshProcess
from flownb.model.errors import FlownbError

if TYPE_CHECKING:
    from flownb.exporter.report import Export
    from flownb.exporter.sources import Exportable

AnyPath = str | os.PathLike[str]


def export(
    source: Exportable,
    out: AnyPath | None = None,
    airflow: int | str | None = None,
    *,
    dag: str | Collection[str] | None = None,
    written_for: int | str | None = None,
    bundle: AnyPath | None = None,
    allow: str | Collection[str] = (),
    force: bool = False,
    check: bool = False,
    diff: bool = False,
    verify_with: AnyPath | None = None,
    run: bool = False,
    logical_date: str | None = None,
) -> Export:
    """Write a DAG file that Airflow runs as flownb does, or refuse and say why. No task runs unless `run`.

    source: a DAG, several, or the path of a notebook or a DAG file; `dag` picks some of its DAGs by id.
    airflow: a release such as "3.1", or 2 or 3 for every release of that version. By default it is the DAG's own
        dialect, which `written_for` states if the source doesn't tell, narrowed by the project's pin.
    bundle: a folder to hold the file with its modules, templates and requirements.txt; `out` is then its name there.
    allow: findings to export in spite of: "top-level-read", "shell-line", "shared-global", "password".
    force: overwrite a file that export didn't write, or that was edited since.
    check: write nothing, and report whether the file is up to date.
    diff: write nothing, and report what would change.
    verify_with: the Python of an environment with Airflow, which must read the same tasks and edges from the file.
    run: also run the DAG and the file, on that Airflow if given, at `logical_date`, and compare states and XComs.

    >>> flownb.export("dags/sales.py", "sales_for_2.py", airflow=2)
    """
    if logical_date and not run:
        raise FlownbError("A date is for the run that compares the two: add --run (run=True).")
    with FreshProcess() as fresh:
        with collector.importing():
            # These take as long to import as the other process takes to start.
            from flownb.exporter import draft, files, hand_edits, report
            from flownb.exporter.verify.verify import verify

        read = draft.read_source(source, dag, allow)
        fresh.prepare(read.program.imported_packages())
        loaded = draft.load_dags(read, written_for, airflow)
        made = draft.make_files(loaded, out, bundle)
        if not (force or check or diff):
            hand_edits.require_nothing_lost(made.files, made.path, made.bundle)
        verification = verify(made, fresh, verify_with, run, logical_date)
    done = report.report_of(made, verification)
    # The DAG file goes last, so that Airflow never sees it without its modules.
    changed = sorted(files.outdated(made.files), key=lambda path: path == made.path)
    if diff:
        done.diff = files.differences({path: made.files[path] for path in changed})
    if check:
        done.outdated = [path for path in changed if path.name != files.MANIFEST]
        done.edited = made.path in changed and hand_edits.would_be_lost(made.path, made.text)
    elif not (diff or done.differences):
        hand_edits.remember(made.text)
        for path in changed:
            files.write(path, made.files[path])
        done.written = changed
    return done
