"""What flownb adds to a provider task, beside that operator's own `execute`. It needs no server."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec

from benchmarks import measure

TASKS = 200
MODULE = "airflow.providers.common.sql.operators.sql"
ARGUMENTS = {"conn_id": "bench", "sql": "select '{{ ds }}'"}


def main():
    from flownb import DAG
    from flownb.providers.proxies.factory import stand_in
    from flownb.providers.runtime.importing import import_real

    with DAG("provider_tasks") as dag:
        for number in range(TASKS):
            stand_in(MODULE, "SQLExecuteQueryOperator")(task_id=f"query_{number}", **ARGUMENTS)
    real = import_real(MODULE, "SQLExecuteQueryOperator")

    def own_execute():
        operators = [real(task_id="query", **ARGUMENTS) for _ in range(TASKS)]
        return measure.seconds(lambda: [operator.execute({}) for operator in operators]) / TASKS

    def run():
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            assert dag.run("2025-03-10").state == "success"

    samples = measure.interleaved(
        {"the operator's own execute": own_execute, "as a flownb task": lambda: measure.seconds(run) / TASKS}
    )
    measure.report("A SQLite query through SQLExecuteQueryOperator", samples, "under 5 ms more")


if __name__ == "__main__":
    if find_spec("airflow") is None:
        from tests.services.programs import providers_python

        sys.exit(subprocess.call([providers_python(), "-m", "benchmarks.providers"]))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FLOWNB_HOME"] = folder
        os.environ["AIRFLOW_CONN_BENCH"] = json.dumps({"conn_type": "sqlite", "host": f"{folder}/bench.db"})
        main()
