"""Deferring to a trigger and going on."""

from words import *


class Wait(BaseOperator):
    template_fields = ("x",)

    def __init__(self, x="{{ ds }}", then="done", **k):
        super().__init__(**k)
        self.x, self.then = (x, then)

    def execute(self, context):
        self.lost = 1
        context["ti"].xcom_push("before", 1)
        self.defer(
            trigger=DateTimeTrigger(pendulum.datetime(2020, 1, 1)),
            method_name=self.then,
            kwargs={"k": (1, 2)} if self.then == "kw" else None,
        )

    def done(self, context, event=None):
        return [self.x, str(event), context["ti"].try_number]

    def kw(self, context, event=None, k=None):
        return repr(k)

    def again(self, context, event=None):
        self.defer(trigger=TimeDeltaTrigger(timedelta(0)), method_name="last")

    def last(self, context, event=None):
        return "twice"

    def bad(self, context, event=None):
        raise ValueError

    def skip(self, context, event=None):
        raise AirflowSkipException


with quick_dag("deferring"):
    for t in "done kw again bad skip nope".split():
        Wait(task_id=t, then=t) >> step(t + "_next")
    Wait.partial(task_id="m").expand(x=[1, 2])
