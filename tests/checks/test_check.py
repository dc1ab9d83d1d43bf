import pytest

import flownb
from flownb import cli
from flownb.exporter.check import check_paths
from tests.notebook_files import file, notebook

IMPORTS = """
import io, json, logging, os, sqlite3
from datetime import datetime
from pathlib import Path
from flownb import DAG, BashOperator, Variable, task
"""
USES_X = "%%dag d\n@task\ndef t():\n    return x\nt()"


def two_tasks(first, second, call="a() >> b()"):
    return f"%%dag d\n@task\ndef a():\n    {first}\n@task\ndef b(given=None):\n    {second}\n{call}"


def rules(*cells):
    return [finding.rule for finding in check_paths(notebook(IMPORTS, *cells))]


@pytest.mark.parametrize(
    ("cells", "rule"),
    [
        (["import pandas as pd\nx = pd.read_csv('gone.csv')", USES_X], "top-level-read"),
        (["def load():\n    return json.load(open('gone.json'))", "x = load()", USES_X], "top-level-read"),
        (["x = Path('gone.sql').read_text()", USES_X], "top-level-read"),
        (["import subprocess\nx = subprocess.check_output(['false'])", USES_X], "top-level-read"),
        (["x = sqlite3.connect('shop.db')", USES_X], "top-level-read"),
        (["x = Variable.get('region', 'eu')", USES_X], "top-level-lookup"),
        (["d = DAG('d', start_date=datetime.now())"], "moving-start-date"),
        (["args = {'start_date': datetime.today()}", "d = DAG('d', default_args=args)"], "moving-start-date"),
        (["x = datetime.now()", USES_X], "top-level-clock"),
        (["x = {'user': 'etl', 'password': 'hunter22'}", USES_X], "password"),
        (["x = 'postgresql://etl:hunter22@db/shop'", USES_X], "password"),
        (["%dag d --schedule @daily --start 2020-01-01 --catchup"], "catchup"),
        (["%dag d --schedule @daily --start 2020-01-01 --airflow 2"], "catchup"),
        (["seen = []", two_tasks("seen.append(1)", "return seen")], "shared-global"),
        (["total = 0", two_tasks("global total; total = 1", "return total")], "shared-global"),
        (["state = {}", "def keep(v):\n    state['v'] = v", two_tasks("keep(1)", "return state")], "shared-global"),
        ([two_tasks("os.environ['DAY'] = '1'", "return os.getenv('DAY')")], "shared-global"),
        (["state = {}", "%dag d", "%%task a\nstate['v'] = 1", "%%task b\nprint(state)"], "shared-global"),
        (["OUT = Path('/tmp') / 'a.txt'", two_tasks("OUT.write_text('1')", "return OUT.read_text()")], "local-file"),
        (
            [two_tasks("open('a.txt', 'w').write('1'); return 'a.txt'", "return open(given).read()", "b(a())")],
            "local-file",
        ),
        (
            [
                two_tasks(
                    "pass", "open('/tmp/x.csv')", "BashOperator(task_id='s', bash_command='ls > /tmp/x.csv') >> b()"
                )
            ],
            "local-file",
        ),
        (["!echo 1 > rows.csv", two_tasks("pass", "return open('rows.csv').read()")], "shell-line"),
        (["x = Path('out')\nx.mkdir(exist_ok=True)", USES_X], "missing-folder"),
        (["x = 'out'\nos.makedirs(x)", USES_X], "missing-folder"),
        (["x = 'out'\nPath('out').mkdir()", USES_X], "missing-folder"),
    ],
)
def test_it_finds(cells, rule):
    assert rules(*cells) == [rule]


@pytest.mark.parametrize(
    "cells",
    [
        ["x = Path('out')\n(x / 'plots').mkdir()\nos.makedirs('scratch')", USES_X],
        ["import pandas as pd\npeek = pd.read_csv('gone.csv')", "x = 1", USES_X],
        ["import pandas as pd\nx = pd.read_csv(io.StringIO('a\\n1'))", USES_X],
        [two_tasks("return open('gone.csv').read(), datetime.now()", "return Variable.get('x')")],
        [
            "x = {'password': '{{ conn.db.password }}', 'token': os.getenv('T'), 'secret': '', 'api_key': 'MY_KEY'}",
            USES_X,
        ],
        ["x = 'psql postgresql://etl:$PASSWORD@db/shop'", USES_X],
        ["%dag d --schedule @daily --start 2020-01-01"],
        ["log = logging.getLogger('etl')", two_tasks("log.info('a'); log.setLevel(10)", "log.info('b')")],
        ["CACHE = {}", "def get(k):\n    return CACHE.setdefault(k, 1)", two_tasks("return get(1)", "return get(2)")],
        ["rows = [1]", two_tasks("rows = []; rows.append(2)", "return rows")],
        [
            "BASE = {'a': 1}",
            two_tasks("mine = dict(BASE); mine['b'] = 2; other = BASE.copy(); other.clear()", "return BASE"),
        ],
        [two_tasks("open('a.txt', 'w')", "open('b.txt')")],
        ["!head rows.csv\n!pip install pandas", two_tasks("pass", "return open('rows.csv').read()")],
    ],
)
def test_it_leaves_sound_code_alone(cells):
    assert rules(*cells) == []


def test_a_big_xcom_comes_with_the_settings_for_object_storage():
    frame = "import pandas as pd\nframe = pd.DataFrame({'n': range(250_000)})"
    dag = flownb.load(notebook(IMPORTS, frame, two_tasks("return 'x' * 3_000_000", "return frame")))["d"]
    assert not dag.check()
    dag.run()
    finding, of_frame = dag.check()
    assert "2.0 MB" in of_frame.problem
    assert (finding.rule, finding.where) == ("big-xcom", "task a")
    assert "3.0 MB" in finding.problem
    assert "XComObjectStorageBackend" in finding.fix


def test_a_secret_in_a_saved_output_is_found_and_not_repeated(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "postgres://etl:saved-by-mistake@db/shop")
    path = notebook("%dag d")
    path.write_text(path.read_text().replace('"outputs": []', '"outputs": [{"text": ["saved-by-mistake"]}]'))
    found = check_paths(path)
    assert [finding.rule for finding in found] == ["saved-secret"]
    assert "saved-by-mistake" not in repr(found)


def test_a_password_that_is_a_common_word_is_not_looked_for(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_LOCAL", "postgres://airflow:catchup@db/shop")
    assert rules("d = DAG('d', catchup=False)") == []


def test_the_command_checks_a_folder_and_fails_on_a_finding(capsys):
    file("dags/fine.py", "from airflow.sdk import DAG\nd = DAG('fine')")
    assert cli.main(["check", "dags"]) == 0
    file(
        "dags/late.py",
        "import datetime\nfrom airflow.sdk import DAG\nd = DAG('late', start_date=datetime.datetime.now())",
    )
    assert cli.main(["check", "dags"]) == 1
    assert "late.py, line 3" in capsys.readouterr().out
