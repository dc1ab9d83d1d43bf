"""Groups inside groups."""

from words import *

with quick_dag("nested_groups"):
    with TaskGroup("o") as o:
        with TaskGroup("i1") as i1:
            step("a")
            step("b")
        with TaskGroup("i2") as i2:
            step("a") >> step("b")
        i1 >> i2
        step("c")
    b = task.branch(task_id="br")(lambda: "o.i1")()
    b >> o
    b >> step("other")

    @task_group
    def inner(x):
        return echo(echo(x))

    @task_group
    def outer(x):
        return inner(inner(x))

    show("r", outer(outer(1)))
    inner.override(group_id="flat", prefix_group_id=False)(2)
    inner.override(group_id="da", default_args={"retries": 1})("x")

    @task_group
    def multi():
        return {"a": step("a", 1), "b": step("b", 2)}

    show("mm", multi())

    @task_group
    def mg(x):
        return echo(inner(x))

    show("mg_all", mg.expand(x=[1, 2]))

    @task_group
    def nested(x):

        @task_group
        def deep(y):
            return show("s", [x, y])

        deep(x)

    nested.expand(x=step("xs", [1, 2]))
