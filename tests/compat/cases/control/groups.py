"""Ids, defaults and edges of task groups."""

from words import *

with quick_dag("groups", default_args={"retries": 1, "owner": "a"}) as d:
    with TaskGroup("a", default_args={"retries": 2}) as a:
        with TaskGroup("b", prefix_group_id=False, default_args={"owner": "b"}) as b:
            p = probe(
                "p",
                "c['task'].retries",
                "c['task'].owner",
                "c['task'].label",
                "sorted(c['dag'].task_group_dict)",
                "sorted(c['dag'].task_group.children)",
                "sorted(a.children)",
                "[t.task_id for t in a.get_leaves()]",
                "a.label",
                "d.get_edge_info('s', 'e')",
                "d.task_group.get_child_by_label('a').group_id",
            )
        echo(1)
        echo(2)
    echo(3)
    echo(4)
    s, e = (step("s"), step("e"))
    s >> a >> e
    s >> Label("x") >> e
    with TaskGroup("empty") as em:
        pass
    s >> em >> step("after_empty")

    @task_group
    def tg():
        return [step("x"), step("y")]

    s >> tg()
    tg() >> e

    @task_group(group_id="named", tooltip="t")
    def tg2():
        step("x") >> step("y")

    [tg2(), tg2()] >> step("j")
    g1, g2 = (tg2(), tg2())
    g1 >> Label("l") >> g2
    late = TaskGroup("late")
    s >> late
    EmptyOperator(task_id="in", task_group=late)
    TaskGroup("kid", parent_group=late)
    with TaskGroup("lab"):
        l1 = step("l1")
        l2 = step("l2")
    s >> Label("in") >> l1
    l2 >> Label("out") >> step("lo")

    class Mine(TaskGroup):
        def __init__(self, group_id, **k):
            super().__init__(group_id=group_id, **k)
            task(task_group=self, task_id="one")(lambda: 1)() >> EmptyOperator(task_id="two", task_group=self)

    Mine("mine") >> e
    chain(step("c0"), [Label("a"), Label("b")], [step("c1"), step("c2")], tg2(), (step("c3"), step("c4")))
    chain_linear([step("k1"), step("k2")], [tg2(), step("k3")])
    step("r1") << [step("r2"), step("r3")] << step("r4")
    step("q1") << Label("z") << step("q2")
    [step("u1"), step("u2")] >> Label("z") >> [step("u3"), step("u4")]
