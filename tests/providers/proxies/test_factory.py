"""With no provider installed."""

import pickle
import sys

import pytest

from flownb.airflow_names.retired import is_provider_module, successor
from flownb.model.errors import Unsupported
from flownb.providers.proxies.factory import stand_in
from flownb.providers.proxies.objects import realised
from flownb.providers.runtime import real_class
from tests.providers.dags import AWS_SUBCLASS, errors, load, run, states, succeed

GOOGLE = "airflow.providers.google.cloud"


def test_a_dag_of_providers_loads_with_its_edges_and_no_airflow():
    dag = load(
        """
        import abc
        from airflow.providers.amazon.aws.hooks.s3 import S3Hook
        from airflow.providers.cncf.kubernetes.secret import Secret
        from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
        from airflow.providers.common.sql.hooks.sql import fetch_all_handler
        from airflow.providers.google.cloud.operators import bigquery, dataproc
        from airflow.providers.slack.notifications.slack import send_slack_notification

        class Base(SQL, abc.ABC):
            template_fields = SQL.template_fields + ("table",)

        class Counting(Base):
            def __init__(self, table, aws_conn_id=S3Hook.default_conn_name, **kwargs):
                super().__init__(sql="select 1", handler=fetch_all_handler, **kwargs)
                self.table = table

        hook = S3Hook("lake")
        pod = KubernetesPodOperator(task_id="pod", secrets=[Secret("env", "A", "b", "c")], label="mine", output="x",
                                    on_failure_callback=send_slack_notification(text="down"), retries=3)
        job = bigquery.BigQueryInsertJobOperator(task_id="job", configuration={"query": [pod.output]},
                                                 cluster=dataproc.ClusterGenerator(num_workers=2).make())
        count = Counting(task_id="count", table=job.output)
        SQL.partial(task_id="each", parameters=count.output).expand(sql=["a", "b"])
        """
    )
    assert [(task.task_id, *task.upstream_task_ids) for task in dag.tasks] == [
        ("pod",),
        ("job", "pod"),
        ("count", "job"),
        ("each", "count"),
    ]
    pod = dag.get_task("pod")
    assert (pod.task_type, pod.retries, pod.label, pod.given["label"]) == ("KubernetesPodOperator", 3, "pod", "mine")
    assert "airflow" not in sys.modules


def test_a_missing_package_fails_only_its_task_and_gives_the_command():
    done = run(
        """
        from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        from airflow.providers.mysql.operators.mysql import MySqlOperator

        MySqlOperator(task_id="retired", sql="select 1")
        SparkSubmitOperator(task_id="spark", application="job.py")
        task(lambda: PostgresHook().get_first("select 1"), task_id="hook")()
        task(lambda: 1, task_id="other")()
        """
    )
    assert states(done) == {"retired": "failed", "spark": "failed", "hook": "failed", "other": "success"}
    assert "pip install apache-airflow-providers-mysql" in errors(done)["retired"]
    assert "pip install apache-airflow-providers-apache-spark" in errors(done)["spark"]
    assert "pip install apache-airflow-providers-postgres" in errors(done)["hook"]


def test_a_subclass_of_a_generic_operator_loads():
    assert "pip install apache-airflow-providers-amazon" in errors(run(AWS_SUBCLASS))["exists"]


def test_a_mock_stands_in_for_a_provider_and_steers_its_branch():
    done = succeed(
        """
        from airflow.providers.common.sql.operators.sql import BranchSQLOperator

        rows = SQL(task_id="rows", sql="select 1")
        counts = [task(lambda rows: len(rows), task_id=name)(rows.output) for name in ("yes", "no")]
        BranchSQLOperator(task_id="choose", sql="") >> counts
        """,
        mock={"rows": [[1], [2]], "choose": "yes"},
    )
    assert (done.output("yes"), states(done)["no"]) == (2, "skipped")


