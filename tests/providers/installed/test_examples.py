import sys
from pathlib import Path

import pytest

import flownb
from tests import referee
from tests.providers.dags import load
from tests.providers.examples import execute
from tests.services.programs import PROJECT
from tests.services.servers import PASSWORD


@pytest.mark.usefixtures("google")
def test_the_google_cloud_load_fails_without_its_bucket_and_resumes():
    checks = """
assert len(daily_sales.tasks) == 10 and run.state == "success"
tries = run.task_instances.set_index("task_id").try_number
assert (tries["download"], tries["transform"]) == (1, 2)
assert list(loaded.product_id) == ["P001", "P002", "P003"] * 2 and list(loaded.last_name[:2]) == ["One", "Two"]
assert GCSHook().list("sales-staging") == [] and len(GCSHook().list("sales-archive")) == 2
assert not any("temporary" in bucket.name for bucket in GCSHook().get_conn().list_buckets())
"""
    outputs = execute("05-google-cloud.ipynb", checks)
    failure = outputs['run.task_instances[["task_id", "state", "error"]]']
    assert "NotFound" in failure and "upstream_failed" in failure
    assert "✗ transform" in outputs['run = daily_sales.run("2025-03-11")\ndaily_sales.graph()']


@pytest.mark.usefixtures("postgres", "s3", "smtp")
def test_the_api_load_checks_its_rows_and_mails_a_failure_once():
    checks = """
assert good.output("revenue")[["orders", "revenue"]].values.tolist() == [[3, 49.75]]
assert "amount" in bad.get_task_instance("check").error
assert sum("orders.check" in mail["Subject"] for mail in mailbox.Maildir(os.environ["MAILDIR"])) == 1
"""
    outputs = execute("06-api-to-postgres.ipynb", checks)
    assert "would mail data-team@example.com" in outputs['bad = orders.run("2025-03-13")\nbad']
    assert PASSWORD not in str(outputs)


@pytest.mark.usefixtures("postgres", "s3", "smtp")
def test_the_api_loads_export_gives_the_same_states_and_xcoms_on_airflow():
    source = PROJECT / "notebooks" / "06-api-to-postgres.ipynb"
    report = flownb.export(source, "orders.py")
    (there,) = referee.on_airflow([report.path.absolute()], python=sys.executable).values()
    assert there["dags"]["orders"]["state"] == "success"
    assert referee.differences(there, referee.on_flownb(source)) == []
    assert "apache-airflow-providers-postgres" in report.needs.packages


def test_an_exported_notebook_task_pushes_the_same_xcoms_on_airflow():
    dag = load(
        f"""
        from flownb import PapermillOperator

        PapermillOperator(task_id="report", input_nb="{PROJECT}/notebooks/region-report.ipynb",
                          output_nb="{Path.cwd()}/out.ipynb", parameters={{"region": "Dream", "day": "{{{{ ds }}}}"}})
        """
    )
    flownb.export(dag, "exported.py")
    (there,) = referee.on_airflow([Path("exported.py").absolute()], python=sys.executable).values()
    here = referee.of_run(dag, dag.run(referee.DATE, manual=True))
    assert "124" in here["xcoms"]["report summary"]
    assert there["dags"]["demo"]["xcoms"] == here["xcoms"]
