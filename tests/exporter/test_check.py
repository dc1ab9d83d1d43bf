"""`flownb check` as the gate of a merge."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from flownb import cli
from flownb.checks.findings import IGNORABLE
from flownb.exporter.check import check_paths
from flownb.exporter.draft import draft
from flownb.exporter.errors import Refused
from flownb.model.errors import FlownbError
from tests import environments
from tests.notebook_files import file, notebook

PROJECT = Path(__file__).parents[2]
IMPORTS = "from airflow.sdk import DAG, Variable\nfrom airflow.providers.standard.operators.bash import BashOperator\n"
SECRET = 'password = "hunter2-in-prod"'


def dag_file(name, body="pass", dag_id=None):
    """The body starts on line 4."""
    return file(name, f"{IMPORTS}with DAG({dag_id or Path(name).stem!r}):\n    {body}\n")


def found(*paths, **options):
    return [(each.rule, each.file, each.line) for each in check_paths(*paths, **options)]


def test_several_paths_share_their_dag_ids_and_each_finding_names_its_file():
    for name in ("a/dag.py", "b/dag.py"):
        dag_file(name, 'BashOperator(task_id="t", bash_command="gone.sh")', "same")
    file("b/helper.py", "# For the DAGs of Airflow.")
    assert found("a", "b/dag.py", "b/helper.py", "a/dag.py") == [
        ("missing-template", "a/dag.py", 4),
        ("duplicate-id", "b/dag.py", 3),
        ("missing-template", "b/dag.py", 4),
    ]
    assert "b/dag.py, line 3, DAG same: the id same is also that of a DAG in ../a/dag.py" in repr(check_paths("a", "b"))


def test_an_id_is_seen_twice_even_in_a_file_that_is_not_executed():
    dag_file("dags/a.py", dag_id="same"), dag_file("dags/b.py", "open('x.csv').read()", "same")
    assert [rule for rule, *_ in found("dags")] == ["top-level-read", "duplicate-id"]


@pytest.mark.parametrize(
    ("body", "airflow", "rule"),
    [
        ('BashOperator(task_id="t", bash_command="echo {{ execution_date }}")', None, "template-name"),
        ('def f(**context): return context["execution_date"]', None, "refused"),
        ("from airflow.operators.dummy import DummyOperator", 3, "refused"),
        ("from airflow.sdk import TriggerRule", 3, "refused"),
        ("from airflow.sdk import TriggerRule", "3.1", None),
        ("from airflow.sdk import TriggerRule", None, None),
        ('BashOperator(task_id="t", bash_command="ls", trigger_rule="all_done_min_one_success")', "3.0", "refused"),
        (
            "from airflow.providers.common.sql.operators.sql import Sql; Sql(task_id='t', sql='gone.sql')",
            None,
            "missing-template",
        ),
        ("1 / 0", None, "source"),
    ],
)
def test_what_would_fail_on_the_release_is_found_at_its_line(body, airflow, rule):
    assert found(dag_file("d.py", body), airflow=airflow) == [(rule, "d.py", 4)] * bool(rule)


def test_a_notebook_is_judged_by_its_export_for_the_release():
    path = notebook("%dag d", "%%task t --trigger-rule all_done_min_one_success\npass")
    assert found(path) == []
    assert "Airflow 3.0 has no trigger rule" in repr(check_paths(path, airflow="3.0"))


def test_the_pin_names_the_release_and_modules_are_checked_too():
    file("requirements.txt", "apache-airflow==3.0.6"), dag_file("dags/d.py", "import shared")
    file("dags/shared.py", "from airflow.sdk import BaseHook")
    (finding,) = check_paths("dags")
    assert str(finding).startswith("dags/shared.py, line 1: this would fail: Airflow 3.0 has no airflow.sdk.BaseHook.")


@pytest.mark.parametrize(
    ("line", "left"),
    [
        (f"{SECRET}  # flownb: ignore", []),
        (f"{SECRET}  # noqa: S105  # flownb: ignore[catchup, password] A test account.", []),
        (f"{SECRET}  # flownb: ignore[catchup]", ["password"]),
        (f"{SECRET}; note = '# flownb: ignore'", ["password"]),
        (f"# flownb: ignore\n    {SECRET}", ["password"]),
        ('uri = """\n    postgres://etl:hunter2-in-prod@db\n    """  # flownb: ignore', []),
        ('BashOperator(task_id="t", bash_command="gone.sh")  # flownb: ignore[missing-template]', []),
        (f"{SECRET}  # flownb: ignore[pasword]", ["source"]),
    ],
)
def test_a_comment_silences_its_line(line, left):
    assert [rule for rule, *_ in found(dag_file("d.py", line))] == left


