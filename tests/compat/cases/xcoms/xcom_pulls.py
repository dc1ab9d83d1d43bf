"""Every form of `xcom_pull`, and outputs as arguments."""

from words import *


@task
def push(ti=None):
    ti.xcom_push("k", 1)
    ti.xcom_push("k2", None)
    ti.xcom_push(key="z", value=0)
    return "r"


@task
def twice(ti=None):
    ti.xcom_push("k", 1)
    ti.xcom_push("k", 2)
    return ti.xcom_pull(task_ids="twice", key="k")


@task(retries=1)
def cleared(ti=None):
    seen = ti.xcom_pull(task_ids="cleared", key="k")
    ti.xcom_push("k", ti.try_number)
    ti.xcom_push(f"only{ti.try_number}", 1)
    if ti.try_number == 1:
        raise ValueError
    return [seen]


@task
def push_then_fail(ti=None):
    ti.xcom_push("k", "kept")
    raise ValueError


@task
def both(ti=None):
    ti.xcom_push("return_value", "pushed")
    return "returned"


@task
def some(x, ti=None):
    ti.xcom_push("m", x)
    if x == 2:
        raise AirflowSkipException
    return None if x == 3 else x


with quick_dag("xcom_pulls"):
    p = push()
    twice()
    cleared()
    both()
    push_then_fail()
    ups = [
        p,
        step("none", None),
        echo.override(task_id="m").expand(value=[1, 2, 3]),
        echo.override(task_id="one").expand(value=[9]),
        some.expand(x=[1, 2, 3, 4]),
        step("quiet", do_xcom_push=False),
        echo.override(task_id="empty").expand(value=[]),
    ]
    ups >> probe(
        "p",
        "pull('push')",
        "pull('push', key='k')",
        "pull('push', key='k2', default=5)",
        "pull('push', key='z', default=5)",
        "pull('push', key='no', default=5)",
        "pull('nope')",
        "pull('none', default=1)",
        "pull(['push'])",
        "pull(['push', 'none'])",
        "pull(['none', 'nope'])",
        "pull(['push', 'nope'], default=0)",
        "pull(('push',), key='k')",
        "pull([])",
        "pull(key='z')",
        "pull(key='nope')",
        "pull('push', key=None)",
        "pull('m')",
        "pull('m', map_indexes=1)",
        "pull('m', map_indexes=[2, 0])",
        "pull('m', map_indexes=[0, 7])",
        "pull('m', map_indexes=7)",
        "pull('m', map_indexes=-1)",
        "pull('m', map_indexes=None)",
        "pull('m', map_indexes=range(2))",
        "pull('push', map_indexes=0)",
        "pull('push', map_indexes=-1)",
        "pull('push', map_indexes=[-1])",
        "pull('one')",
        "pull(['one'])",
        "pull(['m', 'push'])",
        "pull(['m', 'one'], map_indexes=0)",
        "pull('some')",
        "pull('some', key='m')",
        "pull('quiet')",
        "pull('empty')",
        "pull(['empty'])",
        "pull('push', dag_id=ti.dag_id)",
        "pull('push', dag_id='other')",
        "pull('push', include_prior_dates=True)",
        "pull(task_ids={'push'})",
        "pull('m')[-1]",
        "len(pull('m'))",
        "pull('m')[1:]",
        "pull('m') == [1, 2, 3]",
        "ti.xcom_push('a/b c', 1)",
        trigger_rule="all_done",
    )
    show("key", p["k"])
    show("nokey", p["nope"])
    show("nonekey", p["k2"])
    show("noreturn", ups[1])
    show("some_all", ups[4], trigger_rule="all_done")
    show("quiet_out", ups[5])
    show("m_key", ups[4]["m"], trigger_rule="all_done")
    show("arg", XComArg(p.operator, "z"))
    show("empty_out", ups[6], trigger_rule="all_done")
    show("failed_out", step("bad", "error"), trigger_rule="all_done")
    show("skipped_out", step("sk", "skip"), trigger_rule="all_done")
