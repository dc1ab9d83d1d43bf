"""How far a short circuit reaches."""

from words import *

with quick_dag("short_circuits"):
    for n, v in {"zero": 0, "empty": [], "none": None, "text": "go", "dct": {"a": 1}}.items():
        s = task.short_circuit(task_id=n)(lambda v: v)(v)
        s >> step(n + "1") >> step(n + "2", trigger_rule="all_done")
    s = ShortCircuitOperator(task_id="alone", python_callable=lambda: False)
    s = ShortCircuitOperator(task_id="s", python_callable=lambda: False)
    su = step("su").as_setup()
    su >> s >> step("w") >> step("td").as_teardown(setups=su) >> step("past")
    s >> echo.override(task_id="m").expand(value=[1, 2]) >> step("m2", trigger_rule="all_done")

    @task_group
    def g(v):
        task.short_circuit(task_id="s")(lambda v: v)(v) >> step("x") >> step("y", trigger_rule="all_done")

    g.expand(v=[True, False]) >> step("after_g", trigger_rule="none_failed")
    task.short_circuit(task_id="ms")(lambda v: v).expand(v=[True, False]) >> step("after_ms")
