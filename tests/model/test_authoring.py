from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings, strategies

from flownb import (
    DAG,
    BaseOperator,
    BashOperator,
    CronTriggerTimetable,
    EmptyOperator,
    FlownbError,
    Label,
    Param,
    TaskGroup,
    chain,
    chain_linear,
    cross_downstream,
    dag,
    setup,
    task,
    task_group,
    teardown,
)
from tests.outcomes import echo, edges, named


def empties(names):
    return [EmptyOperator(task_id=name) for name in names]


def test_three_ways_to_declare_a_dag_agree():
    with DAG("one") as first:
        EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")
    second = DAG("two")
    EmptyOperator(task_id="a", dag=second) >> EmptyOperator(task_id="b")

    @dag
    def three():
        EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")

    assert edges(first) == edges(second) == edges(three()) == {"a>b"}


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda a, b, c, d: a >> [b, c] >> d, "a>b a>c b>d c>d"),
        (lambda a, b, c, d: a << [b, c] << d, "b>a c>a d>b d>c"),
        (lambda a, b, c, d: (a.set_downstream([b, c]), d.set_upstream(a)), "a>b a>c a>d"),
        (lambda a, b, c, d: chain([a, b], [c, d]), "a>c b>d"),
        (lambda a, b, c, d: chain_linear([a, b], [c, d]), "a>c a>d b>c b>d"),
        (lambda a, b, c, d: cross_downstream([a], [c, d]), "a>c a>d"),
        (lambda a, b, c, d: chain(a, [Label("x"), Label("y")], [b, c], d), "a>b a>c b>d c>d"),
    ],
)
def test_edges_are_drawn(draw, expected):
    with DAG("d") as made:
        draw(*empties("abcd"))
    assert edges(made) == set(expected.split())


def test_a_label_is_kept_on_its_edge_in_either_direction():
    with DAG("d") as made:
        a, b, c = empties("abc")
        a >> Label("yes") >> b
        c << Label("no") << a
    assert made.edge_info == {"a": {"b": {"label": "yes"}, "c": {"label": "no"}}}


def test_a_cycle_is_refused_with_its_path_and_leaves_no_edge():
    with DAG("d") as made:
        a, b, c = empties("abc")
        a >> b >> c
        with pytest.raises(FlownbError, match="a → b → c → a"):
            c >> a
        with pytest.raises(FlownbError, match="a → a"):
            a >> a
    assert edges(made) == {"a>b", "b>c"}


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: empties("aa"), "already has a task 'a'"),
        (lambda: EmptyOperator(task_id="my task"), "Try 'my_task'"),
        (lambda: TaskGroup("a.b"), "can't be a group_id"),
        (lambda: EmptyOperator(task_id="a", retrys=1), "no argument 'retrys'. Did you mean 'retries'"),
        (lambda: BashOperator(task_id="a", bash_comand="ls"), "needs the argument 'bash_command'.*'bash_comand'"),
        (lambda: EmptyOperator(task_id="a", trigger_rule="all_sucess"), "Did you mean 'all_success'"),
        (lambda: EmptyOperator(task_id="a", execution_timeout=5), "must be a timedelta"),
        (lambda: EmptyOperator("a"), "keyword arguments only"),
        (lambda: DAG("e", schedule="61 * * * *"), r"61 \* \* \* \*"),
        (
            lambda: DAG("e", schedule=type("T", (CronTriggerTimetable,), {"_get_next": min})("@daily", timezone="UTC")),
            "_get_next",
        ),
        (lambda: DAG("e", schedul="@daily"), "Did you mean 'schedule'"),
        (lambda: DAG("e", airflow=3, schedule_interval="@daily"), "Airflow 3 calls it 'schedule'"),
        (lambda: DAG("e", schedule="@daily", catchup=True), "needs a start_date"),
        (lambda: DAG("e", schedule="@daily", params={"n": Param(type="integer")}), "'n' needs a default"),
        (lambda: DAG("e", params={"when": datetime(2025, 1, 1)}), "'when' must be JSON"),
        (lambda: task(lambda ds="x": ds, task_id="a")(), "no default but None"),
        (lambda: task(lambda rows: rows, task_id="a")(), "needs the argument 'rows'"),
        (lambda: task(lambda ds: ds, task_id="a").expand(ds=[1]), "reserves that name"),
        (lambda: echo.expand(value="text"), "value is str"),
        (lambda: echo.expand(value=echo()["key"]), "only over what a task returns"),
        (lambda: echo.partial(value=1).expand(value=[1]), "given twice"),
        (lambda: BashOperator.partial(task_id="a", bash_command="ls").expand(retries=[1]), "can't vary retries"),
        (lambda: list(echo()), "can't be looped over"),
        (lambda: empties("a")[0] >> echo, "Call it first"),
        (lambda: chain(empties("ab"), empties("cde")), "2 and 3 items"),
        (lambda: task_group(lambda x: echo.expand(value=[1]), group_id="g").expand(x=[1]), "inside the mapped group"),
    ],
)
def test_bad_input_is_named(define, message):
    with DAG("d"), pytest.raises((FlownbError, TypeError, ValueError), match=message):
        define()


