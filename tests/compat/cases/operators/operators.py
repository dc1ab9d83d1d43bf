"""Subclasses of operators."""

from words import *


class Count(BaseOperator):
    template_fields = ("items",)

    def __init__(self, items, extra=None, **k):
        super().__init__(**k)
        self.items = items
        self.extra = extra

    def execute(self, context):
        self.items.append(1)
        return [self.items, str(type(self.extra).__name__)]


class Fixed(BashOperator):
    template_fields = (*BashOperator.template_fields, "who")

    def __init__(self, who, **k):
        self.who = who
        super().__init__(bash_command="echo {{ task.who }} $W", env={"W": who}, **k)


class Wrap(PythonOperator):
    def execute(self, context):
        return ["wrapped", super().execute(context)]


class NoCtx(BaseOperator):
    def execute(self):
        return 1


class Renamed(BaseOperator):
    def execute(self, ctx):
        return ctx["ds"]


class Kw(BaseOperator):
    def execute(self, **k):
        return sorted(k)


class Prop(BaseOperator):
    template_fields = ("a", "b")

    def __init__(self, **k):
        super().__init__(**k)
        self.a = "{{ ds }}"
        self.b = "{{ task.a }}"

    def execute(self, context):
        return self.b


class Defaults(BaseOperator):
    def __init__(self, retries=1, colour="red", **k):
        super().__init__(retries=retries, **k)
        self.colour = colour

    def execute(self, context):
        return [self.retries, self.colour]


class Sense(BaseSensorOperator):
    def poke(self, context):
        return True

    def execute(self, context):
        super().execute(context)
        return "own"


class Post(BaseOperator):
    def execute(self, context):
        return 1

    def post_execute(self, context, result=None):
        context["ti"].xcom_push("r", [result])


class Multi(BaseOperator):
    def execute(self, context):
        return {"a": 1}


with quick_dag("operators", default_args={"colour": "blue"}):
    up = step("up", [0])
    Count(task_id="c", items=up, extra=up)
    Count(task_id="c2", items=up)
    Fixed(task_id="f", who="{{ ds }}")
    Wrap(task_id="w", python_callable=lambda: 1)
    NoCtx(task_id="noctx")
    Renamed(task_id="renamed")
    Kw(task_id="kw")
    Prop(task_id="prop")
    Defaults(task_id="d")
    Defaults.partial(task_id="dm").expand(colour=["x"])
    Sense(task_id="sense")
    Post(task_id="post")
    show("mk", Multi(task_id="multi", multiple_outputs=True).output["a"])
    show("mk2", Multi(task_id="multi2").output["a"])
    late = BashOperator(task_id="late", bash_command="x")
    late.bash_command = step("cmd", "echo late")
    Fixed.partial(task_id="fm").expand(who=["a"])
    EmptyOperator(task_id="e", pre_execute=lambda c: 1 / 0)
    EmptyOperator.partial(task_id="em").expand(params=[{"a": 1}, {"a": 2}])
    PythonOperator(task_id="po", python_callable=lambda a: a, op_kwargs=step("kws", {"a": 1}))
    PythonOperator(task_id="post_fn", python_callable=lambda: 5, post_execute=lambda c, r: c["ti"].xcom_push("r", r))
    task(task_id="colour_param")(lambda colour: colour)()
    task(task_id="colour_default")(lambda colour="x": colour)()
    task(task_id="noctx_fn")(lambda exception, reason: [exception, reason])()
    task(task_id="try_fn")(lambda try_number: [try_number])()
