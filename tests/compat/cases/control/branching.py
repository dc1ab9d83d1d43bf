"""What a branch may return, and what it skips."""

from words import *


def fan(n, choice, make=None):
    with TaskGroup(n):
        b = make() if make else BranchPythonOperator(task_id="b", python_callable=lambda: choice(n + "."))
        x, y, far = (step("x"), step("y"), step("far"))
        b >> [x, y]
        x >> far
        return b


class Mine(BaseBranchOperator):
    def choose_branch(self, context):
        return "mine.y"


with quick_dag("branching"):
    for n, c in {
        "tup": lambda p: (p + "x",),
        "st": lambda p: {p + "y"},
        "empty": lambda p: [],
        "far": lambda p: p + "far",
        "unknown": lambda p: "nope",
        "short": lambda p: "x",
        "num": lambda p: 1,
        "mixed": lambda p: [p + "x", None],
        "false": lambda p: False,
        "blank": lambda p: "",
        "gen": lambda p: (i for i in [p + "x"]),
        "dct": lambda p: {p + "x": 1},
        "itself": lambda p: p + "b",
        "dup": lambda p: [p + "x", p + "x"],
        "foreign": lambda p: "tup.x",
    }.items():
        fan(n, c)
    fan("mine", None, lambda: Mine(task_id="b"))
    fan(
        "dow",
        None,
        lambda: BranchDayOfWeekOperator(
            task_id="b",
            follow_task_ids_if_true="dow.x",
            follow_task_ids_if_false="dow.y",
            week_day={"Monday"},
            use_task_logical_date=True,
        ),
    )
    fan(
        "dt",
        None,
        lambda: BranchDateTimeOperator(
            task_id="b",
            follow_task_ids_if_true=["dt.x"],
            follow_task_ids_if_false=["dt.y"],
            target_lower=clock(23),
            target_upper=clock(1),
            use_task_logical_date=True,
        ),
    )
    fan(
        "dt2",
        None,
        lambda: BranchDateTimeOperator(
            task_id="b",
            follow_task_ids_if_true=["dt2.x"],
            follow_task_ids_if_false=["dt2.y"],
            target_lower=None,
            target_upper=pendulum.datetime(2025, 3, 9),
            use_task_logical_date=True,
        ),
    )
    fan("latest", None, lambda: LatestOnlyOperator(task_id="b", do_xcom_push=False))
    task.branch(task_id="lone")(lambda: None)()
    b = task.branch(task_id="b")(lambda: "keep")()
    b >> step("keep")
    b >> step("always", trigger_rule="always")
    b >> step("done", trigger_rule="all_done") >> step("after_done")
    b >> echo.override(task_id="m").expand(value=[1, 2]) >> step("after_m", trigger_rule="none_failed")
    b >> step("td").as_teardown()
    show("b_out", b, trigger_rule="all_done")
    b >> echo.override(task_id="mx").expand(value=step("items", [1, 2]))

    @task_group
    def g(v):
        (
            task.branch(task_id="b")(lambda v: "g." + v)(v)
            >> [step("x"), step("y")]
            >> step("join", trigger_rule="none_failed_min_one_success")
        )

    g.expand(v=["x", "y"])
