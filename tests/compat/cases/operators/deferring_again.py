"""Deferrable sensors, and a retry after a deferral."""

from words import *

with quick_dag("deferring_again"):
    TimeDeltaSensor(task_id="td", delta=timedelta(0), **{"deferrable": True} if VERSION == 3 else {})
    DateTimeSensorAsync(task_id="end", target_time="2020-01-01", end_from_trigger=True)

    class Hook(BaseOperator):
        def pre_execute(self, context):
            context["ti"].xcom_push("pre", (context["ti"].xcom_pull(task_ids="h", key="pre") or 0) + 1)

        def execute(self, context):
            self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=0.1)), method_name="go", timeout=timedelta(minutes=1))

        def go(self, context, event):
            if context["ti"].try_number == 1:
                raise ValueError
            return type(event).__name__

    Hook(task_id="h", retries=1)
