from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from flownb import DAG, EmptyOperator, FlownbError, ShortCircuitOperator, TaskGroup, task, task_group
from flownb.engine.scheduling import plan
from flownb.model.states import TaskInstanceState
from tests.outcomes import echo, fail, named, skip, states

UPSTREAM = {"s": echo, "f": fail, "k": skip}
MIXES = ["ss", "ff", "kk", "sf", "sk", "fk"]
# For each of MIXES: Runs, is sKipped, or is Upstream_failed.
VERDICTS = {
    "all_success": "RUKUKU",
    "all_failed": "KRKKKK",
    "all_skipped": "KKRKKK",
    "all_done": "RRRRRR",
    "all_done_min_one_success": "RUKRKK",
    "one_success": "RUKRRU",
    "one_failed": "KRKRKR",
    "one_done": "RRKRRR",
    "none_failed": "RURURU",
    "none_failed_min_one_success": "RUKURU",
    "none_skipped": "RRKRKK",
    "always": "RRRRRR",
}


@pytest.mark.parametrize("rule", VERDICTS)
def test_a_trigger_rule_judges_each_mix_of_upstream_states(rule):
    with DAG("d") as dag:
        for mix in MIXES:
            [UPSTREAM[letter]() for letter in mix] >> EmptyOperator(task_id=mix, trigger_rule=rule)
    found = states(dag.run())
    letters = {"success": "R", "skipped": "K", "upstream_failed": "U"}
    assert "".join(letters[found[mix]] for mix in MIXES) == VERDICTS[rule]


def test_the_last_tasks_decide_the_run():
    with DAG("d") as dag:
        fail() >> EmptyOperator(task_id="tidy", trigger_rule="all_done")
    assert dag.run().state == "success"


@pytest.mark.parametrize(("counts", "state"), [(False, "success"), (True, "failed")])
def test_a_failed_teardown_fails_the_run_only_if_told(counts, state):
    with DAG("d") as dag:
        create = named(echo, "create")()
        create >> echo() >> fail().as_teardown(setups=create, on_failure_fail_dagrun=counts)
    assert dag.run().state == state


def test_a_failed_setup_stops_the_work_it_serves_whatever_the_rule():
    with DAG("d") as dag:
        create = fail()
        (
            create
            >> echo()
            >> named(echo, "lenient", trigger_rule="all_done")()
            >> named(echo, "drop")().as_teardown(setups=create)
        )
    assert set(states(dag.run()).values()) == {"failed", "upstream_failed"}


def test_a_branch_spares_what_follows_its_choice_and_takes_a_group():
    with DAG("d") as dag:
        choose, join = (
            task.branch(lambda: "left", task_id="choose")(),
            named(echo, "join", trigger_rule="none_failed")(),
        )
        with TaskGroup("left") as left:
            echo()
        choose >> [left, named(echo, "right", trigger_rule="all_done")(), join]
        left >> join
    assert states(dag.run()) == {"choose": "success", "join": "success", "left.echo": "success", "right": "skipped"}


def test_a_short_circuit_skips_all_after_it_but_teardowns():
    with DAG("d") as dag:
        gate = ShortCircuitOperator(task_id="gate", python_callable=lambda: 0)
        gate >> echo() >> named(echo, "lenient", trigger_rule="all_done")() >> named(echo, "drop")().as_teardown()
    assert states(dag.run()) == {"gate": "success", "echo": "skipped", "lenient": "skipped", "drop": "success"}


def test_expand_takes_every_combination_and_reduces_in_order():
    with DAG("d") as dag:
        label = task(lambda a, b, glue: f"{a}{glue}{b}", task_id="label")
        named(echo, "all")(label.partial(glue="-").expand(a=echo([1, 2]), b=["x", "y"]))
    assert dag.run().output("all") == ["1-x", "1-y", "2-x", "2-y"]


def test_zip_map_and_concat_feed_expansions():
    with DAG("d") as dag:
        numbers, letters = echo([1, 2]), echo(("a",))
        named(echo, "zip").expand(value=numbers.zip(letters, fillvalue="?"))
        named(echo, "concat").expand(value=numbers.map(str).concat(letters))
        named(echo, "rows").expand_kwargs(numbers.map(lambda n: {"value": -n}))
    run = dag.run()
    assert [run.output(name) for name in ("zip", "concat", "rows")] == [[(1, "a"), (2, "?")], ["1", "2", "a"], [-1, -2]]


