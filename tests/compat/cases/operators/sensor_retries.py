"""What a rescheduled sensor keeps between pokes."""

from words import *

P = folder("sensor_retries")


def count(name):
    with open(f"{P}/{name}", "a") as f:
        f.write("x")
    return os.path.getsize(f"{P}/{name}")


with quick_dag("sensor_retries", default_args={"poke_interval": 0.01, "timeout": 30}):

    @task.sensor(mode="reschedule", retries=1)
    def again(ti=None):
        n = count("a")
        if n == 2:
            raise ValueError
        return PokeReturnValue(n == 4, [n, ti.try_number])

    again()

    @task.sensor(mode="reschedule")
    def keeps(ti=None):
        n = count("b")
        seen = ti.xcom_pull(task_ids="keeps", key="k")
        ti.xcom_push("k", n)
        return PokeReturnValue(n == 2, [seen, get_current_context().get("task_reschedule_count")])

    keeps()
    task.sensor(task_id="waits", mode="reschedule")(lambda: os.path.exists(P + "/made"))()
    step("first") >> task(task_id="make")(lambda: count("made"))()
    task.sensor(task_id="nopush", do_xcom_push=False)(lambda: PokeReturnValue(True, 1))()
    task.sensor(task_id="ctx")(lambda ds, **k: PokeReturnValue(True, ds))()
    task.sensor(task_id="soft_resched", mode="reschedule", timeout=0, soft_fail=True)(lambda: False)() >> step(
        "after", trigger_rule="none_failed"
    )
