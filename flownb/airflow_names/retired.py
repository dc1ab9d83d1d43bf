"""Names that Airflow has retired, and their successors. The table of classes is `retired.txt`."""

import functools
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from flownb.airflow_names import retired_bigquery
from flownb.model.errors import Unsupported

PROVIDERS = "airflow.providers."
_OLD_MODULES = re.compile(
    r"airflow\.(contrib\b.*|utils\.email|(operators|hooks|sensors)\.("
    r"\w+_to_\w+|(check|sql|email|dbapi|generic_transfer)(_\w+)?|"
    r"(docker|druid|hdfs|hive|http|jdbc|metastore|mssql|mysql|named_hive|oracle|pig|postgres|presto|s3|S3|samba|slack"
    r"|sqlite|web_?hdfs|zendesk)_\w+))"
)
#: Modules of providers that were merged into another, or renamed.
_MOVED = {
    r"(amazon\.aws\.\w+\.s3)_(bucket|bucket_tagging|copy_object|delete_objects|file_transform|list\w*|key\w*)": r"\1",
    r"(amazon\.aws\.\w+\.emr)_(add_steps|base|containers|\w*job_flow|modify_cluster|step)": r"\1",
    r"(amazon\.aws\.\w+\.sagemaker)_(base|endpoint\w*|model|processing|training|transform|tuning)": r"\1",
    r"(amazon\.aws\.\w+\.(?:dms|ec2|step_function))_\w+": r"\1",
    r"(slack\.notifications\.slack)_notifier": r"\1",
    r"(cncf\.kubernetes\.\w+)\.kubernetes_pod": r"\1.pod",
    r"(microsoft\.azure\.\w+)\.azure_(batch|container_\w+|cosmos|data_factory|data_lake|fileshare)": r"\1.\2",
}

Arguments = dict[str, Any]


class Successor(NamedTuple):
    """Where a class is today, and how its arguments changed."""

    module: str
    name: str
    renamed: Mapping[str, str] = MappingProxyType({})
    reshape: Callable[[Arguments], Arguments] | None = None
    """Moves values into the nested dicts that the successor takes."""
    moved: Collection[str] = ()
    """The arguments that it moves."""

    def arguments(self, given: Mapping[str, Any], defaults: Mapping[str, Any] = MappingProxyType({})) -> Arguments:
        """The successor's arguments for those of the retired class, and for the `default_args` that only it knew."""
        given = {**{name: defaults[name] for name in (*self.renamed, *self.moved) if name in defaults}, **given}
        renamed = {self.renamed.get(name, name): value for name, value in given.items()}
        for new in set(self.renamed.values()):
            merged = [old for old in self.renamed if old in given and self.renamed[old] == new]
            if any(given[old] != given[merged[0]] for old in merged):
                raise Unsupported(f"{self.name} has one {new} for {' and '.join(merged)}. Give them the same value.")
        return self.reshape(renamed) if self.reshape else renamed


def _connecting(database: str, *for_hook: str) -> tuple[Callable[[Arguments], Arguments], Collection[str]]:
    """Each database's operator had a default connection, and some had arguments for their hook."""

    def reshape(given: Arguments) -> Arguments:
        if moved := {name: given.pop(name) for name in for_hook if name in given}:
            given["hook_params"] = {**moved, **(given.get("hook_params") or {})}
        return {"conn_id": f"{database}_default", **given}

    return reshape, for_hook


def _one_path(given: Arguments) -> Arguments:
    """`HdfsSensor` took a pattern, for which its successor would wait until it timed out."""
    if isinstance(path := given.get("filepath"), str) and re.search(r"[*?\[{]", re.sub(r"\{[{%].*?[%}]\}", "", path)):
        raise Unsupported(f"HdfsSensor runs as WebHdfsSensor, which takes no pattern such as {path}. Name one file.")
    return given


_DATABASES = {
    "DrillOperator": ("drill",),
    "ExasolOperator": ("exasol", "schema"),
    "JdbcOperator": ("jdbc",),
    "MsSqlOperator": ("mssql",),
    "MySqlOperator": ("mysql",),
    "OracleOperator": ("oracle",),
    "PostgresOperator": ("postgres",),
    "RedshiftSQLOperator": ("redshift",),
    "SnowflakeOperator": (
        "snowflake",
        "warehouse",
        "database",
        "role",
        "schema",
        "authenticator",
        "session_parameters",
    ),
    "SqliteOperator": ("sqlite",),
    "TrinoOperator": ("trino",),
    "VerticaOperator": ("vertica",),
}
_RENAMED = {name: {f"{database}_conn_id": "conn_id"} for name, (database, *_) in _DATABASES.items()} | {
    "SlackWebhookOperator": {"http_conn_id": "slack_webhook_conn_id"},
    "BigQueryOperator": {"bql": "sql"},
    "HdfsSensor": {"hdfs_conn_id": "webhdfs_conn_id"},
}
_RESHAPED = {name: _connecting(*facts) for name, facts in _DATABASES.items()} | {
    "BigQueryCreateEmptyTableOperator": (retired_bigquery.create_table, retired_bigquery.TABLE_ARGUMENTS),
    "BigQueryExecuteQueryOperator": (retired_bigquery.execute_query, retired_bigquery.QUERY_ARGUMENTS),
    "BigQueryOperator": (retired_bigquery.execute_query, retired_bigquery.QUERY_ARGUMENTS),
    "HdfsSensor": (_one_path, ()),
}


def is_provider_module(module: str) -> bool:
    """Whether `module` is a provider's, or a path of Airflow 1.10 or 2 for what is now in a provider."""
    if f"{module}.".startswith(PROVIDERS):
        return not f"{module}.".startswith(f"{PROVIDERS}standard.")
    return _OLD_MODULES.fullmatch(module) is not None


@functools.cache
def successor(module: str, name: str) -> Successor:
    """Today's place of `from module import name`: the same place, if it has not been retired."""
    is_old = not module.startswith(PROVIDERS)
    found = _table().get(name)
    if found is None or not (is_old or found[1] != name):
        return Successor(_moved(module), name)
    renamed = _RENAMED.get(name, {})
    if found[0].startswith(f"{PROVIDERS}google."):
        renamed = {**dict.fromkeys(_google_connections(found[1]), "gcp_conn_id"), **renamed}
    return Successor(*found, renamed, *_RESHAPED.get(name, (None, ())))


def _google_connections(name: str) -> list[str]:
    """The older arguments that a class's `gcp_conn_id` stands for."""
    takes = {
        "bigquery_conn_id": "BigQuery" in name,
        "google_cloud_storage_conn_id": "GCS" in name and not name.startswith("BigQuery"),
    }
    return [argument for argument, is_taken in takes.items() if is_taken]


def is_retired(name: str) -> bool:
    """Whether the table knows a class, as for Airflow 1.10's `from airflow.operators import PostgresOperator`."""
    return name in _table()


def _moved(module: str) -> str:
    path = module.removeprefix(PROVIDERS)
    for old, new in _MOVED.items():
        if match := re.fullmatch(old, path):
            return PROVIDERS + match.expand(new)
    return module


@functools.cache
def _table() -> dict[str, tuple[str, str]]:
    text = Path(__file__).with_suffix(".txt").read_text().replace("\n    ", " ")
    entries = (line.split(": ") for line in text.splitlines() if line and not line.startswith("#"))
    return {
        spelled.partition(">")[0]: (PROVIDERS + module, spelled.rpartition(">")[2])
        for module, names in entries
        for spelled in names.split()
    }
