"""What a task in a mapped group sees."""

from words import *

with quick_dag("mapped_groups"):
    items = step("l", [1, 2])

    @task_group
    def g(a, b):
        x = echo.override(task_id="x")(a)
        y = show("y", [x, b])
        y >> probe(
            "p",
            "pull('g.x')",
            "pull('g.x', map_indexes=ti.map_index)",
            "pull('l')",
            "ti.map_index",
            "c['expanded_ti_count']",
            "{{ ti.xcom_pull('g.x') | string | length > 0 }}",
        )
        with TaskGroup("inner"):
            z = show("z", x)
        BashOperator(task_id="b", bash_command="echo $A", env={"A": z})
        step("free")
        show("outer", items)
        return z

    show("all", g.expand(a=items, b=["{{ ds }}"]))

    @task_group
    def h(a, b=5):
        return show("s", [a, b])

    h.expand_kwargs([{"a": 1, "b": 2}, {"a": 3, "b": 4}])
    h.override(group_id="h_default").expand_kwargs([{"a": 1}])
    h.override(group_id="h_x").expand_kwargs(step("rows", [{"a": 1, "b": 2}]))
    h.override(group_id="h_empty").expand(a=step("e", [])) >> step("after_empty", trigger_rule="none_failed")
    h.override(group_id="h_dict").expand(a={"k": 1})
    h.override(group_id="h_bad").expand(a=step("bad", "error"))
    h.override(group_id="h_chain").expand(a=h.override(group_id="h_first").expand(a=items))
    h.override(group_id="h_zip").expand(a=items.zip(items))
    h.override(group_id="h_map").expand(a=items.map(lambda v: str(v)))

    @task_group
    def k(a):

        @task
        def d(a) -> dict:
            return {"v": a}

        s = step("s").as_setup()
        s >> show("w", d(a)["v"]) >> _step.override(task_id="maybe")(a) >> step("t").as_teardown(setups=s)

    k.expand(a=["ok", "error"]) >> step("after_k", trigger_rule="one_success")

    @task_group
    def nn(a):
        return show("second", _step.override(task_id="first")(a))

    show("nn_all", nn.expand(a=[None, 1]))
