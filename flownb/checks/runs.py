"""Checks of a DAG's runs: those that a deployment would start, and what the last one here stored."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from flownb.checks.findings import Finding
from flownb.model import dates

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

MANY_RUNS = 100
_COUNTED = 2000
_FILE = re.compile(r"[\w-]+\.(?:arrow|json)")
BIG_XCOM = 1_000_000  # Bytes.
_OBJECT_STORAGE = (
    "Pass a reference instead, or have Airflow keep big XComs in object storage (apache-airflow-providers-common-io): "
    "AIRFLOW__CORE__XCOM_BACKEND=airflow.providers.common.io.xcom.backend.XComObjectStorageBackend, "
    "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH=s3://aws_default@bucket/xcom, "
    f"AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_THRESHOLD={BIG_XCOM}."
)


def catchup(dag: Workflow) -> Iterator[Finding]:
    if not (dag.catchup and dag.timetable.can_be_scheduled):
        return
    from flownb.model.timetables.runs import coming

    now = dates.now()
    due = list(islice(takewhile(lambda run: run.run_after <= now, coming(dag, now)), _COUNTED))
    if len(due) >= MANY_RUNS:
        count = f"{len(due):,} runs" + " or more" * (len(due) == _COUNTED)
        default = "" if "catchup" in dag.settings else ", as it is by default in Airflow 2"
        yield Finding(
            "catchup",
            f"DAG {dag.dag_id}",
            f"catchup is on{default}, so a new deployment starts {count}, back to {due[0].run_after:%Y-%m-%d}.",
            "Set catchup=False or a later start_date, and backfill the dates you need.",
        )


def big_xcoms(dag: Workflow) -> Iterator[Finding]:
    """Of each task's latest result here."""
    from flownb.source import history
    from flownb.store.database import open_store

    seen: set[str] = set()
    for run in history.runs_of(dag, tests=True, limit=20):
        store = open_store()
        sizes: dict[str, int] = {}
        for task in store.tasks(run.key, dag.task_dict.keys() - seen):
            for text in (task.xcoms or {}).values():
                sizes[task.task_id] = max(sizes.get(task.task_id, 0), _size(text, store.files))
        seen |= sizes.keys()
        for task_id, size in sizes.items():
            if size > BIG_XCOM:
                problem = f"it stored an XCom of about {size / 1e6:,.1f} MB, too big to keep in Airflow's database."
                yield Finding("big-xcom", f"task {task_id}", problem, _OBJECT_STORAGE)


def _size(text: str, folder: Path) -> int:
    """An encoded value, with the files that it names."""
    files = (folder / name for name in set(_FILE.findall(text)))
    return len(text) + sum(file.stat().st_size for file in files if file.is_file())
