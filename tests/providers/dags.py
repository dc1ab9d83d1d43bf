"""DAG files as users write them, with `from airflow…` imports."""

import textwrap
from pathlib import Path

import flownb

DAY = "2025-03-10"
HEADER = """\
import datetime
from airflow.sdk import DAG, task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as SQL
dag = DAG("demo", schedule="@daily", start_date=datetime.datetime(2025, 1, 1), {})
with dag:
"""


def load(body, settings="", airflow=3):
    """The DAG whose `with` block is `body`."""
    path = Path("demo.py").absolute()
    path.write_text(HEADER.format(settings) + textwrap.indent(textwrap.dedent(body), "    "))
    return flownb.load(path, airflow=airflow)["demo"]


def run(body, settings="", airflow=3, **options):
    return load(body, settings, airflow).run(logical_date=DAY, **options)


def succeed(*args, **kwargs):
    done = run(*args, **kwargs)
    assert done.state == "success", "\n".join(done.log(task_id) for task_id in errors(done))
    return done


def states(done):
    return dict(zip(done.task_instances.task_id, done.task_instances.state, strict=True))


def errors(done):
    failed = done.task_instances.query("state == 'failed'")
    return dict(zip(failed.task_id, failed.error, strict=True))


#: A custom operator as Amazon's provider recommends writing one.
AWS_SUBCLASS = """
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.operators.base_aws import AwsBaseOperator
from airflow.providers.amazon.aws.utils.mixins import aws_template_fields

class Exists(AwsBaseOperator[S3Hook]):
    aws_hook_class = S3Hook
    template_fields = aws_template_fields("bucket")

    def __init__(self, bucket, **kwargs):
        super().__init__(**kwargs)
        self.bucket = bucket

    def execute(self, context):
        return [self.bucket, self.hook.check_for_bucket(self.bucket)]

Exists(task_id="exists", bucket="day-{{ ds }}")
"""
