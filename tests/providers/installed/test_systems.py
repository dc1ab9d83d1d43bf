"""Providers' own operators against real servers."""

import json
import os
import sys
from pathlib import Path

import pytest

import flownb
from flownb.airflow_names import retired
from flownb.providers import packages
from flownb.providers.runtime.importing import import_real
from tests.providers.dags import AWS_SUBCLASS, DAY, errors, load, run, succeed
from tests.referee import on_airflow
from tests.services import mail


@pytest.mark.usefixtures("postgres", "mariadb")
def test_retired_database_operators_run_as_their_successor():
    done = succeed(
        """
        from airflow.operators.mysql_operator import MySqlOperator
        from airflow.operators.generic_transfer import GenericTransfer
        from airflow.providers.postgres.operators.postgres import PostgresOperator

        fill = MySqlOperator(task_id="fill", mysql_conn_id="shop", parameters=None, sql=[
            "create table sales (day text, amount int)", "insert into sales values ('{{ ds }}', 5), ('{{ ds }}', 6)"])
        copy = GenericTransfer(task_id="copy", source_conn_id="shop", destination_conn_id="warehouse",
                               sql="select * from sales", destination_table="copied",
                               preoperator="create table copied (day date, amount int)")
        total = PostgresOperator(task_id="total", postgres_conn_id="warehouse", parameters={"day": "{{ ds }}"},
                                 sql="select sum(amount) from copied where day = %(day)s")
        fill >> copy >> total
        """,
        airflow=2,
    )
    assert done.output("total")[0][0] == 11


@pytest.mark.usefixtures("postgres")
def test_a_wrong_password_gives_the_drivers_error_masked_and_is_retried(monkeypatch):
    wrong = json.loads(os.environ["AIRFLOW_CONN_WAREHOUSE"]) | {"password": "not-the-password"}
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps(wrong))
    done = run("""SQL(task_id="q", conn_id="warehouse", sql="select '{{ conn.warehouse.password }}'", retries=1)""")
    assert "password authentication failed" in errors(done)["q"]
    assert list(done.task_instances.try_number) == [2]
    assert "select '***'" in done.log("q") and "not-the-password" not in done.log("q")


@pytest.mark.usefixtures("postgres")
def test_a_query_that_outlives_its_timeout_holds_up_no_other_provider_task():
    done = run(
        """
        slow = SQL(task_id="slow", sql="select pg_sleep(600)", execution_timeout=datetime.timedelta(seconds=0.5))
        slow >> SQL(task_id="next", sql="select 1", trigger_rule="all_done")
        """,
        "default_args={'conn_id': 'warehouse'}",
        executor="threads",
    )
    assert "AirflowTaskTimeout" in errors(done)["slow"]
    assert done.output("next")[0][0] == 1


@pytest.mark.usefixtures("s3")
def test_s3():
    done = succeed(
        """
        from airflow.contrib.operators.s3_list_operator import S3ListOperator
        from airflow.providers.amazon.aws.operators import s3
        from airflow.providers.amazon.aws.operators.s3_copy_object import S3CopyObjectOperator
        from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor

        (
            s3.S3CreateBucketOperator(task_id="bucket", bucket_name="lake")
            >> s3.S3CreateObjectOperator(task_id="put", s3_bucket="lake", s3_key="in/{{ ds }}", data="rows")
            >> S3KeySensor(task_id="wait", bucket_name="lake", bucket_key="in/{{ ds }}")
            >> S3CopyObjectOperator(task_id="copy", source_bucket_key="s3://lake/in/{{ ds }}",
                                    dest_bucket_key="s3://lake/out/{{ ds }}")
            >> S3ListOperator(task_id="list", bucket="lake")
        )
        """
    )
    assert done.output("list") == [f"in/{DAY}", f"out/{DAY}"]


@pytest.mark.usefixtures("s3")
def test_a_subclass_of_amazons_generic_operator():
    assert succeed(AWS_SUBCLASS).output("exists") == [f"day-{DAY}", False]


@pytest.mark.usefixtures("s3")
def test_a_missing_aws_connection_does_not_fall_back_on_the_machines_credentials():
    done = run(
        """
        from airflow.providers.amazon.aws.operators.s3 import S3CreateBucketOperator

        S3CreateBucketOperator(task_id="bucket", bucket_name="ambient", aws_conn_id="aws_prod")
        """
    )
    assert "connections add aws_prod --type aws" in errors(done)["bucket"]


@pytest.mark.usefixtures("google")
def test_retired_bigquery_operators_run_as_their_successors():
    done = succeed(
        """
        from airflow.contrib.operators.bigquery_operator import BigQueryCreateEmptyTableOperator, BigQueryOperator
        from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
        from airflow.providers.google.cloud.operators.bigquery import BigQueryCreateEmptyDatasetOperator

        @task
        def read():
            return [list(row) for row in BigQueryHook().get_client("demo").query("select day from old.days").result()]

        (
            BigQueryCreateEmptyDatasetOperator(task_id="dataset", dataset_id="old")
            >> BigQueryCreateEmptyTableOperator(task_id="table", dataset_id="old", table_id="days",
                                                bigquery_conn_id="google_cloud_default",
                                                schema_fields=[{"name": "day", "type": "STRING"}])
            >> BigQueryOperator(task_id="insert", bql="insert into old.days values ('{{ ds }}')")
            >> read()
        )
        """,
        "default_args={'use_legacy_sql': False}",
        airflow=2,
    )
    assert done.output("read") == [[DAY]]


