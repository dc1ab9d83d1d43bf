import json
import subprocess
import tarfile
from pathlib import Path

import pytest

import flownb
from flownb.cli import main
from flownb.exporter.errors import Refused
from flownb.upgrader.pipeline import upgrade
from tests import environments
from tests.notebook_files import file

PROJECT = {
    "dags/common/factory.py": """
        from datetime import datetime

        from airflow import DAG
        from airflow.operators.dummy import DummyOperator

        from common.alerts import page


        def make_dag(dag_id, schedule, start=datetime(2025, 1, 1)):
            return DAG(
                dag_id,
                schedule_interval=schedule,  # As the caller says.
                start_date=start,
                default_view="graph",
                default_args={"on_failure_callback": page}
            )
    """,
    "dags/common/alerts.py": """
        def page(details):
            print(details['execution_date'], f"{details['ti'].execution_date}")
    """,
    "plugins/stamp.py": """
        from airflow.models import BaseOperator
        from airflow.plugins_manager import AirflowPlugin
        from airflow.utils.decorators import apply_defaults


        class StampOperator(BaseOperator):
            @apply_defaults
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)

            def execute(self, context):
                context["ti"].xcom_push(key="day", value=context["next_ds"])


        class Plugin(AirflowPlugin):
            name = "stamps"
            operators = [StampOperator]
    """,
    "dags/made.py": """
        from datetime import timedelta

        import pendulum
        from airflow.operators import StampOperator
        from airflow.operators.bash_operator import BashOperator
        from airflow.operators.python_operator import PythonOperator

        from common.factory import DummyOperator, make_dag


        def read(ti, execution_date, **_):
            return [ti.xcom_pull(key='day'), execution_date.day]


        for name, schedule in {"cron": "0 6 * * *", "delta": timedelta(days=1), "never": None}.items():
            with make_dag(name, schedule):
                DummyOperator(task_id="start")

        with make_dag("paris", "@daily", pendulum.datetime(2025, 1, 1, tz="Europe/Paris")):
            StampOperator(task_id="stamp") >> [
                PythonOperator(task_id="read", python_callable=read, provide_context=True),
                BashOperator(task_id="load", bash_command="load.sh"),
                BashOperator(task_id="say", bash_command="echo {{ ti.xcom_pull(key='day') }}"),
            ]
    """,
    "dags/load.sh": "# Loads a day.\necho {{ execution_date.year }} {{ tomorrow_ds }}\n",
    "requirements.txt": "apache-airflow[postgres]==2.9.3  # As in production.\nrequests==2.31.0\n",
}
SIMPLE = """\
# Caf\xe9's sales.
from datetime import datetime

from airflow import DAG  # The class.
from airflow.operators.bash import BashOperator

with DAG(
    'sales',
    schedule_interval='@daily',
    start_date=datetime(2025,1,1),
) as dag:
    BashOperator(task_id = 'a', bash_command = 'echo {{ next_ds }}')
"""
UPGRADED = """\
# Caf\xe9's sales.
from datetime import datetime

from airflow.sdk import DAG  # The class.
from airflow.providers.standard.operators.bash import BashOperator
from airflow.timetables.interval import CronDataIntervalTimetable

with DAG(
    'sales',
    schedule=CronDataIntervalTimetable('@daily', timezone="UTC"),
    start_date=datetime(2025,1,1),
    catchup=True,
) as dag:
    BashOperator(task_id = 'a', bash_command = 'echo {{ data_interval_end | ds }}')
"""


def project(files):
    for name, text in files.items():
        file(f"project/{name}", text)
    return Path("project").absolute()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts}


def git(folder, *words):
    subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@t", *words], cwd=folder, check=True, capture_output=True
    )


def commit(folder):
    for words in (["init"], ["add", "-A"], ["commit", "-m", "all"]):
        git(folder, *words)


def results(folder, version):
    run = flownb.load(folder / "dags/made.py", airflow=version)["paris"].run("2025-03-10")
    return {task_id: run.get_task_instance(task_id).output for task_id in ("read", "load", "say")}


def test_a_factory_an_operator_a_callback_a_template_and_the_pin_are_all_converted():
    folder = project(PROJECT)
    before = results(folder, 2)
    report = upgrade(folder, to=3)
    assert (report.left, report.converted) == ([], ["cron", "delta", "never", "paris"])
    assert {str(path) for path in report.changed} == PROJECT.keys()
    assert results(folder, 3) == before == {"read": ["2025-03-10", 9], "load": "2025 2025-03-10", "say": "2025-03-10"}
    assert (folder / "requirements.txt").read_text() == PROJECT["requirements.txt"].replace("2.9.3", "3.4.1")
    assert (
        """details['logical_date'], f"{details['logical_date']}")""" in (folder / "dags/common/alerts.py").read_text()
    )
    written = contents(folder)
    again = upgrade(folder)
    assert (again.changed, again.left, contents(folder)) == ([], [], written)


