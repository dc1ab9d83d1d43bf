"""What a task's child programs print, and what it displays."""

import os
import subprocess
import sys

import pytest

from flownb import DAG, Connection, task
from tests.kernel import Kernel

PASSWORD = "Zx9&hunter22Q"
URI = "postgres://ada:Zx9%26hunter22Q@db/shop"


@pytest.mark.parametrize("executor", ["kernel", "threads", "subprocess"])
def test_a_programs_output_is_in_its_own_tasks_log_in_order_and_masked(executor, monkeypatch, capfd):
    monkeypatch.setenv("AIRFLOW_CONN_DB", URI)
    with DAG("programs") as dag:

        @task
        def talk(n):
            print("before", flush=True)
            subprocess.run(["echo", str(n), Connection.get("db").password], check=True)
            print("between", flush=True)
            return os.system("echo last >&2; exit 3"), subprocess.check_output(["echo", "mine"], text=True)

        talk.expand(n=[0, 1, 2, 3])

    run = dag.run(executor=executor)
    for n in range(4):
        assert run.get_task_instance("talk", n).log == f"before\n{n} ***\nbetween\nlast\n"
        assert tuple(run.output("talk", map_index=n)) == (3 << 8, "mine\n")
    assert PASSWORD not in "".join(capfd.readouterr())


def test_a_program_may_print_more_than_a_pipe_holds_and_outlive_its_task():
    with DAG("programs") as dag:

        @task
        def talk():
            subprocess.run([sys.executable, "-c", "print('é' * 300_000)"], check=True)
            return subprocess.Popen(["sh", "-c", "until [ -e go ]; do sleep 0.01; done; echo late; touch done"]).pid

        talk()

    run = dag.run()
    assert run.log("talk") == "é" * 300_000 + "\n"
    subprocess.run(["sh", "-c", "touch go; until [ -e done ]; do sleep 0.01; done"], timeout=60, check=True)


def test_a_notebook_gets_no_secret_through_a_program_or_a_display(tmp_path):
    with Kernel(tmp_path, AIRFLOW_CONN_DB=URI) as kernel:
        kernel.run("%load_ext flownb\nimport subprocess, pandas as pd\nfrom flownb import Connection\n%dag shown")
        reply = kernel.run("""%%task show --run
subprocess.run(["echo", "said", Connection.get("db").password])
display(pd.DataFrame({"shown": [Connection.get("db").password]}))""")
    assert "said ***" in reply.text and "<td>***</td>" in str(reply.messages)
    assert "hunter22" not in str(reply.messages)
