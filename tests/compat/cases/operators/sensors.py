"""Sensors' errors, modes and standard kinds."""

from words import *

FOLDER = folder("sensors", {"deep/er/a.csv": ""})
folder("sensors/empty")


def raising(e):

    def f():
        raise e

    return f


def after(n):

    def f(ti):
        path = f"{folder('pokes')}/{ti.task_id}"
        with open(path, "a") as o:
            o.write("x")
        return PokeReturnValue(os.path.getsize(path) >= n, os.path.getsize(path))

    return f


with quick_dag("sensors", default_args={"poke_interval": 0.01, "timeout": 0}):

    def ps(n, f, **k):
        return PythonSensor(task_id=n, python_callable=f, **k)

    for en, e in {
        "val": ValueError(),
        "fail": AirflowFailException(),
        "skip": AirflowSkipException(),
        "st": AirflowSensorTimeout(),
        "tt": AirflowTaskTimeout(),
    }.items():
        for o in ("soft_fail", "silent_fail", "never_fail"):
            ps(f"{en}_{o}", raising(e), retries=1, **{o: True})
    ps("never_to", lambda: False, never_fail=True)
    ps("resched", after(3), mode="reschedule", timeout=60)
    ps("resched_to", lambda: False, mode="reschedule", retries=1)
    ps("backoff", after(2), exponential_backoff=True, max_wait=0.01, timeout=60)
    ps("td", after(2), poke_interval=timedelta(0), timeout=timedelta(minutes=1))
    ps(
        "args",
        lambda a, ds, templates_dict: PokeReturnValue(True, [a, ds, templates_dict]),
        op_args=["{{ ds }}"],
        templates_dict={"k": "{{ ds }}"},
    )
    ps("exec_to", lambda: False, timeout=60, execution_timeout=timedelta(seconds=0.2), soft_fail=True)
    ps("notdone", lambda: PokeReturnValue(False, 1))
    task.sensor(task_id="deco")(lambda x: PokeReturnValue(True, x))(step("v"))
    task.sensor(task_id="deco_m")(lambda x: x).expand(x=[True, False])
    task.sensor(task_id="deco_t")(lambda: {"a": 1})()
    for n, k in {
        "file": {"filepath": FOLDER + "/deep/er/a.csv"},
        "glob": {"filepath": FOLDER + "/*/*/*.csv"},
        "emptydir": {"filepath": FOLDER + "/empty"},
        "dir": {"filepath": FOLDER + "/deep"},
        "rec": {"filepath": FOLDER + "/**/a.csv", "recursive": True},
        "norec": {"filepath": FOLDER + "/**/a.csv"},
        "no": {"filepath": FOLDER + "/{{ ds }}"},
        "conn": {"filepath": FOLDER, "fs_conn_id": "nope"},
        "defer": {"filepath": FOLDER + "/deep", "deferrable": True},
    }.items():
        FileSensor(task_id="f_" + n, **k)
    BashSensor(task_id="b_no", bash_command="exit 1", retries=1)
    BashSensor(task_id="b_code", bash_command="exit 1", retry_exit_code=2, retries=1)
    BashSensor(task_id="b_code2", bash_command="exit 2", retry_exit_code=2, soft_fail=True)
    BashSensor(task_id="b_env", bash_command="test $A = 2025-03-10", env={"A": "{{ ds }}"})
    DateTimeSensor(task_id="dt", target_time="{{ logical_date }}")
    DateTimeSensor(task_id="dt_obj", target_time=datetime(2020, 1, 1))
    DateTimeSensor(task_id="dt_future", target_time="2999-01-01", soft_fail=True)
    DateTimeSensor(task_id="dt_bad", target_time="soon")
    DateTimeSensorAsync(task_id="dt_async", target_time="2020-01-01", timeout=60)
    TimeDeltaSensor(task_id="delta", delta=timedelta(hours=1))
    TimeDeltaSensor(task_id="delta_far", delta=timedelta(days=9999))
    TimeSensor(task_id="time", target_time=clock(0))
    DayOfWeekSensor(task_id="dow", week_day="monday", use_task_logical_date=True)
    DayOfWeekSensor(task_id="dow_no", week_day=["Tuesday"], use_task_logical_date=True)
