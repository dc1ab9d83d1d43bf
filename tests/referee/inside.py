"""The part of the referee that runs in Airflow's environment. It reads its request, as JSON, from standard input."""

import contextlib
import faulthandler
import importlib
import json
import os
import runpy
import shutil
import sys
import time
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

facts = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("facts.py"))))
HOME = Path(os.environ["AIRFLOW_HOME"])
SOURCE = Path(__file__).parents[2] / "flownb"
SECONDS_A_FILE = 900
#: A scheduler's every round costs more with each open run.
RUNS_AT_ONCE = 10


def verifier():
    return runpy.run_path(str(SOURCE / "exporter/verify/airflow_script.py"))


def installed():
    import airflow

    return Airflow2() if airflow.__version__.startswith("2.") else Airflow3()


def with_dag_test(request):
    empty, database = Path(request["empty_database"]), HOME / "airflow.db"
    if empty.exists():
        shutil.copy(empty, database)
    side = installed()
    side.store_as_postgresql()
    if not empty.exists():
        create_database(database, empty)
    for file, answer in request["files"].items():
        faulthandler.dump_traceback_later(SECONDS_A_FILE, exit=True, file=sys.__stderr__)
        Path(answer).write_text(json.dumps(outcome(side, Path(file), request)))


def create_database(database, keep_as):
    import sqlite3

    from airflow.utils.db import initdb

    initdb()
    copy = keep_as.with_suffix(f".{os.getpid()}")
    sqlite3.connect(database).execute("VACUUM INTO ?", [str(copy)])
    copy.replace(keep_as)


def outcome(side, file, request):
    """The file's own folder plays the DAGs folder, so it can import its neighbours."""
    sys.path.append(str(file.parent))
    bag = side.bag(file)
    found = {dag_id: facts.of_structure(dag) for dag_id, dag in bag.dags.items()}
    for dag in bag.dags.values() if request["serialize"] else ():
        if problem := verifier()["_why_not_stored"](dag):
            bag.import_errors[dag.dag_id] = problem
    # By id, since a bag's order changes from one process to the next.
    for dag_id, dag in sorted(bag.dags.items()) if request["run"] and not bag.import_errors else ():
        try:
            run_id = side.test(dag, file, datetime.fromisoformat(request["logical_date"]), request["conf"])
        except Exception as error:
            found[dag_id] |= facts.of_refusal(error)
        else:
            found[dag_id] |= read_run(side, dag_id, run_id)
    sys.path.remove(str(file.parent))
    return {"error": "\n".join(bag.import_errors.values()) or None, "dags": found}


def with_server(request):
    """The files lie in the DAGs folder of a running server, which parses and runs them. We only trigger and read."""
    side = installed()
    waiting = [served(side, file, Path(answer), request) for file, answer in request["files"].items()]
    while waiting:
        waiting[:RUNS_AT_ONCE] = [steps for steps in waiting[:RUNS_AT_ONCE] if next(steps, None)]
        time.sleep(2)


def served(side, file, answer, request):
    """Write one file's answer, yielding what it waits for."""
    faulthandler.dump_traceback_later(SECONDS_A_FILE, exit=True, file=sys.__stderr__)
    while not (parsed := read_parsed(file)):
        yield "to be parsed"
    error, found = parsed
    moment = request["logical_date"] and datetime.fromisoformat(request["logical_date"])
    for dag_id in sorted(found) if request["run"] else ():
        try:
            run_id = side.trigger(dag_id, moment, request["conf"]).run_id
        except Exception as refusal:
            found[dag_id] |= facts.of_refusal(refusal)
            continue
        while not has_ended(dag_id, run_id):
            yield "its run to end"
        found[dag_id] |= read_run(side, dag_id, run_id)
        faulthandler.dump_traceback_later(SECONDS_A_FILE, exit=True, file=sys.__stderr__)
    answer.write_text(json.dumps({"error": error, "dags": found}))


