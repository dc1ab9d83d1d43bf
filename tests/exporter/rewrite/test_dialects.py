import json
import os
import subprocess
from pathlib import Path

import pytest

import flownb
from flownb.airflow_names import export_paths, import_paths
from flownb.exporter.errors import Refused
from flownb.exporter.rewrite.imports import INLINED
from flownb.model.errors import FlownbError
from flownb.model.releases import Target
from tests import environments, referee
from tests.notebook_files import file, notebook

OLD = '''
"""Nightly load."""
from datetime import datetime, timedelta

import airflow
import pendulum
from airflow.decorators import dag, task
from airflow.models import BaseOperator, Variable
from airflow.operators.bash_operator import BashOperator
from airflow.operators.dummy_operator import DummyOperator
from airflow.operators.python import PythonOperator, get_current_context
from airflow.utils.decorators import apply_defaults

CRON = "0 0 * * *"


class Stamp(BaseOperator):
    @apply_defaults
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)

    def execute(self, context):
        return f"{context['yesterday_ds']} {context['dag_run'].execution_date:%Y}"


def named(execution_date, **_):
    return execution_date.isoformat()


def several(ds, tomorrow_ds_nodash, next_ds=None, prev_ds=None, **kwargs):
    """Neighbours."""
    return f"{ds} {tomorrow_ds_nodash} {next_ds} {prev_ds} {kwargs.get('execution_date').day}"


@task
def own(execution_date):
    return [execution_date, str(get_current_context()["tomorrow_ds"]), Variable.get("none", default_var="unset")]


@task
def each(word):
    return word


@task
def gather(ti=None):
    return list(ti.xcom_pull(task_ids="each"))


with airflow.DAG("nightly", schedule_interval=CRON, start_date=datetime(2025, 1, 1), concurrency=4, doc_md=__doc__):
    # What it read.
    words = "{{ execution_date.year }} {{ macros.ds_add(next_ds, 1) }} {{ prev_ds_nodash }} {{ 'next_ds' }}"
    BashOperator(task_id="words", bash_command=f"echo {words} {{{{ yesterday_ds }}}} {{{{ dag.catchup }}}}")
    PythonOperator(task_id="named", python_callable=named, provide_context=True)
    PythonOperator(task_id="several", python_callable=several, task_concurrency=1)
    Stamp(task_id="stamp") >> DummyOperator(task_id="end", trigger_rule="none_failed_or_skipped")
    own(execution_date="mine")
    each.expand(word=["one"]) >> gather()


@dag(start_date=pendulum.datetime(2025, 1, 1, tz="Europe/Paris"))
def unscheduled():
    BashOperator(task_id="interval", bash_command="echo {{ data_interval_start }} {{ data_interval_end }}")


unscheduled()

if __name__ == "__main__":
    unscheduled().test()
'''
NEW = (
    "from flownb import AirflowSkipException, TaskGroup, Variable, chain, task",
    """
    %%dag modern --schedule "30 6 * * *" --start 2025-01-01 --tz Europe/Paris --param size=2
    @task
    def when(data_interval_start, data_interval_end, dag):
        return [str(data_interval_start), str(data_interval_end), dag.catchup, Variable.get("none", default="unset")]

    @task
    def skipped():
        raise AirflowSkipException

    with TaskGroup("first"):
        when()
    skipped()
    """,
    "%%task rows --after first\ntable = {'n': list(range(params['size']))}\ntable",
    "%%task doubled\ntable['n'] = table['n'] * 2",
    "%%task total --out result\nresult = sum(table['n'])",
    "%%task say --bash --after total\necho {{ ds }}",
)
PULLING = """
from airflow.sdk import DAG, task

with DAG("pulling"):
    @task
    def gather(ti=None, task_id="kept"):
        return [ti.xcom_pull(task_ids=["b", "silent", "a"]), ti.xcom_pull([name for name in "ab"]), task_id]

    [task(lambda n: n or None, task_id=name)(n) for n, name in enumerate(["silent", "a", "b"])] >> gather()
"""
ALERTING = """
from flownb import DAG
def page(context):
    open("paged", "w").close()
d = DAG("d", on_success_callback=page, default_args={"on_success_callback": page, "on_execute_callback": page})
"""


def schedules(dags):
    return {dag_id: dag.next_runs(3, after="2025-03-29").to_dict() for dag_id, dag in dags.items()}