def test_an_unknown_task_id_suggests_the_nearest():
    with DAG("d") as made, TaskGroup("eu"):
        empties(["extract"])
    with pytest.raises(FlownbError, match=r"Did you mean 'eu\.extract'"):
        made.get_task("extract")


def test_an_operator_whose_init_raises_leaves_no_task():
    class Picky(BaseOperator):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            raise ValueError("no")

    with DAG("d") as made, pytest.raises(ValueError, match="no"):
        Picky(task_id="a")
    assert made.task_ids == []


def test_the_nearest_default_wins_and_a_subclass_may_fix_an_argument():
    class Stubborn(BashOperator):
        def __init__(self, **kwargs):
            super().__init__(bash_command="true", retries=9, **kwargs)

    with DAG("d", default_args={"retries": 1, "owner": "dag", "retry_delay": 30, "not_an_argument": 1}):
        with TaskGroup("g", default_args={"retries": 2}):
            inner, own = EmptyOperator(task_id="a"), EmptyOperator(task_id="b", retries=0)
        outer, fixed = EmptyOperator(task_id="c"), Stubborn(task_id="e")
    assert [t.retries for t in (outer, inner, own, fixed)] == [1, 2, 0, 9]
    assert (inner.owner, inner.retry_delay) == ("dag", timedelta(seconds=30))


def test_repeated_calls_are_numbered_past_the_highest_so_far():
    with DAG("d") as made:
        echo(), echo(), named(echo, "echo__5")(), echo()
    assert made.task_ids == ["echo", "echo__1", "echo__5", "echo__6"]
    made.remove_task("echo__6"), made.remove_task("echo__5")
    with made:
        assert echo().operator.task_id == "echo__2"


def test_groups_link_by_their_first_and_last_work():
    with DAG("d") as made:
        start, end = empties(["start", "end"])
        with TaskGroup("g") as group:
            create, work, drop = empties(["create", "work", "drop"])
            create >> work >> drop.as_teardown(setups=create)
        start >> group >> TaskGroup("empty") >> end
    assert edges(made) == {"start>g.create", "g.create>g.work", "g.work>g.drop", "g.create>g.drop", "g.work>end"}


def test_with_a_setup_and_teardown_brackets_the_tasks_inside():
    create, drop = setup(named(echo, "create")), teardown(named(echo, "drop"))
    with DAG("d") as made, create() >> drop():
        a, b = empties("ab")
        a >> b
    assert edges(made) == {"create>drop", "create>a", "a>b", "b>drop"}
    assert made.get_task("drop").trigger_rule == "all_done_setup_success"


def test_an_output_assigned_late_to_a_templated_argument_draws_an_edge():
    with DAG("d") as made:
        shell = BashOperator(task_id="shell", bash_command="true")
        shell.env = {"X": echo("x")}
    assert edges(made) == {"echo>shell"}


def test_the_start_date_sets_the_time_zone():
    made = DAG("d", start_date=datetime(2025, 7, 1, tzinfo=ZoneInfo("Europe/Zurich")))
    assert (made.timezone.key, made.start_date) == ("Europe/Zurich", datetime(2025, 6, 30, 22, tzinfo=UTC))


def test_airflow_2_warns_of_an_argument_that_1_10_let_pass():
    with DAG("d", schedule_interval=None) as made, pytest.warns(UserWarning, match="'schedule_interval'"):
        EmptyOperator(task_id="a", schedule_interval="@daily", provide_context=True, task_concurrency=2)
    assert (made.dialect.version, made.get_task("a").max_active_tis_per_dag) == (2, 2)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(strategies.lists(strategies.tuples(*[strategies.sampled_from("abcdefg")] * 2), min_size=12, max_size=40))
def test_an_edge_is_refused_exactly_when_it_would_close_a_cycle(pairs):
    with DAG("d") as made:
        empties("abcdefg")
    for before, after in pairs:
        if before == after or before in made.reach([after]):
            with pytest.raises(FlownbError, match="cycle"):
                made.add_edge(before, after)
        else:
            made.add_edge(before, after)
