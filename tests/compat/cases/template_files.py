"""Templates read from files."""

from words import *

FOLDER = tempfile.mkdtemp()
SECOND_FOLDER = tempfile.mkdtemp()
os.mkdir(FOLDER + "/sub")
for n, t in {
    FOLDER + "/q.sql": "select '{{ ds }}', {{ params.n }}\n",
    FOLDER + "/sub/r.sql": "{% include 'q.sql' %} -- r",
    SECOND_FOLDER + "/q.sql": "second",
    SECOND_FOLDER + "/g.sql": "g {{ task.task_id }}",
    FOLDER + "/s.sh": "echo {{ ds }}\necho last {{ params.n }}\n",
    FOLDER + "/t.bash": "echo bash",
    FOLDER + "/m.sql": "{% import 'lib.j2' as l %}{{ l.f(2) }}",
    FOLDER + "/lib.j2": "{% macro f(x) %}f{{ x }}{% endmacro %}",
    FOLDER + "/plain.sh": "#!/bin/bash\necho {{ ds }}\n",
    FOLDER + "/twice.sql": "{{ '{{ ds }}' }}",
    FOLDER + "/zero.sh": "echo $0 | grep -c '\\.sh'",
}.items():
    open(n, "w").write(t)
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
