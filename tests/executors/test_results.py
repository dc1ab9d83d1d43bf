"""Every executor gives what the kernel gives."""

import ctypes
import os
import subprocess
import sys
import threading
from textwrap import dedent

import psutil
import pytest

import flownb
from flownb import DAG, BashOperator, Variable, task
from flownb.model.errors import FlownbError
from flownb.secrets.masking import mask_secret
from tests import referee
from tests.executors.clusters import until
from tests.kernel import Kernel

EVERYTHING = """
import dataclasses, datetime
from airflow.sdk import DAG, BaseOperator, Variable, task, task_group
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from helpers.prices import taxed

@dataclasses.dataclass
class Point:
    x: int

class Later(BaseOperator):
    template_fields = ("word",)
    def __init__(self, word, **kwargs):
        super().__init__(**kwargs)
        self.word = word
    def execute(self, context):
        context["ti"].xcom_push("before", "x" * 70_000)
        self.defer(trigger=TimeDeltaTrigger(datetime.timedelta(0)), method_name="done", kwargs={"point": Point(1)})
    def done(self, context, event, point):
        return [self.word, point.x, isinstance(point, Point)]

with DAG("everything", params={"n": 2}, user_defined_macros={"twice": lambda x: x * 2}) as dag:
    @task
    def numbers(params):
        Variable.set("seen", "yes")
        return list(range(params["n"]))

    @task_group
    def each(n):
        task(taxed)(task(lambda n: n + 1, task_id="next")(n))

    @task.branch
    def choose():
        return "script"

    @task(retries=1)
    def flaky(ti, dag):
        import helpers.late
        assert ti.try_number == 2
        other = dag.get_task("script")
        return [helpers.late.skip.__name__, Variable.get("seen"), other.bash_command, isinstance(other, BashOperator)]

    @task
    def point():
        return Point(3)

    @task
    def read(point):
        return point.x

    made = numbers()
    each.expand(n=made)
    made >> flaky()
    read(point())
    choose() >> [BashOperator(task_id="script", bash_command="say.sh"), task(print)()]
    Later.partial(task_id="later").expand(word=["{{ twice(ds) }}"])
    second_poke = lambda task_reschedule_count: task_reschedule_count
    PythonSensor(task_id="poke", mode="reschedule", poke_interval=0, python_callable=second_poke)
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(dedent(text))
    return folder / next(iter(files))


@pytest.mark.parametrize("executor", ["threads", "subprocess", "dask", "celery"], indirect=True)
def test_a_project_gives_the_kernels_results(executor, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__ALLOWED_DESERIALIZATION_CLASSES", "*.Point")
    files = {
        "everything.py": EVERYTHING,
        "say.sh": "echo {{ ds }}",
        "helpers/prices.py": "import threading\nLOCK = threading.Lock()\ndef taxed(n):\n  with LOCK: return n * 1.5",
        "helpers/late.py": "from airflow.exceptions import AirflowSkipException as skip",
    }
    path = write(tmp_path, files)
    here = referee.on_flownb(path)
    assert here["dags"]["everything"]["state"] == "success"
    assert referee.differences(here, referee.on_flownb(path, executor=executor)) == []


def test_an_edit_reaches_a_warm_worker(in_workers, tmp_path):
    dag_file = """
        from airflow.sdk import DAG, task
        import rates
        with DAG("edited"):
            @task
            def read():
                import os
                return [os.getpid(), rates.RATE, 0]
            read()
    """
    path = write(tmp_path, {"edited.py": dag_file, "rates.py": "RATE = 1"})
    dag = flownb.load(path)["edited"]
    pid, *first = dag.run(executor=in_workers).output("read")
    write(tmp_path, {"edited.py": dag_file.replace("0]", "9]"), "rates.py": "RATE = 2"})
    again, *second = dag.run(executor=in_workers).output("read")
    assert (first, second) == ([1, 0], [2, 9])
    assert again == pid or in_workers == "celery"  # Each of Celery's processes has its own.


def test_cells_run_in_workers_and_a_redefinition_is_seen(tmp_path, broker):
    cell = """
        %%dag cells
        import functools, multiprocessing
        from flownb import BaseOperator, task

        def square(n):
            return n * n + VERSION

        @functools.cache
        def counted(n):
            return n and 1 + counted(n - 1)

        class Own(BaseOperator):
            @functools.cached_property
            def version(self):
                return counted(VERSION)

            def execute(self, context):
                display(self.version)
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    return [*pool.map(square, [3]), self.version]

        @task
        def broken():
            return 1 / 0  # the user's line

        Own(task_id="own"), broken()
    """
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext flownb")
        for version in (1, 2):
            number = kernel.run(cell.replace("VERSION", str(version)), cell="dag").number
            for executor in ("subprocess", "dask", "celery"):
                kernel.run(f"run = cells.run(executor={executor!r}, workers=1)")
                assert kernel.value("run.output('own')") == [9 + version, version]
                log = kernel.value("run.log('broken')")
                assert "# the user's line" in log
                assert f"In[{number}]" in log
        assert kernel.value("cells.test_task('own', executor='LocalExecutor').output") == [11, 2]


def test_big_values_cross_as_files(in_workers, home):
    with DAG("big") as dag:

        @task(multiple_outputs=True)
        def make():
            import pandas

            return {"frame": pandas.DataFrame({"n": range(600_000)}), "text": "x" * 100_000}

        @task
        def read(frame, text, ti):
            return [int(frame.n.sum()), len(text), str(ti.run.codec.folder)]

        made = make()
        read(made["frame"], made["text"])
    run = dag.run(executor=in_workers)
    *values, folder = run.output("read")
    assert values == [sum(range(600_000)), 100_000]
    assert len(run.output("make", "frame")) == 600_000
    assert (folder == str(home / "files")) == (in_workers == "subprocess")
    assert os.path.exists(folder) == (in_workers == "subprocess")


def test_a_frame_that_shares_columns_crosses_too(in_workers, home):
    def make():
        import pandas

        return pandas.DataFrame({"n": range(600_000)})

    with DAG("shared") as dag:
        added = task(lambda frame: frame.assign(twice=frame.n * 2), task_id="add")(task(make)())
        task(lambda frame: int((frame.twice - frame.n).sum()), task_id="read")(added)
    assert dag.run(executor=in_workers).output("read") == sum(range(600_000))
    assert sum(path.stat().st_size for path in (home / "files").iterdir()) < 2.1 * 600_000 * 8


def test_logs_are_whole_in_order_and_apart(in_workers):
    def noisy(name):
        import logging

        for _ in range(50):
            print(f"{name} print")
            ctypes.CDLL(None).puts(f"{name} C".encode())
            logging.warning("%s é", name)
            os.write(2, f"{name} raw\n".encode())
        subprocess.run(["echo", name, "child"])
        print(name, "unfinished", end="")

    with DAG("noisy") as dag:
        for name in "ab":
            task(noisy, task_id=name)(name)
    run = dag.run(executor=in_workers)
    for name in "ab":
        lines = [f"{name} print", f"{name} C", f"WARNING - {name} é", f"{name} raw"]
        assert run.log(name).splitlines() == [*lines * 50, f"{name} child", f"{name} unfinished"]


def test_a_log_streams_while_its_task_runs(in_workers, tmp_path):
    with DAG("live") as dag:
        BashOperator(task_id="wait", bash_command=f"echo waiting; until [ -e {tmp_path}/go ]; do sleep 0.02; done")
    run = dag.run(executor=in_workers, background=True)
    until(lambda: "waiting" in run.log("wait"))
    (tmp_path / "go").touch()
    assert run.wait().state == "success"


def test_secrets_stay_out_of_a_workers_log(in_workers, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_API_TOKEN", "from-the-kernel")
    with DAG("secretive") as dag:

        @task
        def leak():
            mask_secret(made := os.urandom(8).hex())
            subprocess.run(["echo", made, Variable.get("api_token")])
            raise ValueError(made)

        leak()
    run = dag.run(executor=in_workers)
    assert run.log("leak").startswith("*** ***\n")
    assert run.task_instances.error[0] == "ValueError: ***"


def test_what_cannot_be_sent_is_named_and_fails_alone(in_workers):
    clients = {"guard": threading.Lock()}
    with DAG("unsendable") as dag:
        held = task(lambda: bool(clients), task_id="held")()
        task(lambda value: value, task_id="after", trigger_rule="all_done")(held)
    run = dag.run(executor=in_workers)
    errors = run.task_instances.set_index("task_id").error
    assert "held can't be sent to a worker: python_callable → clients → guard is a lock" in errors["held"]
    assert run.task_instances.set_index("task_id").state["after"] == "success"
    assert dag.run(executor=in_workers, mock={"held": 5}).output("after") == 5


def test_a_worker_follows_the_kernel_and_forgets_the_last_task(tmp_path, monkeypatch):
    with DAG("follows") as dag:

        def look():
            seen = [os.getpid(), os.getcwd(), os.environ.get("COLOUR"), sys.path[0]]
            os.chdir("/")
            os.environ["COLOUR"] = "left behind"
            sys.path.insert(0, "left behind")
            return seen

        task(look, task_id="first")() >> task(look, task_id="second")()
    before = dag.run(executor="subprocess")
    assert before.output("first") == before.output("second")
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    monkeypatch.setenv("COLOUR", "green")
    monkeypatch.syspath_prepend(tmp_path)
    expected = [before.output("first")[0], str(tmp_path / "other"), "green", str(tmp_path)]
    assert dag.run(executor="subprocess").output("second") == expected


def test_fresh_gives_each_task_a_new_process(in_workers):
    with DAG("fresh") as dag:
        task(lambda: os.getpid(), task_id="first")() >> task(lambda: os.getpid(), task_id="second")()
    run = dag.run(executor=in_workers, fresh=True)
    assert len({run.output("first"), run.output("second"), os.getpid()}) == 3


def test_dask_by_address(dask_client):
    with DAG("address") as dag:
        task(lambda: [each.pid for each in psutil.Process().parents()], task_id="parents")()
    [worker] = dask_client.run(os.getpid).values()
    assert worker != os.getpid()
    assert worker in dag.run(executor=dask_client.scheduler.address).output("parents")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"executor": "subproces"}, "Did you mean 'subprocess'"),
        ({"executor": "KubernetesExecutor"}, "FLOWNB_KUBERNETES_IMAGE"),
        ({"executor": 3}, "executor takes one of"),
        ({"executor": "threads", "workers": 0}, "whole number from 1"),
        ({"executor": "threads", "fresh": True}, "starts none"),
        ({"workers": 4}, "one task at a time"),
        ({"executor": "celery"}, "FLOWNB_BROKER"),
    ],
)
def test_a_bad_choice_is_refused_before_anything_is_stored(arguments, message):
    dag = DAG("refused")
    with pytest.raises(FlownbError, match=message):
        dag.run(**arguments)
    assert dag.runs.empty


@pytest.mark.parametrize(
    ("name", "is_elsewhere"),
    [("SequentialExecutor", False), (" Subprocess", True), ("airflow.executors.local_executor.LocalExecutor", True)],
)
def test_airflows_names(name, is_elsewhere):
    with DAG("named") as dag:
        task(lambda: os.getpid(), task_id="pid")()
    assert (dag.run(executor=name).output("pid") != os.getpid()) == is_elsewhere