@pytest.mark.parametrize(
    ("items", "source", "mapped"),
    [
        ([], "success", "skipped"),
        ("text", "failed", "upstream_failed"),
        (list(range(1025)), "failed", "upstream_failed"),
    ],
    ids=["empty", "text", "too many"],
)
def test_mapping_over_what_has_no_items(items, source, mapped):
    with DAG("d") as dag:
        named(echo, "mapped").expand(value=echo(items))
    assert states(dag.run()) == {"echo": source, "mapped": mapped}


def test_each_index_of_a_mapped_group_goes_its_own_way():
    @task_group
    def each(number):
        choose = task.branch(lambda n: "each.big" if 10 // n < 5 else None, task_id="choose")(number)
        return choose >> named(echo, "big")(number)

    with DAG("d") as dag:
        named(echo, "all", trigger_rule="all_done")(each.expand(number=echo([1, 0, 7])))
    run = dag.run()
    assert [states(run)[f"each.big[{i}]"] for i in range(3)] == ["skipped", "upstream_failed", "success"]
    assert run.output("all") == [7]


def test_fail_fast_skips_the_rest_but_not_teardowns():
    with DAG("d", fail_fast=True) as dag:
        fail()
        echo() >> named(echo, "drop")().as_teardown()
    assert states(dag.run()) == {"fail": "failed", "echo": "skipped", "drop": "success"}


def test_a_task_that_starts_later_is_left_out():
    with DAG("d", start_date=datetime(2025, 1, 1)) as dag:
        echo(), named(echo, "later", start_date=datetime(2025, 1, 1) + timedelta(99))()
    run = dag.run("2025-02-01")
    assert states(run) == {"echo": "success"}
    assert "leaves out later" in run.notes[0]


def test_too_many_instances_are_refused_before_any_is_made():
    with DAG("d") as dag:
        task(lambda a, b: 0, task_id="huge").expand(a=range(plan.MAX_INSTANCES), b=range(1000))
    with pytest.raises(FlownbError, match="over 1,000,000 task instances"):
        dag.run()


def test_a_skip_does_not_wait_for_a_retry_beside_it():
    with DAG("d") as dag:
        [skip(), named(fail, "flaky", retries=1)()] >> echo()
    assert states(dag.run())["echo"] == "skipped"


def test_a_run_fails_when_its_last_task_was_cut_off():
    with DAG("d") as dag:
        fail() >> echo() >> named(echo, "drop")().as_teardown()
    assert dag.run().state == "failed"


def test_a_run_of_teardowns_alone_is_decided_by_the_last():
    with DAG("d") as dag:
        echo().as_teardown() >> fail().as_teardown()
    assert dag.run().state == "failed"


def test_a_resumed_run_keeps_what_finished_and_what_a_branch_ruled_out():
    with DAG("d") as dag:
        choose = task.branch(lambda: "left", task_id="choose")()
        left, right = named(echo, "left")(), named(echo, "right", trigger_rule="all_done")()
        choose >> [left, right] >> named(echo, "join", trigger_rule="none_failed")()
    run = dag.run().clear("left", "right").resume()
    assert states(run) == {"choose": "success", "left": "success", "right": "skipped", "join": "success"}
    assert [ti.try_number for ti in run.get_task_instances()] == [1, 2, 0, 2]


def test_a_resumed_run_repeats_only_the_instances_that_failed():
    with DAG("d") as dag:
        second = task(lambda n, ti: n // (ti.try_number + n - 1), task_id="second").expand(n=echo([1, 0]))
        named(echo, "all")(second)
    run = dag.run().resume()
    assert [ti.try_number for ti in run.get_task_instances()] == [1, 1, 2, 1]
    assert run.output("all") == [1, 0]


def test_an_expansion_is_stored_in_the_place_of_its_placeholder():
    with DAG("d", fail_fast=True) as dag:
        task(lambda n: 1 // n, task_id="mapped").expand(n=echo([0, 1]))
    dag.run().clear("echo").resume()
    assert states(dag.get_run()) == {"echo": "success", "mapped[0]": "failed", "mapped[1]": "skipped"}


def test_one_instance_runs_alone_whatever_its_rule():
    with DAG("d") as dag:
        named(echo, "mapped", trigger_rule="all_failed").expand(value=echo(["a", "b"]))
    dag.run()
    assert [dag.test_task("mapped", map_index=index).output for index in (0, 1)] == ["a", "b"]
    assert dag.test_task("mapped").output == ["a", "b"]
    with pytest.raises(FlownbError, match="has map indexes 0 to 1, not 2"):
        dag.test_task("mapped", map_index=2)


def test_the_limit_on_instances_is_inclusive(monkeypatch):
    monkeypatch.setattr(plan, "MAX_INSTANCES", 3)
    with DAG("d") as dag:
        echo.expand(value=[1, 2, 3])
    assert dag.run().state == "success"


def test_a_branch_skips_a_task_that_a_failure_had_cut_off():
    with DAG("d") as dag:
        choose = task.branch(lambda: None, task_id="choose")()
        echo() >> named(echo, "later")() >> choose
        child = [fail(), choose] >> named(echo, "child")()
        [child, choose >> named(echo, "other")()] >> named(echo, "last", trigger_rule="one_success")()
        [dag.get_task("fail"), choose] >> named(echo, "leaf")()
    run = dag.run()
    assert [states(run)[name] for name in ("child", "last", "leaf")] == ["skipped"] * 3
    assert run.state == "success"


def test_a_teardown_waits_for_every_task_since_its_setup():
    with DAG("d") as dag:
        create, slow, last = named(echo, "create")(), named(echo, "slow")(), named(echo, "last")()
        drop = named(echo, "drop")().as_teardown(setups=create)
        create >> [fail(), named(echo, "first")() >> named(echo, "second")() >> named(echo, "third")() >> slow] >> last
        create >> dag.get_task("first")
        last >> drop
    run = dag.run()
    assert states(run)["last"] == "upstream_failed"
    assert run.get_task_instance("slow").end_date <= run.get_task_instance("drop").start_date


def test_mapping_over_a_task_of_a_mapped_group_fails():
    @task_group
    def each(number):
        return named(echo, "inner")([number])

    with DAG("d") as dag:
        named(echo, "after").expand(value=each.expand(number=[1, 2]))
    run = dag.run()
    assert (states(run)["after"], run.state) == ("upstream_failed", "failed")


def test_a_skipped_source_skips_what_maps_over_it_unless_its_rule_fails_it_first():
    with DAG("d") as dag:
        source = skip()
        named(echo, "lenient", trigger_rule="all_done").expand(value=source)
        [fail(), source] >> named(echo, "strict", trigger_rule="none_failed").expand(value=source)
        named(echo, "picky", trigger_rule="all_skipped").expand(value=named(fail, "broken")())
    found = states(dag.run())
    assert [found[name] for name in ("lenient", "strict", "picky")] == ["skipped", "upstream_failed", "skipped"]


class Stepper:
    """Drives a plan by hand, so that a test chooses the order in which instances end."""

    def __init__(self, dag, length=2):
        self.plan = plan.Plan(dag, SimpleNamespace(output_length=lambda task_id: length))
        self.plan.begin()
        self.plan.decide()

    def instance(self, task_id, index=-1):
        return self.plan.nodes[task_id], self.plan.nodes[task_id].instances[index]

    def end(self, task_id, state, index=-1):
        self.plan.end(*self.instance(task_id, index), TaskInstanceState(state))
        self.plan.decide()

    def state(self, task_id, index=-1):
        return self.instance(task_id, index)[1].state


@pytest.mark.parametrize(("second", "verdict"), [("failed", "upstream_failed"), ("success", "skipped")])
def test_a_skipped_setup_waits_for_the_setup_that_runs_beside_it(second, verdict):
    with DAG("d") as dag:
        setups = [named(echo, name)().as_setup() for name in "ab"]
        setups >> named(echo, "always", trigger_rule="always")() >> named(echo, "work", trigger_rule="all_done")()
    steps = Stepper(dag)
    steps.end("always", "success")
    steps.end("a", "skipped")
    assert steps.state("work") is None
    steps.end("b", second)
    assert steps.state("work") == verdict


def test_in_a_mapped_group_a_skip_waits_for_the_same_index_alone():
    @task_group
    def each(number):
        [named(echo, "a")(number), named(echo, "b")(number)] >> named(echo, "after")()

    with DAG("d") as dag:
        each.expand(number=[1, 2])
    steps = Stepper(dag)
    steps.end("each.a", "skipped", 0)
    assert steps.state("each.after", 0) is None
    steps.end("each.b", "success", 0)
    assert [steps.state("each.after", index) for index in (0, 1)] == ["skipped", None]


def test_a_task_that_is_set_aside_twice_stops_counting_once():
    with DAG("d") as dag:
        [named(echo, name)() for name in "abc"] >> echo()
    steps = Stepper(dag)
    for _ in range(2):
        steps.plan.set_aside(*steps.instance("a"))
    steps.end("b", "skipped")
    assert steps.state("echo") is None


def test_an_expansion_clears_its_instances_in_the_same_round_and_has_them_stored():
    with DAG("d") as dag:
        named(echo, "mapped").expand(value=echo())
    steps = Stepper(dag)
    steps.end("echo", "success")
    assert [steps.state("mapped", index) for index in (0, 1)] == ["scheduled"] * 2
    assert [record.map_index for record in steps.plan.changed if record.task_id == "mapped"] == [0, 1]
