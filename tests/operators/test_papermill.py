import os
import time
from pathlib import Path

import nbformat
import pytest

from flownb import DAG, PapermillOperator


def run(*sources, background=False, connections=None, **arguments):
    cells = [nbformat.v4.new_code_cell("day = key = None", metadata={"tags": ["parameters"]})]
    cells += map(nbformat.v4.new_code_cell, sources)
    kernel = {"name": "python3", "language": "python", "display_name": "Python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), "in.ipynb")
    with DAG("reports") as dag:
        PapermillOperator(task_id="report", input_nb="in.ipynb", output_nb="{{ ds }}.ipynb", **arguments)
    return dag.run("2025-03-10", background=background, connections=connections)


def test_parameters_go_in_and_glued_values_come_back_with_no_secret_saved(monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_API_TOKEN", "opensesame")
    done = run(
        "import pandas, scrapbook as sb",
        "sb.glue('seen', {'length': len(key), 'day': day}); print(key)",
        "sb.glue('table', pandas.DataFrame({'a': [1, 2]}), 'pandas')",
        parameters={"day": "{{ ds }}", "key": "{{ var.value.api_token }}"},
    )
    assert list(done.output("report", "seen").items()) == [("day", "2025-03-10"), ("length", 10)]
    assert list(done.output("report", "table").a) == [1, 2]
    assert "opensesame" not in Path(done.output("report")).read_text()
    nbformat.validate(nbformat.read("2025-03-10.ipynb", 4))


def test_the_notebook_follows_the_runs_redirects(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "postgres://production")
    monkeypatch.setenv("AIRFLOW_CONN_DEV", "postgres://laptop")
    cell = "import flownb, scrapbook; scrapbook.glue('host', flownb.Connection.get('shop').host)"
    assert run(cell, connections={"shop": "dev"}).output("report", "host") == "laptop"
    assert "missing_or_protected" in run(cell, connections={"shop": "gone"}).get_task_instance("report").error


def test_a_failure_names_the_cell_and_links_the_notebook():
    error = run("rows = 0", "share = 1 / rows").get_task_instance("report").error
    assert "Cell [3] of in.ipynb raised ZeroDivisionError" in error and "share = 1 / rows" in error
    assert Path("2025-03-10.ipynb").resolve().as_uri() in error and Path("2025-03-10.ipynb").exists()


def test_stopping_the_run_ends_the_notebooks_kernel():
    tell_pid = "import os, pathlib, time; pathlib.Path('p').write_text(str(os.getpid())); os.rename('p', 'pid')"
    done = run(tell_pid, "time.sleep(600)", background=True)
    deadline = time.monotonic() + 120
    while not Path("pid").exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    done.stop()
    with pytest.raises(ProcessLookupError):
        while time.monotonic() < deadline:
            os.kill(int(Path("pid").read_text()), 0)
            time.sleep(0.05)
