"""A DAG's own stored runs: those of the file or notebook that defines it."""

from __future__ import annotations

import os
import sys
from datetime import timedelta
from typing import Any

from flownb.model import dates
from flownb.model.records import RunRecord
from flownb.model.timetables.runs import day_of
from flownb.model.workflow import Workflow
from flownb.store import sources
from flownb.store.database import Store, existing_store

#: The `fileloc` of a DAG that a kernel's cell declared ends in this.
IN_A_KERNEL = "<notebook>"


def source_of(dag: Workflow, store: Store) -> str:
    """What the DAG's runs have as their `source`."""
    return sources.claim(store, dag.dag_id, _file_of(dag))


def runs_of(dag: Workflow, **filters: Any) -> list[RunRecord]:
    """With the filters of `Store.runs`. Looking never creates a store."""
    store = existing_store()
    return store.runs(dag.dag_id, source=source_of(dag, store), **filters) if store else []


def latest(dag: Workflow, date: dates.When | None = None) -> RunRecord | None:
    """The run or test that was last worked on, or the newest on `date`. Tests, commands and graphs go by it."""
    if date:
        return next(iter(runs_on(dag, date, tests=True)), None)
    from flownb.store import overview

    store = existing_store()
    return overview.last_stored(store, dag.dag_id, source_of(dag, store)) if store else None


def latest_run(dag: Workflow) -> RunRecord | None:
    """The run of the whole DAG on the date of `latest`, if that date has one."""
    from flownb.store import overview

    found, store = latest(dag), existing_store()
    return overview.run_under(store, found) if store and found else None


def runs_on(dag: Workflow, when: dates.When, **filters: Any) -> list[RunRecord]:
    """Those whose logical date is that instant, or on that day in the DAG's time zone, the newest first."""
    first = last = dates.utc(dates.parse(when, dag.timezone))
    if dates.is_day(when):
        first, last = day_of(dag, first)
    found = runs_of(dag, since=first, before=last + timedelta(microseconds=1), **filters)
    return sorted(found, key=lambda run: -run.key)


def is_in_kernel(dag: Workflow) -> bool:
    """Whether a cell declared it, itself or through a function that it called."""
    return _declared_in(dag).endswith(IN_A_KERNEL)


def _declared_in(dag: Workflow) -> str:
    return dag.fileloc if dag.origin else getattr(dag, "declared_in", dag.fileloc)


def _file_of(dag: Workflow) -> str | os.PathLike[str] | None:
    declared_in = _declared_in(dag)
    if os.path.basename(declared_in) == "<stdin>":
        return None
    if not is_in_kernel(dag):
        return declared_in
    if "IPython" not in sys.modules:
        return None
    from flownb.source import kernel

    shell = kernel.shell()
    if shell is None:
        return None
    # After a notebook is renamed its kernel may still be told the old name, and must keep its runs.
    found: os.PathLike[str] | None = kernel.saved_notebook() or shell.meta.get("flownb_file")
    shell.meta["flownb_file"] = found
    return found