def test_export_honours_the_comment_in_a_notebook():
    cell = "%%dag d\nfrom flownb import task\n@task\ndef t():\n    {}\n    return len(password)\nt()"
    with pytest.raises(Refused, match="password"):
        draft(notebook(cell.format(SECRET)), "d.py")
    assert not draft(notebook(cell.format(f"{SECRET}  # flownb: ignore")), "d.py").findings


def test_an_ignored_read_lets_the_rest_be_checked():
    file("x.csv", ""), dag_file("d.py", 'open("x.csv").close(); BashOperator(task_id="t", bash_command="gone.sh")')
    assert [rule for rule, *_ in found("d.py", ignore=["top-level-read"])] == ["missing-template"]
    assert cli.main(["check", "d.py", "--ignore", "top-level-read,missing-template"]) == 0


@pytest.mark.parametrize(("rule", "message"), [("pasword", "Did you mean 'password'"), ("source", "can't be ignored")])
def test_a_rule_that_cannot_be_ignored_is_refused(rule, message):
    with pytest.raises(FlownbError, match=message):
        check_paths(dag_file("d.py"), ignore=[rule])


def test_the_manual_lists_each_rule():
    manual = (PROJECT / "docs" / "check.md").read_text()
    assert [rule for rule in IGNORABLE if f"`{rule}`" not in manual] == []


def test_a_check_of_nothing_does_not_pass():
    file("dags/notes.txt", "")
    assert cli.main(["check", "dags"]) == cli.main(["check", "dags", "nowhere"]) == 2


def test_githubs_annotations_keep_a_finding_on_one_line(capsys):
    dag_file("dags/a,b.py", "raise ValueError('100%\\n::warning::x')", "d")
    assert cli.main(["check", "dags", "--format", "github"]) == 1
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("::error file=dags/a%2Cb.py,line=4,title=flownb source::") and "100%25%0A::warning" in line
    cli.main(["check", "dags", "--json"])
    assert json.loads(capsys.readouterr().out)[0]["file"] == "dags/a,b.py"


def test_a_provider_that_is_not_installed_is_said_to_be_unchecked():
    report = check_paths(dag_file("d.py", "from airflow.providers.http.operators.http import HttpOperator"))
    assert not report and "Not checked: the classes and arguments of apache-airflow-providers-http" in repr(report)


def test_the_hook_takes_only_what_airflow_would():
    (hook,) = yaml.safe_load((PROJECT / ".pre-commit-hooks.yaml").read_text())
    words = shlex.split(hook["entry"])[1:]
    file("setup.py", "raise SystemExit"), file("dags/.airflowignore", "old.py"), dag_file("dags/old.py", SECRET)
    assert cli.main([*words, "setup.py", "dags/old.py"]) == 0
    assert cli.main([*words, "setup.py", str(dag_file("dags/new.py", SECRET))]) == 1


@pytest.mark.slow
def test_real_airflow_parses_the_files_where_they_are():
    file("include/shared.py", "NAME = 't'")
    dag_file("dags/fine.py", "from include.shared import NAME; BashOperator(task_id=NAME, bash_command='ls')")
    dag_file("dags/typo.py", "from airflow.providers.smtp.operators.smtp import MailOperator")
    (finding,) = check_paths("dags", verify_with=environments.python("airflow3"))
    assert (finding.rule, finding.file) == ("airflow", "dags/typo.py") and "MailOperator" in finding.problem
