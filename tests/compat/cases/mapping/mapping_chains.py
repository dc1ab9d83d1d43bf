"""Mapping over mapped tasks, and over what is missing."""

from words import *


@task
def add(x, y=0):
    return x + y


with quick_dag("mapping_chains", params={"n": [1, 2]}):
    a = add.expand(x=[1, 2])
    b = add.expand(x=a)
    add.expand(x=a, y=b)
    echo.expand(value=a.zip(b))
    echo.expand(value=a.concat(b))
    echo.expand(value=a.map(lambda v: v * 10))
    add.expand_kwargs(a.map(lambda v: {"x": v}))
    add.expand_kwargs(task(task_id="rows")(lambda v: {"x": v}).expand(v=[1, 2]))
    task(task_id="total")(lambda v: sum(v))(b)
    a >> BashOperator(
        task_id="t",
        bash_command="echo {{ ti.xcom_pull(task_ids='add') | sum }} {{ ti.xcom_pull(task_ids='add', map_indexes=1) }}",
    )
    a >> show("str", f"{a}" if VERSION == 3 else "x")
    items = step("l", [1, 2])
    add.override(task_id="empty_prod").expand(x=items, y=[])
    add.override(task_id="e2").expand(x=items, y=step("none", [])) >> step("after", trigger_rule="all_done")
    echo.override(task_id="from_params").expand(value=task(task_id="p")(lambda params: params["n"])())
    echo.override(task_id="zip_empty").expand(value=items.zip(step("e", [])))
    echo.override(task_id="over_bash").expand(
        value=BashOperator(task_id="bash", bash_command="echo [1,2]", output_processor=json.loads).output
    )
    echo.override(task_id="no_push").expand(value=step("np", [1], do_xcom_push=False))
    echo.override(task_id="over_multi").expand(value=task(task_id="mo", multiple_outputs=True)(lambda: {"a": 1})())
    echo.override(task_id="over_empty_op").expand(value=EmptyOperator(task_id="eo").output)
    bad = step("bad", "error")
    bad >> echo.override(task_id="lit_bad").expand(value=[1, 2])
    bad >> echo.override(task_id="x_bad").expand(value=items)
    step("sk", "skip") >> echo.override(task_id="lit_skip").expand(value=[1, 2])
    bad >> echo.override(task_id="lit_done", trigger_rule="all_done").expand(value=[1, 2])
    show("none_items", _step.override(task_id="nones").expand(value=[None, None]))
    echo.override(task_id="over_nones").expand(value=_step.override(task_id="nones2").expand(value=[None, 1]))
    a >> task(task_id="same_index")(lambda v, ti=None: repr(plain(ti.xcom_pull(task_ids="add")))).expand(v=[1, 2])
    task(task_id="tuples")(lambda v: repr(v)).expand(v=[(1, 2), {1}, date(2025, 1, 1)])
    task(task_id="dict_ints")(lambda v: repr(v)).expand(v=step("di", {1: 2}))
    PythonSensor.partial(task_id="ms", python_callable=lambda x: x, timeout=0, soft_fail=True, poke_interval=0).expand(
        op_args=[[True], [False]]
    )
    PythonOperator.partial(task_id="fns").expand(python_callable=[plain], op_args=[[1]])
