"""An operator's work, under a scheduler that runs real processes."""

import os
import signal
from pathlib import Path

import pytest

from flownb import DAG, Param
from flownb.store import audit, scheduling
from flownb.store.database import open_store
from tests.webserver.clients import register

PIPELINE = """
    def step(name, *numbers):
        append("ran", name + "".join(map(str, numbers)))
        assert not os.path.exists("break " + name + "".join(map(str, numbers)))

    with DAG("pipe", schedule="@once", start_date=START):
        first = task(lambda: step("first"), task_id="first")()
        each = task(lambda n: step("each", n), task_id="each").expand(n=[0, 1])
        first >> each >> task(lambda: step("last"), task_id="last")()
"""
WAITING = """
    with DAG("slow", schedule="@once", start_date=START):
        @task(priority_weight=9)
        def wait(ti):
            print(f"try {ti.try_number} is waiting in {os.getpid()}.")
            wait_for("go")
        wait()
        task(lambda: append("ran", "beside"), task_id="beside")()
"""


def ran():
    names = Path("ran").read_text().split() if Path("ran").exists() else []
    Path("ran").unlink(missing_ok=True)
    return names


def started(sim, source, **options):
    sim.write("dag.py", source)
    sim.start(**options)
    return sim


def test_a_failed_run_is_resumed_cleared_and_marked(sim, tab):
    Path("break each1").touch()
    started(sim, PIPELINE).settle()
    page = tab(dag="pipe")
    assert ran() == ["first", "each0", "each1"]

    def pressing(label):
        assert "again" in page.press(label).notice
        sim.settle()
        page.send()
        return ran(), sim.states("pipe")

    page.press("each[1]")
    assert pressing("Mark success [1]") == (["last"], ["success"])
    assert "marked as success by the_operator" in page.press("Details").text
    assert pressing("Clear [1]") == (["each1"], ["failed"])
    Path("break each1").unlink()
    assert pressing("Resume") == (["each1", "last"], ["success"])
    page.send("tap", key="last")
    assert pressing("Mark failed") == ([], ["failed"])
    assert pressing("Clear all") == (["first", "each0", "each1", "last"], ["success"])
    done = [entry.action for entry in audit.entries(sim.store) if entry.user == "the_operator"]
    assert done[::-1] == ["mark success", "clear", "resume", "mark failed", "clear"]


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_a_running_tasks_log_shows_and_outlives_its_process(sim, tab, executor):
    started(sim, WAITING, executor=executor).until(lambda: sim.runs("slow"))
    page = tab(dag="slow", task="wait", tab="Log")
    sim.until(lambda: "try 1 is waiting" in page.send().text)
    assert "Cancel this run" in page.buttons and "Clear" not in page.buttons
    assert "is running" in page.send("clear", run=str(sim.runs("slow")[0].key)).notice
    (child,) = sim.scheduler._dispatcher.children.values()
    os.kill(child._process.pid, signal.SIGKILL)
    sim.until(lambda: "try 2 is waiting" in page.send().text)
    assert "try 1 is waiting" in page.text


def test_a_run_that_the_schedulers_stop_interrupted_can_be_cancelled(sim, tab):
    started(sim, WAITING).until(lambda: sim.runs("slow") and sim.store.tasks(sim.runs("slow")[0].key))
    sim.stop()
    assert sim.states("slow") == ["interrupted"] and "Cancel" in tab().buttons
    tab(dag="slow").press("Cancel this run")
    assert sim.states("slow") == ["failed"]


def test_resuming_a_cancelled_run_also_runs_what_the_cancel_skipped(sim, tab):
    started(sim, WAITING).until(lambda: sim.runs("slow") and sim.store.tasks(sim.runs("slow")[0].key))
    page = tab(dag="slow").press("Cancel this run")
    sim.settle()
    assert sim.states("slow") == ["failed"] and ran() == []
    Path("go").touch()
    page.send().press("Resume")
    sim.settle()
    assert sim.states("slow") == ["success"] and ran() == ["beside"]


