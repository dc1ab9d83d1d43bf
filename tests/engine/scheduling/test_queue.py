import os
import random
import subprocess
import sys
import time
from textwrap import dedent

import pytest

from flownb import DAG, EmptyOperator, PythonSensor, task
from flownb.cli import main
from flownb.engine.scheduling.priorities import priorities
from flownb.model.errors import FlownbError
from tests.executors.clusters import until


def pool(name, slots):
    assert main(["pools", "set", name, str(slots)]) == 0


def order(run):
    return list(run.task_instances.sort_values("start_date").task_id)


def test_priority_counts_the_tasks_downstream():
    with DAG("ranked") as dag:
        EmptyOperator(task_id="plain")
        EmptyOperator(task_id="heavy", priority_weight=5)
        EmptyOperator(task_id="feeds") >> EmptyOperator(task_id="heaviest", priority_weight=9)
        EmptyOperator(task_id="alone", priority_weight=2, weight_rule="absolute") >> dag["heaviest"]
    assert order(dag.run())[:4] == ["feeds", "heavy", "alone", "plain"]


@pytest.mark.parametrize("seed", range(10))
def test_priorities_are_sums_over_relatives(seed):
    dice = random.Random(seed)
    with DAG("random") as dag:
        for number in range(25):
            rule = dice.choice(["downstream", "upstream", "absolute"])
            before = dice.sample(dag.tasks, min(number, 2))
            before >> EmptyOperator(task_id=f"t{number}", priority_weight=dice.randint(-2, 4), weight_rule=rule)
    for each in dag.tasks:
        relatives = [] if each.weight_rule == "absolute" else each.get_flat_relatives(each.weight_rule == "upstream")
        assert priorities(dag)[each.task_id] == sum(other.priority_weight for other in [each, *relatives])


def test_a_task_that_could_never_start_is_refused():
    pool("db", 2)
    with DAG("greedy") as dag:
        EmptyOperator(task_id="wide", pool="db", pool_slots=3)
    with pytest.raises(FlownbError, match="wide needs 3 of the 2 slots of the pool db"):
        dag.run()
    assert dag.runs.empty


def test_an_unknown_pool_limits_nothing_and_is_pointed_out():
    pool("warehouse", 1)
    with DAG("typo") as dag:
        EmptyOperator(task_id="load", pool="warehose")
    run = dag.run()
    assert run.state == "success"
    assert "Did you mean 'warehouse'" in run.notes[0]


def test_a_rescheduling_sensor_holds_no_slot(tmp_path):
    pool("one", 1)
    with DAG("patient", default_args={"pool": "one"}) as dag:
        ready = (tmp_path / "ready").exists
        PythonSensor(task_id="wait", python_callable=lambda: ready(), mode="reschedule", poke_interval=0.01)
        task(lambda: (tmp_path / "ready").touch(), task_id="make")()
    assert dag.run(executor="threads", workers=1).state == "success"


def test_an_interrupt_gives_slots_back():
    def interrupted():
        raise KeyboardInterrupt

    pool("one", 1)
    with DAG("stopped") as dag:
        task(interrupted, pool="one")()
    with pytest.raises(KeyboardInterrupt):
        dag.run()
    assert dag.run(mock={"interrupted": 1}).state == "success"


def test_a_pool_holds_across_kernels_and_a_dead_ones_slot_is_free(tmp_path):
    pool("one", 1)
    program = """
        import time
        from flownb import DAG, task
        with DAG("other") as dag:
            task(lambda: open("holding", "w") and time.sleep(600), task_id="hold", pool="one")()
        dag.run()
    """
    with DAG("waiting") as dag:
        task(lambda: time.time(), task_id="pooled", pool="one")()
        EmptyOperator(task_id="free")
    with subprocess.Popen([sys.executable, "-c", dedent(program)]) as other:
        until((tmp_path / "holding").exists)
        run = dag.run(background=True)
        until(lambda: run.get_task_instance("free").state == "success")
        killed_at = time.time()
        other.kill()
    assert run.wait().output("pooled") > killed_at


def test_pools_are_set_imported_and_deleted(tmp_path, capsys):
    (tmp_path / "pools.json").write_text('{"api": {"slots": 3, "description": "rate limit"}, "free": {"slots": -1}}')
    assert main(["pools", "import", "pools.json"]) == main(["pools", "delete", "free"]) == 0
    assert capsys.readouterr().out.split()[-4:] == ["api", "3", "rate", "limit"]
    for wrong in (["delete", "apu"], ["set", "api"], ["set", "api", "-2"], ["import", os.devnull]):
        assert main(["pools", *wrong]) == 2