def test_a_stand_in_pickles_by_name():
    operator = stand_in(f"{GOOGLE}.operators.gcs", "GCSListObjectsOperator")
    assert pickle.loads(pickle.dumps(operator)) is operator


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("operators.postgres_operator.PostgresOperator", "common.sql.operators.sql.SQLExecuteQueryOperator"),
        ("providers.mysql.operators.mysql.MySqlOperator", "common.sql.operators.sql.SQLExecuteQueryOperator"),
        ("providers.http.operators.http.SimpleHttpOperator", "http.operators.http.HttpOperator"),
        ("operators.email.EmailOperator", "smtp.operators.smtp.EmailOperator"),
        ("hooks.S3_hook.S3Hook", "amazon.aws.hooks.s3.S3Hook"),
        ("contrib.hooks.gcs_hook.GoogleCloudStorageHook", "google.cloud.hooks.gcs.GCSHook"),
        ("providers.amazon.aws.sensors.s3_key.S3KeySensor", "amazon.aws.sensors.s3.S3KeySensor"),
        ("providers.amazon.aws.operators.glue_crawler.X", "amazon.aws.operators.glue_crawler.X"),
        ("providers.cncf.kubernetes.operators.kubernetes_pod.X", "cncf.kubernetes.operators.pod.X"),
    ],
)
def test_successors(old, new):
    module, _, name = f"airflow.{old}".rpartition(".")
    assert is_provider_module(module)
    assert ".".join(successor(module, name)[:2]) == f"airflow.providers.{new}"


def test_a_retired_operator_keeps_its_default_connection_and_its_default_args():
    today = successor("airflow.providers.snowflake.operators.snowflake", "SnowflakeOperator")
    assert today.arguments({"sql": "x"}) == {"conn_id": "snowflake_default", "sql": "x"}
    found = today.arguments({"role": "etl"}, {"snowflake_conn_id": "lake", "role": "any", "warehouse": "w", "x": 1})
    assert found == {"conn_id": "lake", "hook_params": {"warehouse": "w", "role": "etl"}}


def test_a_retired_bigquery_query_becomes_a_job():
    today = successor(f"{GOOGLE}.operators.bigquery", "BigQueryExecuteQueryOperator")
    given = {"sql": "q", "destination_dataset_table": "{{ var.value.p }}:d.t", "write_disposition": "WRITE_TRUNCATE"}
    assert today.arguments(given)["configuration"]["query"] == {
        "query": "q",
        "useLegacySql": True,
        "writeDisposition": "WRITE_TRUNCATE",
        "destinationTable": {"projectId": "{{ var.value.p }}", "datasetId": "d", "tableId": "t"},
    }
    with pytest.raises(Unsupported, match="one query"):
        today.arguments({"sql": ["a", "b"]})


def test_two_connections_that_became_one_must_agree():
    today = successor("airflow.contrib.operators.gcs_to_bq", "GoogleCloudStorageToBigQueryOperator")
    assert today.arguments({"bigquery_conn_id": "a", "google_cloud_storage_conn_id": "a"}) == {"gcp_conn_id": "a"}
    with pytest.raises(Unsupported, match="bigquery_conn_id and google_cloud_storage_conn_id"):
        today.arguments({"bigquery_conn_id": "a", "google_cloud_storage_conn_id": "b"})


def test_a_retired_google_operator_takes_its_own_connection_from_default_args():
    defaults = {"bigquery_conn_id": "tables", "google_cloud_storage_conn_id": "files"}
    query = successor("airflow.contrib.operators.bigquery_operator", "BigQueryOperator")
    listing = successor("airflow.contrib.operators.gcs_list_operator", "GoogleCloudStorageListOperator")
    assert [each.arguments({}, defaults)["gcp_conn_id"] for each in (query, listing)] == ["tables", "files"]


def test_a_builder_used_before_its_provider_is_installed_loses_no_call(monkeypatch):
    class Builder:
        def __init__(self):
            self.jars = []

        def add(self, jar):
            self.jars.append(jar)

        def build(self):
            return {"job": list(self.jars)}

    builder = stand_in(f"{GOOGLE}.hooks.dataproc", "DataProcJobBuilder")()
    builder.add("a.jar")
    first = builder.build()["job"]
    builder.add("b.jar")
    second = builder.build()["job"]
    monkeypatch.setattr(real_class, "real_class", lambda stand_in: Builder)
    assert realised([first, second]) == [["a.jar"], ["a.jar", "b.jar"]]