def test_a_pause_outlives_a_restart_that_names_the_dag(sim, tab):
    started(sim, PIPELINE.replace("@once", "@daily"), unpause=()).settle()
    sim.start(unpause="pipe")
    sim.settle()
    assert sim.days("pipe") == [1]
    tab().press("Pause")
    sim.start(unpause="pipe")
    sim.settle("2025-01-02T01:00")
    assert sim.days("pipe") == [1]
    tab().press("Unpause")
    sim.settle()
    assert sim.days("pipe") == [1, 2]


def test_a_broken_file_marks_its_dag_until_it_is_mended_or_removed(sim, tab):
    started(sim, PIPELINE, unpause=()).settle()
    sim.write("dag.py", PIPELINE + "    import nowhere")
    sim.settle()
    for _ in range(2):
        listing, page = tab(), tab(dag="pipe")
        assert listing.press("Broken 1").dags == ["pipe"] and "Trigger" not in listing.buttons
        assert "broken" in page.text and "No module named 'nowhere'" in page.text
        assert "No module named 'nowhere'" in page.send("trigger").notice
        sim.start(unpause=())
        sim.settle()
    (sim.folder / "dag.py").unlink()
    sim.settle()
    assert tab().dags == []
    sim.write("dag.py", PIPELINE)
    sim.settle()
    assert {"Broken 0", "Trigger"} <= set(tab().buttons)


def test_a_required_param_gets_a_form_and_a_bad_value_queues_nothing(tab):
    params = {"region": Param(type="string", minLength=2), "limit": Param(None, type="integer"), "password": "sesame-1"}
    register(DAG("asks", params=params))
    page, store = tab().press("Trigger"), open_store()
    assert page.page.count('required="True"') == 2 and "sesame-1" not in page.page + str(
        scheduling.summary(store, "asks")
    )
    fields = {"date": "2025-03-10", "param region": "x", "param limit": "3", "param password": "***"}
    assert "too short" in page.send("start_run", **fields).notice and "Start the run" in page.text
    assert "'region'" in page.send("start_run", **{**fields, "param region": ""}).notice
    assert store.runs("asks") == []
    assert "Queued" in page.send("start_run", **{**fields, "param region": "eu"}).notice
    (run,) = store.runs("asks")
    assert run.conf == {"region": "eu", "limit": 3} and run.logical_date.day == 10 and page.place["run"] == str(run.key)


def test_a_double_click_triggers_one_run(tab):
    register(DAG("one"))
    register(DAG("other"))
    tab().press("Trigger", dag="one").press("Trigger", dag="one").press("Trigger", dag="other")
    assert sorted(run.dag_id for run in open_store().runs()) == ["one", "other"]


def test_resume_makes_a_damaged_output_again(sim, tab):
    source = """
        with DAG("big", schedule="@once", start_date=START):
            rows = task(lambda: append("ran", "rows") or ["row"] * 100_000, task_id="rows")()
            task(lambda rows: append("ran", len(rows)) or os.stat("mended") and None, task_id="count")(rows)
    """
    started(sim, source).settle()
    (payload,) = sim.store.files.glob("*.json")
    payload.write_bytes(payload.read_bytes()[:1000])
    Path("mended").touch()
    tab(dag="big").press("Resume")
    sim.settle()
    assert sim.states("big") == ["success"] and ran() == ["rows", "100000"] * 2


def test_resume_keeps_a_branchs_skips(sim, tab):
    source = """
        with DAG("fork", schedule="@once", start_date=START):
            chosen = task(lambda: append("ran", "chosen") or os.stat("mended") and None, task_id="chosen")()
            other = task(lambda: append("ran", "other"), task_id="other")()
            task.branch(lambda: "chosen", task_id="pick")() >> [chosen, other]
            other >> task(lambda: append("ran", "after"), task_id="after")()
    """
    started(sim, source).settle()
    Path("mended").touch()
    tab(dag="fork").press("Resume")
    sim.settle()
    assert sim.states("fork") == ["success"] and ran() == ["chosen", "chosen"]