@pytest.mark.slow
def test_real_airflow_3_finds_the_same_dags_and_names_an_import_that_it_lacks():
    internals = "def views():\n    from airflow.www.app import create_app\n    from airflow.utils.net import getfqdn\n"
    slow = SIMPLE.replace(") as dag", "    default_args={'sla': timedelta(hours=2), 'email': 'a@b.example'},\n) as dag")
    slow = slow.replace("import datetime", "import datetime, timedelta")
    folder = project({**PROJECT, "plugins/internals.py": internals, "dags/slow.py": slow})
    report = upgrade(folder, verify_with=environments.python("airflow3"))
    assert list(map(str, report.left)) == [
        "plugins/internals.py, line 2: Airflow 3.4.1 has no airflow.www.app.create_app. Do without it."
    ]
    assert len(report.converted) == 5 and "Airflow 3.4.1 finds the same" in str(report)


def test_the_diff_is_small_and_line_ends_marks_and_encodings_stay():
    def mixed(text):
        return text.replace("\n", "\r\n").replace("datetime\r\n", "datetime\n").encode()

    forms = [
        str.encode,
        mixed,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").rstrip().encode(),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    ]
    folder = project({"dags/empty.txt": ""})
    for number, form in enumerate(forms):
        (folder / f"dags/{number}.py").write_bytes(form(SIMPLE))
    (folder / "requirements.txt").write_bytes("apache-airflow==2.1.0\r\n".encode("utf-16"))
    assert not upgrade(folder).left
    assert [(folder / f"dags/{number}.py").read_bytes() for number in range(len(forms))] == [
        each(UPGRADED) for each in forms
    ]
    assert (folder / "requirements.txt").read_bytes() == "apache-airflow==3.4.1\r\n".encode("utf-16")


def test_diff_writes_nothing_and_git_can_apply_it(capsys):
    folder = project({"dags/sales.py": SIMPLE})
    before = contents(Path.cwd())
    assert main(["upgrade", "project", "--to", "3", "--diff"]) == 0
    assert contents(Path.cwd()) == before
    subprocess.run(["git", "apply"], cwd=folder, input=capsys.readouterr().out.encode(), check=True)
    assert (folder / "dags/sales.py").read_text() == UPGRADED


def test_uncommitted_changes_are_refused_and_kept_in_an_archive_when_forced():
    folder = project({"dags/sales.py": SIMPLE, "README": "x"})
    commit(folder)
    file("project/README", "A change to a file that is not upgraded stops nothing.")
    file("project/dags/sales.py", f"{SIMPLE}# Mine.\n")
    with pytest.raises(Refused, match=r"uncommitted changes: dags/sales\.py\. Commit"):
        upgrade(folder)
    assert (folder / "dags/sales.py").read_text() == f"{SIMPLE}# Mine.\n"
    with tarfile.open(upgrade(folder, force=True).backup) as archive:
        assert archive.extractfile("dags/sales.py").read().decode() == f"{SIMPLE}# Mine.\n"
    git(folder, "checkout", "dags")
    assert upgrade(folder).backup is None


def test_what_is_left_is_listed_once_at_its_line_and_the_rest_is_converted(capsys):
    shared = "from airflow.operators.python import get_current_context\n\ndef helper(ti):\n    return ti.duration\n"
    using = SIMPLE.replace("from airflow import", "import shared\nfrom airflow import")
    files = {"dags/shared.py": shared, "dags/sales.py": SIMPLE, "dags/broken.py": "from airflow import DAG\nprint 1"}
    project(files | {f"dags/{name}.py": using.replace("'sales'", repr(name)) for name in "ab"})
    for _ in range(2):
        assert main(["upgrade", "project", "--json"]) == 1
        report = json.loads(capsys.readouterr().out)
        assert [(each["file"], each["line"]) for each in report["left"]] == [
            ("dags/broken.py", 2),
            ("dags/shared.py", 4),
        ]
        assert (report["converted"], report["unconverted"]) == (["sales"], ["a", "b"])
    assert "CronDataIntervalTimetable" in Path("project/dags/a.py").read_text()


def test_a_file_that_does_not_load_is_converted_and_listed_as_unverified():
    missing = "import a_library_that_is_missing\n"
    folder = project({"dags/sales.py": SIMPLE + missing})
    (left,) = upgrade(folder).left
    assert left.line == 15 and "not verified" in left.text and "a_library_that_is_missing" in left.text
    assert (folder / "dags/sales.py").read_text() == UPGRADED + missing


def test_verification_catches_what_the_rewriting_cannot_see():
    late = SIMPLE.replace("'@daily'", "None") + "dag.schedule_interval = '@daily'\n"
    hidden = SIMPLE.replace("'echo {{ next_ds }}'", "'{' * 2 + ' next_ds }}'").replace("'sales'", "'hidden'")
    docker = f"{SIMPLE}from airflow.providers.docker.operators.docker import DockerOperator\n"
    docker += "DockerOperator(task_id='b', dag=dag, default_args={'auto_remove': True})"
    folder = project({"dags/late.py": late, "dags/hidden.py": hidden, "dags/docker.py": docker})
    report = upgrade(folder)
    argument, template, runs = (each.text for each in report.left)
    assert 'Give it auto_remove="success" or "never"' in argument
    assert "in a, {{ next_ds }} would no longer give" in template and "sales would change" in runs
    assert (folder / "dags/late.py").read_text() == late and not report.converted


def test_the_deployments_own_defaults_are_kept():
    compose = "environment:\n  AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT: 'false'\n"
    settings = {"docker-compose.yaml": compose, "airflow.cfg": "[core]\ndefault_timezone = Asia/Tokyo\n"}
    folder = project({"dags/sales.py": SIMPLE, **settings})
    assert not upgrade(folder / "dags").left
    assert (folder / "dags/sales.py").read_text() == UPGRADED.replace("    catchup=True,\n", "").replace(
        "UTC", "Asia/Tokyo"
    )
    file("project/.env", "AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT=True")
    with pytest.raises(Refused, match="Set AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT to"):
        upgrade(folder)


def test_a_module_outside_the_folder_and_a_regular_expression_to_ignore_are_listed():
    files = {"dags/.airflowignore": "old_.*\n", "dags/old_one.py": "", "plugins/stamp.py": PROJECT["plugins/stamp.py"]}
    folder = project({"dags/sales.py": f"{SIMPLE}import stamp\n", **files})
    report = upgrade(folder / "dags")
    assert [str(each.file) for each in report.left] == ["../plugins/stamp.py", ".airflowignore"]
    assert report.unconverted == ["sales"]


def test_the_standard_provider_does_not_make_a_file_one_for_airflow_3_nor_does_an_end_date_hide_its_templates():
    text = SIMPLE.replace("airflow.operators", "airflow.providers.standard.operators")
    folder = project({"dags/sales.py": text.replace("    start_date", "    end_date=datetime(2025,2,1), start_date")})
    assert upgrade(folder).converted == ["sales"]
    assert "CronDataIntervalTimetable('@daily'" in (folder / "dags/sales.py").read_text()


def test_scripts_and_tests_are_not_executed():
    touching = "import airflow  # Deploys the DAGs.\nopen(__file__ + '.ran', 'w')\n"
    folder = project({"sales.py": SIMPLE, "deploy.py": touching, "tests/test_it.py": f"import sales\n{touching}"})
    assert upgrade(folder).converted == ["sales"]
    assert not list(folder.rglob("*.ran"))


@pytest.mark.parametrize(
    ("folder", "to", "message"),
    [("nowhere", 3, "not a folder"), (".", 2, "not for 2"), (".", "3.0.1", "not for 3.0.1")],
)
def test_misuse_is_named(folder, to, message):
    with pytest.raises(flownb.FlownbError, match=message):
        upgrade(folder, to)


@pytest.mark.parametrize(
    ("to", "pin", "module", "has_deadline"),
    [
        (3, "", "airflow.utils.trigger_rule", False),
        (3, "3.4.1", "airflow.utils.trigger_rule", True),
        ("3.1", "3.1.8", "airflow.sdk", False),
        ("3.2", "3.2.2", "airflow.sdk", True),
    ],
)
def test_the_release_decides_the_spelling_the_pin_and_whether_an_sla_is_carried(to, pin, module, has_deadline):
    text = """
        from datetime import datetime, timedelta
        from airflow import DAG
        from airflow.operators.bash import BashOperator
        from airflow.utils.trigger_rule import TriggerRule

        with DAG("d", schedule="@daily", start_date=datetime(2025, 1, 1)):
            BashOperator(task_id="a", bash_command="ls", sla=timedelta(hours=1), trigger_rule=TriggerRule.ALL_DONE)
    """
    folder = project({"dags/d.py": text, "requirements.txt": "apache-airflow==2.9.3" * bool(pin)})
    report = upgrade(folder, to=to, force=True)
    written = (folder / "dags/d.py").read_text()
    assert f"from {module} import TriggerRule" in written
    assert pin in (folder / "requirements.txt").read_text()
    assert ("DeadlineAlert" in written) == has_deadline == ("needs --to 3.2 or later" not in str(report))


def test_a_section_of_the_configuration_gets_the_name_that_airflow_3_knows():
    Path("dags").mkdir()
    Path("dags/pods.py").write_text(
        "from airflow import DAG\nfrom airflow.configuration import conf\n"
        "dag = DAG('pods', schedule_interval=None, tags=[conf.get('kubernetes', 'NAMESPACE')])\n"
    )
    assert flownb.upgrade(".").converted == ["pods"]
    assert "conf.get('kubernetes_executor', 'NAMESPACE')" in Path("dags/pods.py").read_text()


def many(folder, count, schedule_of):
    """Enough DAG files to be loaded in several processes. They share a module and two templates."""
    files = {
        "dags/common.py": "def before(**context):\n    return context['prev_ds']\n",
        "dags/shared.sh": "echo {{ prev_ds }}\n",
        "dags/read.txt": "{{ yesterday_ds }} {{ tomorrow_ds }}\n",
    }
    for number in range(count):
        day = "yesterday_ds" if number < count // 2 else "tomorrow_ds"
        files[f"dags/own_{number}.sh"] = "echo {{ next_ds }}\n"
        files[f"dags/dag_{number:02}.py"] = f"""
            from datetime import datetime
            from airflow import DAG
            from airflow.operators.bash import BashOperator
            from airflow.operators.python import PythonOperator
            from common import before

            with DAG("dag_{number}", schedule_interval="{schedule_of(number)}", start_date=datetime(2025, 1, 1)):
                PythonOperator(task_id="python", python_callable=before)
                BashOperator(task_id="shared", bash_command="shared.sh")
                BashOperator(task_id="own", bash_command="own_{number}.sh")
                BashOperator(task_id="day", bash_command="echo {{{{ {day} }}}}")
        """
    for name, text in files.items():
        file(f"{folder}/{name}", text)
    return Path(folder).absolute()


def test_files_that_are_loaded_side_by_side_share_their_modules_and_templates():
    folder = many("even", 40, lambda number: "@daily")
    report = upgrade(folder)
    assert (report.left, len(report.converted), len(report.changed)) == ([], 40, 83)
    assert "subtract(days=1)" in (folder / "dags/common.py").read_text()
    assert (folder / "dags/shared.sh").read_text() == "echo {{ logical_date.subtract(days=1) | ds }}\n"
    # Each half of the DAGs has only half of this file's code.
    assert "_ds" not in (folder / "dags/read.txt").read_text()


def test_a_shared_file_is_left_if_each_half_of_the_dags_needs_another_change():
    folder = many("uneven", 40, lambda number: "@daily" if number < 20 else "@hourly")
    report = upgrade(folder)
    assert [(str(each.file), "not evenly spaced" in each.text) for each in report.left] == [
        ("dags/common.py", True),
        ("dags/shared.sh", True),
    ]
    assert "prev_ds" in (folder / "dags/common.py").read_text() and "prev_ds" in (folder / "dags/shared.sh").read_text()
    assert report.converted == []


def test_a_file_that_ends_its_process_stops_the_upgrade_before_anything_is_written():
    folder = many("ending", 40, lambda number: "@daily")
    file("ending/dags/stop.py", "# An airflow DAG.\nimport os, sys\nprint('no more', file=sys.stderr)\nos._exit(3)\n")
    before = contents(folder)
    with pytest.raises(flownb.FlownbError, match=r"ended with 3:\nno more"):
        upgrade(folder)
    assert contents(folder) == before


def test_a_change_that_is_not_valid_python_is_never_written():
    """No rewriting is known to make one, so a DAG file spoils it in the process that it is loaded in."""
    spoiling = "__import__('sys').modules['flownb.source.edits'].Edits.result = lambda self: 'def ('\n"
    folder = project({"dags/sales.py": SIMPLE + spoiling})
    before = contents(folder)
    report = upgrade(folder)
    assert (report.changed, report.converted, contents(folder)) == ([], [], before)
    assert "flownb's changes would break this file" in str(report)
