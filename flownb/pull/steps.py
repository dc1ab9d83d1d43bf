"""A pull, as a list of steps."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from flownb.engine import events
from flownb.model.errors import FlownbError, listed
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunState, State
from flownb.model.workflow import Workflow
from flownb.pull import address, records, variables
from flownb.pull.client import Client
from flownb.pull.differences import differences
from flownb.pull.download import download
from flownb.source import history, live
from flownb.source.program.program import Source
from flownb.staleness import reuse
from flownb.store.database import Store
from flownb.store.xcom.codec import Codec
from flownb.views.format import instance_name, plural

_WITHHELD_LISTED = 5


def pull(dag: Workflow, url: str, also: Collection[str], store: Store) -> RunRecord:
    """Store the run at `url`, with the Variables that the code names and those in `also`. A failure stores nothing."""
    source = _source_of(dag)
    with _connected(dag, url) as client:
        pulled = download(client)
        found = variables.fetch(client, dag, source, also)
        different = list(differences(client, dag, source, pulled))
        run = records.run_record(pulled, dag, found.values)
        withheld: list[str] = []
        tasks = records.task_records(pulled, dag, Codec(dag.dialect, store.files), withheld)
    _fingerprint(dag, run, tasks)
    run.source = history.source_of(dag, store)
    run.notes = [_outcome(dag, run, tasks, len(withheld)), *_first(withheld), *found.notes, *different]
    with store.transaction():
        store.add_run(run)
        store.save_tasks(run.key, tasks)
    for listener in events.listeners:
        listener.run_changed(replace(run, state=DagRunState.QUEUED), tasks)  # A view takes a run up when it starts.
        listener.run_changed(run, tasks)
    return run


def read(dag: Workflow, url: str, codec: Codec) -> list[TaskRecord]:
    """The states and XComs of the run at `url`, without storing it."""
    with _connected(dag, url) as client:
        return records.task_records(download(client, with_logs=False), dag, codec, [])


@contextmanager
def _connected(dag: Workflow, url: str) -> Iterator[Client]:
    where = address.parse(url)
    if where.dag_id != dag.dag_id:
        raise FlownbError(f"That address is of the DAG {where.dag_id}, and this is {dag.dag_id}. Open that one first.")
    with Client(where) as client:
        yield client


def _source_of(dag: Workflow) -> Source | None:
    try:
        return live.source_of([dag])
    except FlownbError:
        return None


def _fingerprint(dag: Workflow, run: RunRecord, tasks: list[TaskRecord]) -> None:
    """The server's results count as those of the code here, so that only an edit made after the pull outdates one."""
    fingerprints = reuse.fingerprints_for_pull(dag)
    for task in tasks:
        task.fingerprint = fingerprints.get(task.task_id)


def _outcome(dag: Workflow, run: RunRecord, tasks: list[TaskRecord], withheld: int) -> str:
    day = (run.logical_date or run.run_after).astimezone(dag.timezone)
    failed = [instance_name(task) for task in tasks if task.state is State.FAILED]
    ending = {DagRunState.SUCCESS: "it succeeded", DagRunState.FAILED: "it failed"}.get(run.state, "it is still going")
    here = plural(sum(len(task.xcoms or ()) for task in tasks) - withheld, "XCom")
    if keys := list(run.setup.variables):
        here += f" and the Variable{'s' * (len(keys) > 1)} {listed(keys)}"
    verb = "is" if here == "1 XCom" else "are"
    return f"{dag.dag_id}, {day.day} {day:%B}: {f'{listed(failed)} failed' if failed else ending}. {here} {verb} here."


def _first(withheld: list[str]) -> list[str]:
    more = len(withheld) - _WITHHELD_LISTED
    return withheld[:_WITHHELD_LISTED] + [f"{plural(more, 'more XCom')} could not be pulled."] * (more > 0)