@pytest.mark.usefixtures("azure")
def test_azure_blobs():
    Path("rows.csv").write_text("a,b\n")
    done = succeed(
        """
        from airflow.providers.microsoft.azure.hooks.wasb import WasbHook
        from airflow.providers.microsoft.azure.sensors.wasb import WasbBlobSensor
        from airflow.providers.microsoft.azure.transfers.local_to_wasb import LocalFilesystemToWasbOperator

        @task
        def read(ds):
            return WasbHook().read_file("lake", ds)

        (
            LocalFilesystemToWasbOperator(task_id="put", file_path="rows.csv", container_name="lake",
                                          blob_name="{{ ds }}", create_container=True)
            >> WasbBlobSensor(task_id="wait", container_name="lake", blob_name="{{ ds }}")
            >> read()
        )
        """
    )
    assert done.output("read") == "a,b\n"


@pytest.fixture(params=["starttls", "tls"])
def inbox(request, tmp_path, monkeypatch):
    with mail.secured(tmp_path, request.param, monkeypatch) as (inbox, connect):
        connect()
        yield inbox


def test_the_mail_operator_and_notifier(inbox):
    succeed(
        """
        from airflow.operators.email_operator import EmailOperator
        from airflow.providers.smtp.notifications.smtp import send_smtp_notification

        told = send_smtp_notification(to="team@example.com", subject="{{ ti.task_id }} is done", html_content="ok")
        EmailOperator(task_id="mail", to="team@example.com", subject="Report {{ ds }}", html_content="<b>hi</b>",
                      on_success_callback=told)
        """,
        callbacks=True,
    )
    assert {each["Subject"] for each in inbox} == {f"Report {DAY}", "mail is done"}


def test_a_slack_notifier_is_listed_until_callbacks_are_on(posts, monkeypatch):
    port = json.loads(os.environ["AIRFLOW_CONN_SHOP_API"])["port"]
    webhook = {"conn_type": "slackwebhook", "password": f"http://127.0.0.1:{port}/services/T0/B0/token"}
    monkeypatch.setenv("AIRFLOW_CONN_SLACK", json.dumps(webhook))
    dag = load(
        """
        from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier

        page = SlackWebhookNotifier(slack_webhook_conn_id="slack", text="{{ ti.task_id }} failed on {{ ds }}")
        task(lambda: 1 / 0, task_id="divide", on_failure_callback=page)()
        """
    )
    held = dag.run(logical_date=DAY)
    assert posts() == [] and "SlackWebhookNotifier" in held.notes[0]
    for day in (DAY, "2025-03-11"):
        assert dag.run(logical_date=day, callbacks=True).notes == []
    assert [json.loads(post["body"])["text"] for post in posts()] == [f"divide failed on 2025-03-1{n}" for n in "01"]


@pytest.mark.usefixtures("spark")
def test_spark_submit_in_local_mode():
    Path("job.py").write_text(
        "import sys, pathlib, pyspark\n"
        "total = pyspark.SparkContext().parallelize(range(10), 1).sum()\n"
        "pathlib.Path('total').write_text(f'{sys.argv[1]} {total}')\n"
    )
    succeed(
        """
        from airflow.contrib.operators.spark_submit_operator import SparkSubmitOperator

        SparkSubmitOperator(task_id="job", application="job.py", application_args=["{{ ds }}"],
                            conf={"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"})
        """
    )
    assert Path("total").read_text() == f"{DAY} 45"


WAREHOUSES = """
from airflow.operators.hive_operator import HiveOperator
from airflow.operators.s3_to_redshift_operator import S3ToRedshiftTransfer
from airflow.providers.apache.hdfs.sensors.web_hdfs import WebHdfsSensor

(
    WebHdfsSensor(task_id="hdfs", filepath="/data/{{ ds }}")
    >> HiveOperator(task_id="hive", hql="select '${hiveconf:ds}'", hiveconf_jinja_translate=True)
    >> S3ToRedshiftTransfer(task_id="redshift", schema="s", table="t", s3_bucket="b", s3_key="{{ ds }}.csv")
)
"""


def test_redshift_hive_and_hdfs_render_and_mock():
    dag = load(WAREHOUSES)
    shown = str(dag.run(logical_date=DAY, dry_run=True).to_dict())
    assert all(text in shown for text in (f"/data/{DAY}", f"select '{DAY}'", f"{DAY}.csv", "redshift_default"))
    assert dag.run(mock={"hdfs": True, "hive": None, "redshift": 3}).output("redshift") == 3


def test_redshift_hive_and_hdfs_export():
    flownb.export(load(WAREHOUSES), "exported.py", airflow=3)
    (found,) = on_airflow([Path("exported.py").absolute()], run=False, python=sys.executable).values()
    assert not found["error"] and sorted(found["dags"]["demo"]["task_ids"]) == ["hdfs", "hive", "redshift"]


def test_every_successor_is_in_its_installed_provider():
    site = Path(import_real("airflow.providers.http.hooks.http", "HttpHook").__init__.__code__.co_filename).parents[4]
    successors = {found for found in retired._table().values() if packages.is_installed(found[0])}
    assert len(successors) > 250
    sources = {module: (site / f"{module.replace('.', '/')}.py").read_text() for module, _ in successors}
    assert [name for module, name in successors if f"class {name}" not in sources[module]] == []
