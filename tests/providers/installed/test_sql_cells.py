import json
import os
import sys

import pytest

from tests import referee
from tests.kernel import Kernel

HOSTILE = "x'); drop table people; -- 100%"
CELLS = [
    "%dag people --schedule @daily --start 2025-01-01 --param least=2",
    f"%%task inputs\nimport numpy\nname, ids, three = {HOSTILE!r}, [1, 2, 3], numpy.int64(3)",
    """%%task found --sql --conn CONN
    drop table if exists people;
    create table people (id int, name text, day text);  -- it's :not bound; nor split
    insert into people values (1, 'a:b; 5%', '{{ ds }}'), (2, :name, :ds), (:three, 'c', :ds);
    select * from people where id in :ids and (id >= {{ params.least }} or name like 'a:b%') order by id;
    """.replace("\n    ", "\n"),
    "%%task names --out listed\nlisted = list(found.name + found.day)",
]
EXPECTED = [f"{name}2025-03-10" for name in ("a:b; 5%", HOSTILE, "c")]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, postgres, mariadb):
    folder = tmp_path_factory.mktemp("sql")
    lite = json.dumps({"conn_type": "sqlite", "host": str(folder / "lite.db")})
    with Kernel(folder, AIRFLOW_CONN_LITE=lite) as kernel:
        kernel.run("%load_ext flownb")
        yield kernel


def define(kernel, conn_id):
    for number, cell in enumerate(CELLS):
        kernel.run(cell.replace("CONN", conn_id), cell=str(number))


@pytest.mark.parametrize("conn_id", ["lite", "warehouse", "shop"])
def test_values_are_bound_and_rows_are_a_dataframe(kernel, conn_id):
    define(kernel, conn_id)
    kernel.run("%flow run --date 2025-03-10")
    assert kernel.value("list(people.get_run().output('found').columns)") == ["id", "name", "day"]
    assert kernel.value("people.get_run().output('names', 'listed')") == EXPECTED


def test_a_dry_run_shows_the_sql_and_its_host(kernel):
    define(kernel, "warehouse")
    shown = kernel.run("%flow run --dry-run").text
    assert "drop table if exists people" in shown and "warehouse at 127.0.0.1" in shown


def test_the_export_gives_the_same_rows_on_airflow(kernel):
    define(kernel, "warehouse")
    kernel.run("import flownb; flownb.export(people, 'people_dag.py')")
    (found,) = referee.on_airflow(
        [kernel.folder / "people_dag.py"],
        python=sys.executable,
        env={"AIRFLOW_CONN_WAREHOUSE": os.environ["AIRFLOW_CONN_WAREHOUSE"]},
        remember=False,
    ).values()
    assert found["dags"]["people"]["state"] == "success", found
    assert found["dags"]["people"]["xcoms"]["names listed"] == repr(EXPECTED)
