"""Which arguments a function is given."""

from words import *


class Call:
    def __call__(self, ds):
        return ds

    def meth(self, ds_nodash, x=1):
        return [ds_nodash, x]


def deco(f):

    @functools.wraps(f)
    def w(*a, **k):
        return f(*a, **k)

    return w


def gen():
    yield 1


with quick_dag("callables", params={"a": 1}):

    def py(n, f, **k):
        return PythonOperator(task_id=n, python_callable=f, **k)

    py("obj", Call())
    py("meth", Call().meth)
    py("partial", functools.partial(lambda a, ds: [a, ds], 1))
    py("builtin", print, op_args=["x"])
    py("wrapped", deco(lambda ds: ds))
    py("kwonly", lambda *, ds: ds)
    py("pos_clash", lambda ds: ds, op_args=["x"])
    py("kw_over", lambda ds: ds, op_kwargs={"ds": "mine"})
    py("extra_kw", lambda: 1, op_kwargs={"x": 1})
    py("missing", lambda x: x)
    py("context_arg", lambda context: 1)
    py("ctx_default", lambda ds="d": ds)
    py("star", lambda *a: list(a), op_args=(1, 2))
    py("kwargs", lambda **k: [k["x"], k["ds"], "op_kwargs" in k], op_kwargs={"x": 1})
    py("gen", gen)
    py("exit0", lambda: sys.exit(0))
    py("exit1", lambda: sys.exit(1), retries=1)
    py("exitnone", lambda: sys.exit())
    py("cls", dict, op_kwargs={"a": 1})
    py("leak", lambda: get_current_context().get("x"), op_kwargs={"x": 1})
    py(
        "env",
        lambda: sorted(((k, v) for k, v in os.environ.items() if k.startswith("AIRFLOW_CTX") and "EMAIL" not in k)),
    )
    py("hide", lambda: 1, show_return_value_in_logs=False)
    py("mut", lambda params: params.update(a=2)) >> py("after_mut", lambda params: params["a"])

    @task
    def t1(x, ds=None, *, ti):
        return [x, ds, ti.task_id]

    t1(1)

    @task
    def t2(ds):
        return ds

    t2()
    t2.override(task_id="t2kw")(ds="mine")
    t2.override(task_id="t2pos")("mine")

    @task
    def t3(*a, **k):
        return [list(a), k["z"], k["ds"]]

    t3(1, 2, z=3)

    @task
    @deco
    def t4(x, params):
        return [x, params["a"]]

    t4(1)

    @task
    def t5():
        """Some doc."""
        return [
            get_current_context()["task"].doc_md,
            get_current_context()["task"].task_type,
            get_current_context()["task"].operator_name,
            t2.function("d"),
            t2.__wrapped__("w"),
        ]

    t5()

    @task
    def t6():
        return str(type(echo(1)).__name__)

    t6()
    task(lambda: 1, task_id="direct")()
    task.python(task_id="py")(lambda: 2)()
