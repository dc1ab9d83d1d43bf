"""Templates read from files."""

from words import *

FILES = {
    "q.sql": "select '{{ ds }}', {{ params.n }}\n",
    "sub/r.sql": "{% include 'q.sql' %} -- r",
    "s.sh": "echo {{ ds }}\necho last {{ params.n }}\n",
    "t.bash": "echo bash",
    "m.sql": "{% import 'lib.j2' as l %}{{ l.f(2) }}",
    "lib.j2": "{% macro f(x) %}f{{ x }}{% endmacro %}",
    "plain.sh": "#!/bin/bash\necho {{ ds }}\n",
    "twice.sql": "{{ '{{ ds }}' }}",
    "zero.sh": "echo $0 | grep -c '\\.sh'",
}
FOLDER = folder("templates", FILES)
SECOND_FOLDER = folder("more_templates", {"q.sql": "second", "g.sql": "g {{ task.task_id }}"})
os.chmod(FOLDER + "/plain.sh", 493)


class Q(BaseOperator):
    template_fields = ("sql", "other")
    template_ext = (".sql",)

    def __init__(self, sql, other=None, **k):
        super().__init__(**k)
        self.sql, self.other = (sql, other)

    def execute(self, context):
        return [self.sql, self.other]


with quick_dag("template_files", template_searchpath=[FOLDER, SECOND_FOLDER], params={"n": 4}):
    for n, s in {
        "one": "q.sql",
        "sub": "sub/r.sql",
        "second": "g.sql",
        "many": ["q.sql", "select 1"],
        "missing": "no.sql",
        "slash": "/q.sql",
        "absolute": FOLDER + "/q.sql",
        "dots": "../q.sql",
        "dot": "./q.sql",
        "macro": "m.sql",
        "indict": {"a": "q.sql"},
        "twice": "twice.sql",
        "named": "{{ 'q' }}.sql",
        "upper": "Q.SQL",
    }.items():
        Q(task_id=n, sql=s)
    Q.partial(task_id="mapped").expand(sql=["q.sql", "g.sql"])
    Q.partial(task_id="mapped_partial", sql="q.sql").expand(other=[1])
    Q(task_id="from_xcom", sql=step("name", "q.sql"))
    for n, s in {
        "sh": "s.sh",
        "bash": "t.bash",
        "space": FOLDER + "/plain.sh ",
        "nosh": "echo no.sh",
        "zero": "zero.sh",
    }.items():
        BashOperator(task_id=n, bash_command=s)
    PythonOperator(
        task_id="exts",
        python_callable=lambda templates_dict: templates_dict,
        templates_dict={"q": "q.sql"},
        templates_exts=[".sql"],
    )
    task(templates_exts=[".sql"], task_id="deco")(lambda x: x)("q.sql")
    task.bash(task_id="deco_sh")(lambda: "s.sh")()
