"""What turns `multiple_outputs` on, and what it accepts."""

import typing

from words import *


class TD(typing.TypedDict):
    a: int


def f(annotation, value, name, **kw):

    def g():
        return value

    if annotation is not None:
        g.__annotations__["return"] = annotation
    return task(task_id=name, **kw)(g)()


with quick_dag("multiple_outputs"):
    for n, a in {
        "d": dict,
        "g": dict[str, int],
        "t": typing.Dict[str, int],
        "m": typing.Mapping[str, int],
        "td": TD,
        "s": "dict[str, int]",
        "opt": typing.Optional[dict],
        "u": dict | None,
        "bad": "Nope",
        "none": None,
    }.items():
        show(n + "_a", f(a, {"a": 1}, n)["a"])
    f(dict, {"a": 1}, "off", multiple_outputs=False)
    f(dict, None, "ret_none")
    f(dict, [1], "ret_list")
    f(dict, {1: 1}, "int_key")
    f(dict, {}, "empty")
    f(dict, {"a": None, "b": (1,)}, "none_value")
    f(dict, {"a": 1}, "nopush", do_xcom_push=False)
    f(dict, {"return_value": 1}, "rv")
    f(dict, {"a": 1, "b": object()}, "half")
    PythonOperator(task_id="classic", python_callable=lambda: {"a": 1}, multiple_outputs=True)

    @task
    def mm(x) -> dict:
        return {"a": x}

    show("mapped", mm.expand(x=[1, 2])["a"])