@pytest.mark.parametrize("target", [3, 2])
def test_real_airflow_runs_the_export_of_either_dialect_as_flownb_runs_the_source(target):
    sources = [file("old.py", OLD), notebook(*NEW), file("pulling.py", PULLING)]
    exports = [flownb.export(each, f"dags/{each.stem}_out.py", airflow=target).path.absolute() for each in sources]
    there = referee.on_airflow(exports, target, remember=True)
    for source, exported in zip(sources, exports, strict=True):
        here = referee.on_flownb(source)
        assert {dag["state"] for dag in here["dags"].values()} == {"success"}
        assert referee.differences(there[exported], here) == []
        assert schedules(flownb.load(exported, airflow=target)) == schedules(flownb.load(source))


def test_an_upgraded_file_keeps_its_comments_and_upgrades_to_itself():
    text = flownb.export(file("old.py", OLD), "new.py", airflow=3).text
    assert "# What it read." in text
    assert "def named(logical_date, **_):" in text
    assert flownb.export("new.py", "again.py").text == text.replace("Source: old.py", "Source: new.py")


def old_dag(body, schedule='"@daily"'):
    header = "from airflow import DAG\nfrom airflow.operators.bash import BashOperator\n"
    header += "from airflow.decorators import task\n"
    return file("old.py", f"{header}with DAG('d', schedule_interval={schedule}):\n    {body}\n")


@pytest.mark.parametrize(
    ("body", "schedule", "message"),
    [
        (
            "BashOperator(task_id='a', bash_command='{{ prev_ds }}')",
            "'0 6 * * 1-5'",
            "line 5: Airflow 3 has no prev_ds",
        ),
        ("BashOperator(task_id='a', bash_command='{{ conf }}')", "None", "line 5: Airflow 3 has no conf"),
        ("task(lambda ti: ti.xcom_pull(key='k'), task_id='a')()", "None", "line 5: xcom_pull without task_ids"),
        ("task(lambda ti: ti.execution_date, task_id='a')()", "None", "line 5: Airflow 3 has no ti.execution_date"),
        ("task(lambda ti: ti.duration, task_id='a')()", "None", "line 5: Airflow 3 has no ti.duration"),
        ("BashOperator(task_id='a', bash_command='{{ dag_run.external_trigger }}')", "None", "line 5: .*run_type"),
        ("BashOperator(task_id='a', bash_command='ls', sla=None)", "None", "line 5: Airflow 3 has no SLAs"),
        ("BashOperator(task_id='a', bash_command='{' * 2 + ' next_ds }}')", "'@daily'", r"bash_command is .*line 5"),
        (
            "task(lambda b: b, task_id='a')(task.branch(lambda: None, task_id='b')())",
            "None",
            "line 5: .*the branch b returns",
        ),
        ("from airflow.utils.db import provide_session; task(provide_session(print))()", "None", "line 5: .*database"),
        ("from old_helper import day; task(day)()", "None", "old_helper.py, line 2: .*use data_interval_end"),
        ("BashOperator(task_id='a', bash_command='load.sh')", "'@daily'", r"load.sh, line 2: .*{{ logical_date }}"),
    ],
)
def test_what_cannot_be_carried_is_named_by_its_line(body, schedule, message):
    file("old_helper.py", "def day(**context):\n    return context['next_ds']")
    file("load.sh", "echo\necho {{ execution_date }}")
    with pytest.raises(Refused, match=message):
        flownb.export(old_dag(body, schedule), "new.py", airflow=3)


HOOKED = "class Hooked(BaseOperator):\n        def post_execute({}): {}"


def dag_with(body):
    header = "from flownb import DAG, BaseOperator, TriggerRule, task, task_group\n"
    return file("source.py", f"{header}with DAG('d', schedule=None):\n    {body}\n")


@pytest.mark.parametrize("target", [3, 2])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("task(lambda given, ti: ti.xcom_pull(**given), task_id='a')({})", "line 3: .*Write them out"),
        ("task(lambda ti: ti.xcom_pull('b', default=0), task_id='a')()", "line 3: .*default="),
        ("task(lambda b: b, task_id='a')(task.branch(lambda: None, task_id='b')())", "line 3: .*the branch b returns"),
        ("[BaseOperator(task_id=rule.value) for rule in TriggerRule]", "line 3: TriggerRule has other members"),
        (HOOKED.format("self, context, result=None", "print(result)"), "line 4: .*Airflow 3 gives it None"),
        (HOOKED.format("self, context, result", "pass"), "line 4: .*result=None"),
        (HOOKED.format("self, context", "pass"), "line 4: .*result=None"),
    ],
)
def test_code_that_the_two_run_differently_is_refused_either_way(body, message, target):
    with pytest.raises(Refused, match=message):
        flownb.export(dag_with(body), "new.py", airflow=target, written_for=5 - target)
    assert flownb.export("source.py", "new.py", written_for=3).written


