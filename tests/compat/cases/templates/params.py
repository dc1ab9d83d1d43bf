"""Params of a DAG, a group and a task."""

from words import *

with quick_dag(
    "params",
    params={
        "i": Param(1, type="integer", minimum=0),
        "n": Param(None, type=["null", "string"]),
        "e": Param("a", enum=["a", "b"]),
        "t": [1, 2],
        "d": Param("2025-01-01", type="string", format="date"),
        "o": {"a": {"b": 1}},
    },
    default_args={"params": {"da": 1}},
) as d:
    probe(
        "p",
        "dict(c['params'])",
        "c['params']['o']",
        "c['dag'].params['i']",
        "type(c['dag'].params.get_param('i')).__name__",
        "c['params'].get('zz')",
        "c['dag'].params.dump()",
    )
    show("task_over", "{{ params.i }} {{ params.x }}", params={"i": 5, "x": 1})
    show("task_param", "{{ params.z }}", params={"z": Param(2, type="integer")})
    show("dagparam", d.param("late", 3))
    with TaskGroup("g", default_args={"params": {"grp": 1}}):
        show("s", "{{ params.get('grp') }} {{ params.get('da') }}")


@dag(schedule=None, start_date=START)
def with_args(a=1, b: str = "{{ ds }}", c=None):
    """Doc."""
    show("a", a)
    show("nested", [b, {"c": c}])
    show("p", "{{ params.a }} {{ dag.doc_md }}")
    BashOperator(task_id="b", bash_command="echo $B", env={"B": b})


with_args(a=7)
