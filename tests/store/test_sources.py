"""Runs belong to the file that defines their DAG."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flownb
from flownb import DAG, ExternalTaskSensor, FlownbError
from flownb.api import registry
from tests.kernel import Kernel

ETL = """
import datetime
from flownb import DAG, task
with DAG("etl", schedule="@daily", start_date=datetime.datetime(2025, 1, 1)) as etl:
    @task
    def extract(): return open("data").read()
    @task
    def load(x): return x.upper()
    load(extract())
"""
STAMP = "# Exported for Airflow 3, checksum 0. Edit the source and export again. Source: {}\r\n"


def etl(path, first_line=""):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(first_line + ETL)
    return flownb.load(path)["etl"]


@pytest.fixture(autouse=True)
def data():
    Path("data").write_text("a")
    Path("pyproject.toml").touch()


def test_two_files_with_one_id_show_reuse_and_resume_only_their_own_runs():
    one, other = etl("one/etl.py"), etl("other/etl.py")
    one.run("2025-01-01")
    assert (len(other.runs), other.stale_tasks(missing=True)["extract"]) == (0, "has not run")
    with pytest.raises(FlownbError, match=r"has no run yet.*one/etl.py"):
        other.get_run()
    with pytest.raises(FlownbError, match="has not run"):
        other.test_task("load", "2025-01-01")
    assert other.backfill("2025-01-01", "2025-01-01").action.tolist() == ["run"]
    assert (len(one.runs), len(other.runs)) == (1, 1)


def test_a_moved_file_takes_its_runs_along_and_a_copy_does_not():
    etl("old.py").run("2025-01-01")
    assert len(etl("copy.py").runs) == 0
    Path("old.py").rename("new.py")
    assert flownb.load("new.py")["etl"].test_task("load", "2025-01-01").output == "A"
    assert len(etl("old.py").runs) == 0


def test_when_two_files_are_gone_neither_is_guessed_at():
    for name in ("a.py", "b.py"):
        dag = etl(name)
    flownb.load("a.py")["etl"].run(), dag.run()
    Path("a.py").unlink(), Path("b.py").unlink()
    assert len(etl("c.py").runs) == 0


def test_a_link_another_working_directory_and_a_copied_project_are_the_same_source(monkeypatch, tmp_path):
    monkeypatch.setenv("FLOWNB_HOME", str(tmp_path / "project/.flownb"))
    etl("project/etl.py").run()
    Path("link.py").symlink_to("project/etl.py")
    shutil.copytree("project", "copied")
    monkeypatch.chdir("project")
    assert len(flownb.load("../link.py")["etl"].runs) == 1
    monkeypatch.setenv("FLOWNB_HOME", str(tmp_path / "copied/.flownb"))
    assert len(flownb.load(tmp_path / "copied/etl.py")["etl"].runs) == 1


def test_an_export_shares_the_runs_of_the_source_that_it_names():
    source = etl("source.py")
    source.run()
    etl("dags/etl.py").run()
    exported = etl("dags/etl.py", STAMP.format("source.py"))
    assert (len(exported.runs), len(source.runs)) == (2, 2)
    Path("source.py").rename("renamed.py")
    assert (len(flownb.load("renamed.py")["etl"].runs), len(exported.runs)) == (2, 2)


def test_a_real_export_names_its_source():
    source = etl("source.py")
    source.run()
    flownb.export("source.py", "dags/etl.py")
    assert len(flownb.load("dags/etl.py")["etl"].runs) == 1


def test_runs_with_no_source_go_to_the_first_file_that_uses_their_id():
    subprocess.run([sys.executable, "-c", ETL + "etl.run()"], check=True)
    assert (len(etl("a.py").runs), len(etl("b.py").runs)) == (1, 0)


def test_a_sensor_refuses_to_choose_between_files_that_are_not_loaded():
    etl("a.py").run("2025-01-01")
    with DAG("after") as dag:
        ExternalTaskSensor(task_id="wait", external_dag_id="etl", timeout=0, poke_interval=0)
    registry.dags.pop("etl", None)
    assert dag.run("2025-01-01").state == "success"
    other = etl("b.py")
    other.run("2025-01-02")
    assert dag.run("2025-01-01").state == "failed"
    del registry.dags["etl"]
    assert "a.py, b.py. Load the one" in dag.run("2025-01-01").get_task_instance("wait").error


@pytest.mark.slow
def test_a_kernel_s_runs_are_its_notebook_s_also_after_a_rename_and_from_a_factory(tmp_path):
    Path("factory.py").write_text("from flownb import DAG\ndef make(): return DAG('etl')")
    Path("a.ipynb").write_text("{}"), Path("b.ipynb").write_text("{}")
    with Kernel(tmp_path) as kernel:
        kernel.run("__session__ = 'a.ipynb'; import factory, os; etl = factory.make(); etl.run()")
        assert kernel.value("etl.get_run().record.source") == "a.ipynb"
        kernel.run("os.rename('a.ipynb', 'c.ipynb')")
        assert kernel.value("len(etl.runs)") == 1
        kernel.run("__session__ = 'c.ipynb'")
        assert kernel.value("len(etl.runs)") == 1
        kernel.run("__session__ = 'b.ipynb'")
        assert kernel.value("len(etl.runs)") == 0