def test_a_post_execute_that_only_hands_the_result_on_is_carried():
    body = HOOKED.format("self, context, result=None", "super().post_execute(context, result)")
    assert flownb.export(dag_with(body), "new.py", airflow=3, written_for=2).written


def test_an_operators_own_xcom_methods_become_the_task_instances():
    body = """class Op(BaseOperator):
        def execute(self, context):
            self.xcom_push(context, "k", 1)
            return f"{self.xcom_pull(context=context, task_ids='a', key='k')}"
    Op(task_id="a")"""
    flownb.export(dag_with(body), "new.py", airflow=3, written_for=2)
    assert flownb.load("new.py")["d"].run().output("a") == "1"


def test_a_template_in_pieces_and_an_old_argument_of_an_operator_of_ones_own_are_carried():
    body = """from flownb import BashOperator
    class OwnOperator(BashOperator): ...
    OwnOperator(task_id="a", task_concurrency=1, bash_command="echo {{ execution_date.add(" + "days=1).day }}")"""
    flownb.export(dag_with(body), "new.py", airflow=3, written_for=2)
    dag = flownb.load("new.py")["d"]
    assert (dag.run("2025-03-10").output("a"), dag.get_task("a").max_active_tis_per_dag) == ("11", 1)


def test_a_rule_that_airflow_2_applies_across_a_mapped_group_is_refused():
    body = """@task_group
    def each(n):
        task(lambda n: n, task_id='a')(n) >> BaseOperator(task_id='b', trigger_rule='one_failed')
    each.expand(n=[1, 2])"""
    with pytest.raises(Refused, match="line 5: in a mapped group, Airflow 2 applies one_failed"):
        flownb.export(dag_with(body), "new.py", airflow=2, written_for=3)


def test_a_task_that_may_read_an_empty_map_is_noted():
    body = """mapped = task(lambda n: n, task_id='a').expand(n=[])
    task(lambda values: 0, task_id='strict')(mapped)
    task(lambda values: 0, task_id='lenient', trigger_rule='none_failed')(mapped)"""
    notes = flownb.export(dag_with(body), "new.py", airflow=2, written_for=3).notes
    (note,) = (each for each in notes if "no results" in each)
    assert "line 5: when a has no results, lenient gets None on Airflow 2" in note


def test_retired_names_get_their_successors():
    source = file(
        "old.py",
        """
        from airflow import DAG, Dataset
        from airflow.operators.postgres_operator import PostgresOperator
        from airflow.utils.dates import days_ago

        dag = DAG("d", start_date=days_ago(2), schedule_interval=None, default_view="graph")
        PostgresOperator(task_id="a", postgres_conn_id="shop", sql="select 1", outlets=[Dataset("s3://x")], dag=dag)
        PostgresOperator(task_id="b", sql="select 2", dag=dag)
        """,
    )
    report = flownb.export(source, "new.py", airflow=3)
    a, b = flownb.load("new.py")["d"].tasks
    assert (a.task_type, a.conn_id, b.conn_id) == ("SQLExecuteQueryOperator", "shop", "postgres_default")
    assert 'pendulum.today("UTC").subtract(days=2)' in report.text
    assert [each.rule for each in report.findings] == ["moving-start-date"]


@pytest.mark.parametrize("target", [2, 3])
def test_real_airflow_has_every_import_that_export_writes_and_none_that_it_refuses(target):
    newest = Target.newest(target)
    known = [(module, name) for module, names in import_paths.PATHS.items() for name in names if name not in INLINED]
    written = {export_paths.import_for(*each, newest) for each in known if each[1] != "PapermillOperator"} - {None}
    written |= {tuple(path.rsplit(".", 1)) for path in export_paths.IN_BOTH}
    refused = {each for each in known if export_paths.is_gone(*each, newest)}
    script = (
        "import json, sys\n"
        "for module, name in json.load(sys.stdin):\n"
        "    try: exec(f'from {module} import {name}', {})\n"
        "    except ImportError: continue\n"
        "    print('has', module, name)"
    )
    command, env = [environments.python(f"airflow{target}"), "-c", script], os.environ | {"AIRFLOW_HOME": os.getcwd()}
    printed = subprocess.check_output(command, input=json.dumps([*written, *refused]), env=env, text=True)
    assert {tuple(line.split()[1:]) for line in printed.splitlines() if line.startswith("has ")} == written


