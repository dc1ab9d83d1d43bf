"""Which parts of a templated argument are rendered."""

import collections
import dataclasses
import pathlib

from words import *


class Box:
    template_fields = ("a", "inner")

    def __init__(self, a, b, inner=None):
        self.a, self.b, self.inner = (a, b, inner)

    def __repr__(self):
        return f"Box({self.a!r}, {self.b!r}, {self.inner!r})"


P = collections.namedtuple("P", "x y")


@dataclasses.dataclass
class Data:
    x: str


with quick_dag("template_fields"):
    up = step("up", "{{ ds }}")
    for n, v in {
        "box": Box("{{ ds }}", "{{ ds }}", Box("{{ ds_nodash }}", 1)),
        "nt": P("{{ ds }}", 1),
        "st": {"{{ ds }}"},
        "fs": frozenset(["{{ ds }}"]),
        "key": {"{{ ds }}": ("{{ ds }}", [None, b"{{ ds }}"])},
        "path": pathlib.PurePosixPath("{{ ds }}"),
        "dc": Data("{{ ds }}"),
        "lit": literal("{{ ds }}"),
        "nested_lit": [literal("{{ ds }}")],
        "od": collections.OrderedDict(a="{{ ds }}"),
        "nl": "a\n",
        "crlf": "a\r\nb",
        "comment": "a {# b #}",
        "sql": "x.sql",
        "xcom_in": [{"k": (up,)}],
    }.items():
        show(n, v)
    show("not_rerendered", up)
    src = step("src", literal("{{ ds }}"))
    show("xcom_text", src)
    src >> show("fstring", f"a {src} b")
    PythonOperator(
        task_id="td", python_callable=lambda templates_dict: templates_dict, templates_dict={"d": "{{ ds }}"}
    )
    PythonOperator(task_id="td_kw", python_callable=lambda **k: k["templates_dict"], templates_dict={"d": "{{ ds }}"})
    PythonOperator(task_id="fn_field", python_callable=lambda x: x, op_args=lambda context, jinja_env: [context["ds"]])
    BashOperator(
        task_id="fn_cmd",
        bash_command=lambda context, jinja_env: "echo " + jinja_env.from_string("{{ ds }}").render(context),
    )
    show("param_in_param", "{{ params.p }}", params={"p": "{{ ds }}"})

    class Own(BaseOperator):
        template_fields = ("a",)

        def __init__(self, a, **k):
            super().__init__(**k)
            self.a = a

        def execute(self, context):
            return [
                self.a,
                self.get_template_env().from_string("{{ 1 + 1 }}").render(),
                self.dag.get_template_env().from_string("{{ 2 }}").render(),
            ]

    Own(task_id="own", a="{{ ds }}")

    class Late(Own):
        def render_template_fields(self, context, jinja_env=None):
            super().render_template_fields(context, jinja_env)
            self.a += "!"

        def execute(self, context):
            return self.a

    Late(task_id="late", a="{{ ds }}")
