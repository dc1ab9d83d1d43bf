"""`skip_if` and `run_if`."""

from words import *

with quick_dag("conditions"):
    for n, d in {
        "run_y": task.run_if(lambda c: True),
        "run_n": task.run_if(lambda c: c["ds"] == "x"),
        "skip_y": task.skip_if(lambda c: 1, skip_message="m"),
        "skip_n": task.skip_if(lambda c: None),
        "boom": task.skip_if(lambda c: 1 / 0),
    }.items():
        d(task(task_id=n)(lambda: 1))() >> step(n + "_next")
    task.run_if(lambda c: True)(task.skip_if(lambda c: True)(task.bash(task_id="both")(lambda: "echo 1")))()
    task.skip_if(lambda c: c["ti"].map_index == 1)(task(task_id="m")(lambda x: x)).expand(x=[1, 2])
    task.skip_if(lambda c: False)(task(task_id="hook", pre_execute=lambda c: c["ti"].xcom_push("pre", 1))(lambda: 1))()
    task.skip_if(lambda c: True)(task(lambda: 1)).override(task_id="over")()
