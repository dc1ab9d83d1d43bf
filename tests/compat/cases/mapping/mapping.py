"""What can be mapped over, and how."""

from words import *


class Add(BaseOperator):
    template_fields = ("a",)

    def __init__(self, a, b=0, **k):
        super().__init__(**k)
        self.a, self.b = (a, b)

    def execute(self, context):
        return [self.a, self.b]


@task
def pair(a, b=0):
    return [a, b]


def m(n, **k):
    return pair.override(task_id=n, **k)


def skip2(x):
    if x == 2:
        raise AirflowSkipException
    return x


with quick_dag("mapping", params={"l": [1, 2]}):
    items = step("l", [1, 2])
    d = step("d", {"x": 1, "y": 2})
    m("dict_lit").expand(a={"x": 1})
    m("dict_x").expand(a=d)
    m("tup").expand(a=step("t", (1, 2)))
    m("tup_lit").expand(a=(1, 2))
    m("set_x").expand(a=step("s", {1}))
    m("str_x").expand(a=step("st", "ab"))
    m("none_x").expand(a=step("n", None))
    m("int_x").expand(a=step("i", 3))
    m("too_long").expand(a=step("big", list(range(1025))))
    m("same").expand(a=items, b=items)
    m("order").expand(b=[1, 2], a=items)
    m("tmpl").expand(a=["{{ ds }}"])
    m("tmpl_x").expand(a=step("tx", literal(["{{ ds }}"])))
    m("tmpl_p").partial(b="{{ ds }}").expand(a=[1])
    m("xin").expand(a=[items, d])
    m("px").partial(b=items).expand(a=[1])
    m("nones").expand(a=step("nn", [None, 0]))
    m("kw").expand_kwargs([{"a": 1}, {"a": "{{ ds }}"}])
    m("kw_x").expand_kwargs(step("rows", [{"a": 1}, {"b": 1}, {"a": 1, "c": 1}, 5]))
    m("kw_dup").partial(a=1).expand_kwargs([{"a": 2}])
    m("kw_dup_ok").partial(a=1).expand_kwargs([{"a": 2}], strict=False)
    m("kw_map").expand_kwargs(items.map(lambda x: {"a": x}))
    m("kw_empty").expand_kwargs([])
    m("kw_dict").expand_kwargs(d)
    m("map_skip").expand(a=items.map(skip2))
    m("map_err").expand(a=items.map(lambda x: 1 / (x - 1)))
    m("map_map").expand(a=items.map(lambda v: str(v)).map(lambda s: s * 2))
    m("zip_fill").expand(a=items.zip(step("l3", [7, 8, 9]), fillvalue=None))
    for n, v in {"map": items.map(lambda v: str(v)), "zip": items.zip(items), "cat": items.concat(items)}.items():
        task(task_id="list_" + n)(lambda v: [len(v), list(v)])(v)
    first = m("first").expand(a=items)
    second = m("second").expand(a=first)
    task(task_id="ret_lazy")(lambda v: v)(second)
    task(task_id="ret_in")(lambda v: {"k": v})(second)
    task(task_id="ops")(
        lambda v: [len(v), v[0], v[-1], list(v[:1]), bool(v), [1, 0] in v, isinstance(v, list), list(reversed(v))]
    )(first)
    task(task_id="dumps")(lambda v: json.dumps(v))(first)
    task(task_id="plus")(lambda v: v + [1])(first)
    Add.partial(task_id="c", b="{{ ds }}").expand(a=["{{ ds }}"])
    Add.partial(task_id="c2", a="{{ ds }}").expand(b=["{{ ds }}"])
    Add.partial(task_id="c_kw").expand_kwargs([{"a": 1}, {"z": 1}])
    Add.partial(task_id="c_missing").expand(b=[1])
    Add.partial(task_id="c_out").expand(a=Add.partial(task_id="c_in").expand(a=[1]).output)
    Add.partial(task_id="c_b").expand(a=[0], b=items)
    Add.partial(task_id="c_pb", b=items).expand(a=[0])
    PythonOperator.partial(task_id="py", python_callable=lambda x: x).expand(op_args=[[1], ["{{ ds }}"]])
    PythonOperator.partial(task_id="pyk", python_callable=lambda x: x).expand(op_kwargs=items.map(lambda x: {"x": x}))
    BashOperator.partial(task_id="env", bash_command="echo $A {{ ti.map_index }}").expand(env=[{"A": "1"}])
    BashOperator.partial(task_id="par", bash_command="echo {{ params.p }}").expand(params=[{"p": 1}, {"p": 2}])
    task(task_id="count")(lambda x, ti=None, expanded_ti_count=None: [ti.map_index, expanded_ti_count]).expand(x=items)

    @task(map_index_template="{{ name }}")
    def named(x):
        get_current_context()["name"] = x
        return x

    named.expand(x=["a"])

    @task(retries=1)
    def flaky(x, ti=None):
        if ti.try_number < x:
            raise ValueError
        return ti.try_number

    show("flaky_all", flaky.expand(x=[1, 2, 3]), trigger_rule="all_done")
    some = _step.override(task_id="some").expand(value=["ok", "skip", "error", None])
    m("over_some", trigger_rule="all_done").expand(a=some)
    m("over_bad", trigger_rule="all_done").expand(a=step("bad", "error"))
    m("over_skip", trigger_rule="none_failed").expand(a=step("sk", "skip"))
    m("limit", max_active_tis_per_dag=1).expand(a=items)