def read_parsed(file):
    """The import error and the DAGs that the server has for a file, or None while it has neither."""
    from airflow.models import DagModel
    from airflow.models.errors import ParseImportError
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.utils.session import create_session

    with create_session() as session:
        for error in session.query(ParseImportError).filter(ParseImportError.filename.endswith(Path(file).name)):
            return error.stacktrace, {}
        ids = [dag_id for (dag_id,) in session.query(DagModel.dag_id).filter_by(fileloc=file)]
        dags = {dag_id: SerializedDagModel.get_dag(dag_id, session=session) for dag_id in ids}
        return (None, {dag_id: facts.of_structure(dag) for dag_id, dag in dags.items()}) if dags else None


def has_ended(dag_id, run_id):
    from airflow.models import DagRun
    from airflow.utils.session import create_session

    with create_session() as session:
        return session.query(DagRun.state).filter_by(dag_id=dag_id, run_id=run_id).scalar() in ("success", "failed")


def read_run(side, dag_id, run_id):
    from airflow.models import DagRun
    from airflow.utils.session import create_session

    with create_session() as session:
        session.expire_all()
        run = session.query(DagRun).filter_by(dag_id=dag_id, run_id=run_id).one()
        tasks = [(ti.task_id, ti.map_index, ti.state, ti.try_number) for ti in run.get_task_instances(session=session)]
        return facts.of_run(run.state, tasks, side.xcoms(session, dag_id, run_id))


class Airflow3:
    def store_as_postgresql(self):
        """SQLite keeps what JSONB loses. The cases that a real server recorded hold this rule to account."""
        verifier()["_store_xcoms_as_postgresql"](str(SOURCE / "model/jsonb.py"))

    def bag(self, file):
        from airflow.dag_processing.dagbag import DagBag
        from airflow.sdk.definitions._internal.contextmanager import TaskGroupContext

        TaskGroupContext._context.clear()  # A file that failed inside a mapped group leaves it open.
        return DagBag(file)

    def test(self, dag, file, moment, conf):
        """`test` first parses the whole DAGs folder again, so that holds just a link to this file."""
        folder = HOME / "dags"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / file.name).symlink_to(file)
        return dag.test(logical_date=moment, run_after=moment, run_conf=conf).run_id

    def trigger(self, dag_id, moment, conf):
        """As `airflow dags trigger` does."""
        from airflow.api.common.trigger_dag import trigger_dag
        from airflow.utils.types import DagRunTriggeredByType

        by = DagRunTriggeredByType.CLI
        return trigger_dag(dag_id, triggered_by=by, logical_date=moment, run_after=moment, conf=conf)

    def xcoms(self, session, dag_id, run_id):
        from airflow.models.xcom import XComModel
        from airflow.sdk.serde import deserialize

        rows = session.query(XComModel).filter_by(dag_id=dag_id, run_id=run_id)
        return [(row.task_id, row.map_index, row.key, readable(deserialize, row.value)) for row in rows]


class Airflow2:
    def __init__(self):
        """A timeout or `sys.exit` ends only its task's process in production, but would end `test` and us with it."""
        module = importlib.import_module("airflow.models.dag")
        run_task = module._run_task

        def contained(**kwargs):
            with contextlib.suppress(BaseException):
                run_task(**kwargs)

        module._run_task = contained

    def store_as_postgresql(self):
        """Its XComs are bytes in any database."""

    def bag(self, file):
        from airflow.models import DagBag
        from airflow.utils.task_group import TaskGroupContext

        while TaskGroupContext._context_managed_task_group:
            TaskGroupContext.pop_context_managed_task_group()
        return DagBag(str(file))

    def test(self, dag, file, moment, conf):
        return dag.test(execution_date=moment, run_conf=conf).run_id

    def trigger(self, dag_id, moment, conf):
        from airflow.api.common.trigger_dag import trigger_dag

        return trigger_dag(dag_id, execution_date=moment, conf=conf)

    def xcoms(self, session, dag_id, run_id):
        from airflow.models.xcom import XCom

        columns = session.query(XCom.task_id, XCom.map_index, XCom.key, XCom.value)
        rows = columns.filter_by(dag_id=dag_id, run_id=run_id)
        return [(row.task_id, row.map_index, row.key, readable(XCom.deserialize_value, row)) for row in rows]


def readable(deserialize, stored):
    try:
        return deserialize(stored)
    except Exception:
        return "<stored, but Airflow cannot read it back>"


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    (with_dag_test if "empty_database" in asked else with_server)(asked)
