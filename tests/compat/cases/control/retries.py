"""Which errors are retried, and timeouts."""

from words import *


def raising(e):

    def f():
        raise e

    return f


class Mine(AirflowSkipException):
    pass


with quick_dag("retries", default_args={"retries": 2}):
    for n, e in {
        "af": AirflowException("x"),
        "fatal": AirflowFailException("x"),
        "st": AirflowSensorTimeout("x"),
        "tt": AirflowTaskTimeout("x"),
        "mine": Mine(),
        "stop": StopIteration(),
        "asrt": AssertionError(),
        "mem": MemoryError(),
        "grp": ExceptionGroup("g", [AirflowSkipException()]),
        "bare": AirflowSkipException,
    }.items():
        PythonOperator(task_id=n, python_callable=raising(e))
    step("secs", "error", retries=1)
    step("backoff", "error", retries=1, retry_exponential_backoff=True, max_retry_delay=timedelta(0))
    show("tmpl", "{{ nope }}")
    task(task_id="unser")(lambda: object())()

    @task
    def third(ti=None):
        if ti.try_number < 3:
            raise ValueError
        return [ti.try_number, ti.max_tries]

    third()

    @task(execution_timeout=timedelta(seconds=0.2), retries=0)
    def swallow():
        try:
            time.sleep(10)
        except Exception:
            return "swallowed"

    swallow()

    @task(execution_timeout=timedelta(seconds=0.2))
    def catch():
        try:
            time.sleep(10)
        except AirflowTaskTimeout:
            return "caught"

    catch()
    task(task_id="zero_timeout", execution_timeout=timedelta(0), retries=0)(lambda: 1)()

    class Kill(BaseOperator):
        def execute(self, context):
            self.ti = context["ti"]
            time.sleep(10)

        def on_kill(self):
            self.ti.xcom_push("killed", 1)

    Kill(task_id="kill", execution_timeout=timedelta(seconds=0.2), retries=0)
