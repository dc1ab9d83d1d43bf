"""Which package holds a provider, whether it is installed, and what to install if not."""

import os
import sys

from flownb.airflow_names.retired import PROVIDERS, successor
from flownb.model.errors import FlownbError

#: Providers whose names have two parts, such as apache.spark.
TWO_PART_NAMES = {"apache", "atlassian", "cncf", "common", "dbt", "ibm", "microsoft"}
_BY_CONNECTION_TYPE = {
    **dict.fromkeys(("aws", "athena", "redshift"), "amazon"),
    **dict.fromkeys(("google_cloud_platform", "gcpbigquery", "gcpcloudsql"), "google"),
    **dict.fromkeys(("hive_cli", "hive_metastore", "hiveserver2"), "apache.hive"),
    **{name: f"apache.{name}" for name in ("cassandra", "drill", "druid", "impala", "spark")},
    "mssql": "microsoft.mssql",
    "wasb": "microsoft.azure",
}


class MissingProvider(FlownbError, ImportError):
    """A provider's package is not installed, or lacks what was asked of it."""


def package_of(module: str) -> str:
    """The distribution that holds `airflow.providers.…`."""
    parts = module.removeprefix(PROVIDERS).split(".")
    return "-".join(["apache-airflow-providers", *parts[: 2 if parts[0] in TWO_PART_NAMES else 1]])


def package_for(conn_type: str) -> str:
    """The distribution with the hook for a type of connection. Most are named after it."""
    return package_of(_BY_CONNECTION_TYPE.get(conn_type, conn_type))


def installed_for(conn_type: str) -> str | None:
    """That distribution, if it is installed."""
    return package_for(conn_type) if is_installed(PROVIDERS + _BY_CONNECTION_TYPE.get(conn_type, conn_type)) else None


def is_installed(module: str) -> bool:
    """Whether the provider that holds `module` is there. It imports nothing."""
    if not module.startswith(PROVIDERS):
        return False
    folder = os.path.join("airflow", *package_of(module).split("-")[2:])
    return any(os.path.isdir(os.path.join(entry, folder)) for entry in sys.path)


def can_import(module: str, name: str) -> bool:
    """Whether the provider that holds `name` today is installed."""
    return is_installed(successor(module, name).module)


def missing(name: str, package: str) -> MissingProvider:
    return MissingProvider(
        f"{name} needs a provider that is not installed. Run: pip install {package}\n"
        "Or give the task a result to return instead, with run(mock=...)."
    )
