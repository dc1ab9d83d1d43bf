"""Which tasks get the note. tests/compat/test_random_dags.py checks it against a real server."""

import pytest

from flownb import DAG, AirflowSkipException, task
from flownb.engine.scheduling.races import NOTE


def step(name, *inputs, **settings):
    def work(*_):
        if name.startswith(("skip", "fail")):
            raise AirflowSkipException if name.startswith("skip") else ValueError
        return [1]

    return task(work, task_id=name, **settings)(*inputs)


def skip_beside_a_failure():
    [step("skip"), step("fail")] >> step("join") >> step("later")


def skip_after_a_failure():
    first = step("fail")
    first >> step("skip", trigger_rule="all_done") >> (join := step("join"))
    first >> join


def early_reader():
    step("join", step("a"), step("b"), trigger_rule="one_success")


def reader_after_a_branch():
    left, right = step("left"), step("right")
    task.branch(lambda: "left", task_id="choose")() >> [left, right]
    step("join", left, right, trigger_rule="one_success")


def early_start():
    task.short_circuit(lambda: False, task_id="gate")() >> step("join", trigger_rule="always")


def watcher():
    [step("fail"), step("skip"), step("a")] >> step("join", trigger_rule="one_failed")


@pytest.mark.parametrize(
    ("shape", "is_race"),
    [
        (skip_beside_a_failure, True),
        (early_reader, True),
        (early_start, True),
        (skip_after_a_failure, False),
        (reader_after_a_branch, False),
        (watcher, False),
    ],
)
def test_only_a_result_that_timing_decides_is_noted(shape, is_race):
    with DAG("d") as dag:
        shape()
    dag.run()
    assert [note.partition(":")[0] for note in dag.get_run().notes if NOTE in note] == ["join"] * is_race
