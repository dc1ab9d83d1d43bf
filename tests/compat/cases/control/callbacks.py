"""Which callbacks are called, in what order."""

from words import *

LOG = folder("callbacks") + "/log"


def cb(kind):

    def f(c):
        with open(LOG, "a") as o:
            o.write(json.dumps([c["ti"].task_id, kind, c["ti"].try_number, type(c.get("exception")).__name__]) + "\n")

    return f


def boom(c):
    raise ValueError


ALL = {f"on_{k}_callback": cb(k) for k in "execute success failure retry skipped".split()}
with quick_dag("callbacks"):
    ts = [
        step("ok", **ALL),
        step("err", "error", retries=1, **ALL),
        step("skip", "skip", **ALL),
        step("fatal", "fatal", retries=1, **ALL),
        show("tmpl", "{{ nope }}", **ALL),
        step("boom", on_success_callback=[boom, cb("second")], on_execute_callback=boom),
        EmptyOperator(task_id="empty", **ALL),
        _step.override(task_id="m", **ALL).expand(value=["ok", "error"]),
        PythonSensor(task_id="sensor", python_callable=lambda: False, timeout=0, poke_interval=0, **ALL),
        task.branch(task_id="br", **ALL)(lambda: None)(),
        task(task_id="slow", execution_timeout=timedelta(seconds=0.1), **ALL)(lambda: time.sleep(5))(),
    ]
    ts += [ts[1] >> step("upfail", **ALL), ts[-2] >> step("unchosen", **ALL)]

    @task(trigger_rule="all_done")
    def read(ti=None):
        rows = [json.loads(items) for items in open(LOG)]
        for t in {r[0] for r in rows}:
            ti.xcom_push(t, (sorted if t == "m" else list)((" ".join(map(str, r[1:])) for r in rows if r[0] == t)))

    [t for t in ts if t is not ts[9]] >> read()
