"""Native rendering, and Jinja's own options."""

import jinja2

from words import *

with quick_dag("native", render_template_as_native_obj=True, params={"l": [1, 2], "s": "007", "n": "5"}):
    up = step("up", {"a": (1, 2)})
    for i, t in enumerate(
        [
            "{{ params.l }}",
            "{{ params.s }}",
            "{{ params.n }}",
            "5",
            "[1]",
            "{{ 1 }}{{ 2 }}",
            " {{ 1 }}",
            "{{ none }}",
            "",
            "True",
            "{{ ds }}",
            "{{ ds_nodash }}",
            "{{ logical_date.year }}",
            "{{ ti.xcom_pull('up') }}",
            "'q'",
            "1\n",
            "{{ params.l }}\n",
            "{{ params }}",
            "1e3",
            "{% if false %}x{% endif %}",
        ]
    ):
        up >> show(f"t{i}", t)
    BashOperator(task_id="b", bash_command="echo $A", env={"A": "{{ params.n }}"})
with quick_dag(
    "lenient",
    template_undefined=jinja2.Undefined,
    jinja_environment_kwargs={
        "trim_blocks": True,
        "keep_trailing_newline": True,
        "variable_start_string": "[[",
        "variable_end_string": "]]",
    },
):
    show("a", "[[ nope ]]|{{ ds }}|[[ ds ]]\n")
    show("b", "{% if 1 %}\nx{% endif %}")
