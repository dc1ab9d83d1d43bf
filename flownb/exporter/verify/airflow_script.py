"""Run by real Airflow's Python, in a throwaway Airflow home: `python airflow_script.py FILE ANSWER JSONB [DATE]`."""

from __future__ import annotations

import json
import runpy
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

_ALERTS = [f"on_{event}_callback" for event in ("execute", "success", "failure", "retry", "skipped")]


def main(file: str, answer: str, jsonb: str, moment: str = "") -> None:
    import airflow

    is_2 = airflow.__version__.startswith("2.")
    if moment:
        from airflow.utils.db import initdb

        initdb()
    sys.path.append(str(Path(file).parent))
    bag, found = parse(file)
    if moment and not found["error"]:
        if is_2:
            bag.sync_to_db()  # Its `test` registers no DAG, and only a registered one can be triggered.
        else:
            _store_xcoms_as_postgresql(jsonb)
        found["outcomes"] = {name: _run(dag, datetime.fromisoformat(moment), is_2) for name, dag in bag.dags.items()}
    Path(answer).write_text(json.dumps(found))


def parse(file: str, has_database: bool = False) -> tuple[Any, dict[str, Any]]:
    """The file's `DagBag`, and what it holds."""
    import airflow

    try:
        from airflow.dag_processing.dagbag import DagBag
    except ImportError:  # Before Airflow 3.2.
        from airflow.models.dagbag import DagBag

    bag = DagBag(file)
    error = "\n".join(bag.import_errors.values() or filter(None, map(_why_not_stored, bag.dags.values())))
    if "no such table" in error and not has_database:  # Airflow 2 looks up a dataset's alias.
        from airflow.utils.db import initdb

        initdb()
        return parse(file, has_database=True)
    return bag, {
        "version": airflow.__version__,
        "error": error,
        "upstream": {
            dag_id: {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks}
            for dag_id, dag in bag.dags.items()
        },
    }


def _why_not_stored(dag: Any) -> str:
    """The scheduler knows a DAG only in its serialized form, which `dag.test()` and a `DagBag` can do without."""
    from airflow.serialization import serialized_objects

    serializer = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
    try:
        serializer.from_dict(json.loads(json.dumps(serializer.to_dict(dag))))
    except Exception as error:
        return f"{dag.dag_id} can't be serialized for the scheduler. {type(error).__name__}: {error}"
    return ""


def _store_xcoms_as_postgresql(jsonb: str) -> None:
    """This run is on SQLite, which keeps the order of keys and the floats that a server loses. `jsonb` has the rule."""
    from airflow.sdk.bases.xcom import BaseXCom

    read_back, serialize = runpy.run_path(jsonb)["read_back"], BaseXCom.serialize_value
    BaseXCom.serialize_value = staticmethod(lambda *args, **kwargs: read_back(serialize(*args, **kwargs)))


def _run(dag: Any, moment: datetime, is_2: bool) -> Any:
    from airflow.models.dagrun import DagRun
    from airflow.utils.session import create_session

    _silence(dag)
    tested = dag.test(execution_date=moment) if is_2 else dag.test(logical_date=moment, run_after=moment)
    outcome = runpy.run_path(str(Path(__file__).with_name("outcomes.py")))["outcome"]
    with create_session() as session:
        session.expire_all()
        run = session.query(DagRun).filter_by(dag_id=dag.dag_id, run_id=tested.run_id).one()
        tasks = [(each.task_id, each.map_index, each.state) for each in run.get_task_instances(session=session)]
        return outcome(run.state, tasks, _xcoms(session, run, is_2))


def _silence(dag: Any) -> None:
    """This run must not page anyone, and need not wait between tries."""
    dag.on_success_callback = dag.on_failure_callback = None
    for task in dag.tasks:
        quiet: dict[str, Any] = {"email": None, "retry_delay": timedelta(0), **{name: [] for name in _ALERTS}}
        getattr(task, "partial_kwargs", vars(task)).update(quiet)


def _xcoms(session: Any, run: Any, is_2: bool) -> list[Any]:
    from airflow.models import xcom

    table = xcom.XCom if is_2 else xcom.XComModel
    query = session.query(table.task_id, table.map_index, table.key, table.value)
    rows = query.filter_by(dag_id=run.dag_id, run_id=run.run_id)
    if is_2:
        return [(*row[:3], table.deserialize_value(row)) for row in rows]
    try:
        from airflow.sdk.serde import deserialize
    except ImportError:  # Before Airflow 3.2.
        from airflow.serialization.serde import deserialize

    return [(*row[:3], _readable(deserialize, row.value)) for row in rows]


def _readable(deserialize: Any, stored: Any) -> Any:
    try:
        return deserialize(stored)
    except Exception as error:
        return f"unreadable ({error})"


if __name__ == "__main__":
    main(*sys.argv[1:])
