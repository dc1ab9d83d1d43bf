"""Hive, HDFS and Redshift through their providers."""

import json
import os
from pathlib import Path

import pytest

from tests.providers.dags import DAY, errors, run, states, succeed
from tests.providers.examples import execute
from tests.services import hive, network
from tests.services.servers import PASSWORD


@pytest.mark.extended
@pytest.mark.timeout(1800)
def test_hive_on_sparks_thrift_server(tmp_path_factory, monkeypatch):
    with network.of("hive") as net, net.inside("hive"), hive.hive(tmp_path_factory.mktemp("hive")) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        done = run(
            """
            from airflow.operators.hive_operator import HiveOperator
            from airflow.providers.apache.hive.hooks.hive import HiveMetastoreHook, HiveServer2Hook
            from airflow.providers.apache.hive.sensors.hive_partition import HivePartitionSensor
            from airflow.providers.apache.hive.sensors.named_hive_partition import NamedHivePartitionSensor

            @task
            def read():
                partitions = HiveMetastoreHook().get_partitions("default", "sales")
                return [HiveServer2Hook().get_records("select sum(amount) from sales")[0][0], partitions]

            HiveOperator(task_id="load", hiveconf_jinja_translate=True, hql='''
                create table sales (amount int) partitioned by (ds string) stored as textfile;
                insert into sales partition (ds = '${hiveconf:ds}') values (5), (6);
            ''') >> [
                HivePartitionSensor(task_id="there", table="sales"),
                NamedHivePartitionSensor(task_id="named", partition_names=["default.sales/ds={{ ds }}"]),
                HivePartitionSensor(task_id="absent", table="sales", partition="ds='1999'", timeout=0, soft_fail=True),
                HiveOperator(task_id="wrong", hql="select * from nowhere;"),
                SQL(task_id="sql", conn_id="hiveserver2_default", sql="select count(*) from sales"),
                read(),
            ]
            """
        )
    succeeded = dict.fromkeys(["load", "there", "named", "sql", "read"], "success")
    assert states(done) == {**succeeded, "absent": "skipped", "wrong": "failed"}, errors(done)
    assert done.output("read") == [11, [{"ds": DAY}]] and done.output("sql")[0][0] == 2
    assert "TABLE_OR_VIEW_NOT_FOUND" in done.log("wrong")


@pytest.mark.usefixtures("webhdfs")
def test_webhdfs_and_the_retired_hdfs_sensor():
    Path("rows.csv").write_text("a,b\n")
    done = run(
        """
        from airflow.providers.apache.hdfs.hooks.webhdfs import WebHDFSHook
        from airflow.providers.apache.hdfs.sensors.hdfs import HdfsSensor
        from airflow.providers.apache.hdfs.sensors.web_hdfs import MultipleFilesWebHdfsSensor, WebHdfsSensor
        from airflow.sensors.hdfs_sensor import HdfsSensor as OldestSensor

        @task
        def put_and_read(ds):
            WebHDFSHook().load_file("rows.csv", f"/data/{ds}/rows.csv")
            return WebHDFSHook().read_file(f"/data/{ds}/rows.csv").decode()

        path = "/data/{{ ds }}/rows.csv"
        put_and_read() >> [
            WebHdfsSensor(task_id="there", filepath=path),
            MultipleFilesWebHdfsSensor(task_id="all", directory_path="/data/{{ ds }}", expected_filenames=["rows.csv"]),
            HdfsSensor(task_id="retired", filepath=path, hdfs_conn_id="webhdfs_default"),
            OldestSensor(task_id="oldest", filepath=path),
            HdfsSensor(task_id="absent", filepath="/nothing", timeout=0),
            HdfsSensor(task_id="size", filepath=path, file_size=10),
            HdfsSensor(task_id="pattern", filepath="/data/{{ ds }}/*.csv"),
        ]
        """
    )
    found = errors(done)
    assert found.keys() == {"absent", "size", "pattern"}, found
    assert "AirflowSensorTimeout" in found["absent"] and "file_size" in found["size"] and "pattern" in found["pattern"]
    assert done.output("put_and_read") == "a,b\n"


@pytest.mark.usefixtures("redshift")
def test_redshifts_sql_hook_and_a_copy_from_s3():
    done = succeed(
        """
        from airflow.providers.amazon.aws.hooks.redshift_sql import RedshiftSQLHook
        from airflow.providers.amazon.aws.operators import s3
        from airflow.providers.amazon.aws.operators.redshift_sql import RedshiftSQLOperator
        from airflow.providers.amazon.aws.transfers.s3_to_redshift import S3ToRedshiftOperator

        @task
        def total():
            return RedshiftSQLHook().get_first("select sum(amount) from public.fares where amount > %s", (0,))[0]

        (
            s3.S3CreateBucketOperator(task_id="bucket", bucket_name="fares")
            >> s3.S3CreateObjectOperator(task_id="put", s3_bucket="fares", s3_key="{{ ds }}/0.json",
                                         data='{"amount": 5}\\n{"amount": 6}')
            >> RedshiftSQLOperator(task_id="table", sql="create table fares (amount int)")
            >> S3ToRedshiftOperator(task_id="copy", schema="public", table="fares", s3_bucket="fares", method="REPLACE",
                                    s3_key="{{ ds }}/", copy_options=["JSON 'auto'"])
            >> total()
        )
        """
    )
    assert done.output("total") == 11
    sent = json.loads(Path(os.environ["STATEMENTS"]).read_text().splitlines()[-1])
    keys = f"aws_access_key_id=dummy;aws_secret_access_key={PASSWORD}"
    assert " ".join(sent.split()) == f"COPY public.fares FROM 's3://fares/{DAY}/' credentials '{keys}' JSON 'auto';"
    assert "COPY public.fares" in done.log("copy") and PASSWORD not in done.log("copy")


@pytest.mark.usefixtures("s3")
def test_redshifts_data_api():
    """moto's statements never finish, so this one is not waited for."""
    done = succeed(
        """
        from airflow.providers.amazon.aws.hooks.redshift_data import RedshiftDataHook
        from airflow.providers.amazon.aws.operators.redshift_data import RedshiftDataOperator

        @task
        def describe(ids):
            found = RedshiftDataHook().conn.describe_statement(Id=ids[0])
            return [found["QueryString"], found["Database"]]

        describe(RedshiftDataOperator(task_id="send", cluster_identifier="main", database="dev", db_user="flow",
                                      sql="select '{{ ds }}'", wait_for_completion=False).output)
        """
    )
    assert done.output("describe") == [f"select '{DAY}'", "dev"]


@pytest.mark.usefixtures("redshift")
def test_the_star_schema_tutorial_loads_a_day_twice_alike_and_catches_a_bad_one():
    checks = """
assert good.state == again.state == "success"
assert minutes == [["Cargo", 41], ["City", 19]]
assert "no rider" in bad.get_task_instance("check").error
"""
    assert PASSWORD not in str(execute("10-star-schema-on-redshift.ipynb", checks))