@pytest.mark.parametrize(
    ("line", "target", "fix"),
    [
        ("from airflow.hooks.base_hook import BaseHook", 3, "from airflow.hooks.base import BaseHook"),
        ("from airflow.utils.decorators import apply_defaults", 3, "Remove it"),
        ("from airflow.providers.postgres.operators.postgres import PostgresOperator", 3, "SQLExecuteQueryOperator"),
        ("from airflow.sdk import Variable", 2, "from airflow.models import Variable"),
    ],
)
def test_a_module_with_an_import_that_the_target_lacks_is_refused(line, target, fix):
    source = file("old.py", "import airflow, shared\ndag = airflow.DAG(shared.NAME, schedule=None)")
    file("shared.py", f"NAME = 'd'\n{line}")
    with pytest.raises(Refused, match=f"shared.py, line 2: Airflow {target} has no .*{fix}"):
        flownb.export(source, "new.py", airflow=target)
    file("shared.py", f"NAME = 'd'\ntry:\n    {line}\nexcept ImportError:\n    pass")
    assert flownb.export(source, "new.py", airflow=target).written


def test_an_internal_of_airflow_is_noted_as_unchecked():
    source = old_dag("from airflow.jobs.base_job import BaseJob; task(lambda: BaseJob(), task_id='a')()", "None")
    assert "has airflow.jobs.base_job.BaseJob. Use --verify-with" in str(
        flownb.export(source, "new.py", airflow=3).notes
    )


@pytest.mark.parametrize("target", [2, 3])
def test_a_retired_hook_and_operator_get_their_successors_for_either_airflow(target):
    source = file(
        "old.py",
        """
        from airflow import DAG
        from airflow.contrib.hooks.gcs_hook import GoogleCloudStorageHook
        from airflow.providers.http.operators.http import SimpleHttpOperator

        hook = GoogleCloudStorageHook(google_cloud_storage_conn_id="lake")
        with DAG("d", schedule_interval=None):
            SimpleHttpOperator(task_id="a", response_filter=lambda response: hook.list(response.text))
        """,
    )
    text = flownb.export(source, "new.py", airflow=target).text
    assert 'GCSHook(gcp_conn_id="lake")' in text and "import HttpOperator" in text


def test_two_connections_that_became_one_are_written_once():
    text = """
        from airflow import DAG
        from airflow.contrib.operators.gcs_to_bq import GoogleCloudStorageToBigQueryOperator as Load

        with DAG("d"):
            Load(task_id="a", bigquery_conn_id="gcp", google_cloud_storage_conn_id="{}")
        """
    assert flownb.export(file("old.py", text.format("gcp")), "new.py", airflow=3).text.count('conn_id="gcp"') == 1
    with pytest.raises(FlownbError, match="Give them the same value"):
        flownb.export(file("old.py", text.format("other")), "new.py", airflow=3)


def test_a_reformatted_docstring_and_a_clock_in_a_text_are_no_difference():
    source = file(
        "old.py",
        '''
        from datetime import datetime
        from airflow.sdk import DAG, task, task_group

        with DAG("d", params={"since": f"from {datetime.now()}"}):
            @task_group
            def steps():
                """ All of them. """
                task(print)()

            steps()
        ''',
    )
    assert [each.rule for each in flownb.export(source, "new.py").findings] == ["top-level-clock"]


def test_verify_with_parses_and_runs_on_that_airflow():
    file("numbers_of_mine.py", "SIZE = 3")
    cell = "%%task size --out found\nfrom numbers_of_mine import SIZE\nimport importlib.util\nfound = SIZE"
    where = "%%task where --out found\nfound = bool(importlib.util.find_spec('flownb'))"
    python = environments.python("airflow3")
    report = flownb.export(
        notebook(ALERTING, cell, where), "d.py", verify_with=python, run=True, logical_date="2025-03-10"
    )
    assert [each.partition(" is ")[0] for each in report.differences] == [
        "d: the XCom found of where",
        "d: the XCom return_value of where",
    ]
    assert not Path("paged").exists()
    assert report.differences[0].endswith("is True here, and False on Airflow 3.4.1")


def test_verify_with_refuses_what_that_airflow_cannot_load():
    path = notebook("import IPython\nfrom flownb import DAG\nd = DAG('d', description=IPython.__name__)")
    with pytest.raises(Refused, match=r"(?s)Airflow 2.11.2 can't load the file.*No module named 'IPython'"):
        flownb.export(path, "d.py", airflow=2, verify_with=environments.python("airflow2"))
