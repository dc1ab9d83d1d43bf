"""Finding a provider's real classes, and saying what to install when they are missing."""

import importlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from flownb.model.errors import FlownbError, suggest
from flownb.providers.retired import PROVIDERS, successor

#: Providers whose names have two parts, such as apache.spark.
_FAMILIES = {"apache", "atlassian", "cncf", "common", "dbt", "ibm", "microsoft"}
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
    return "-".join(["apache-airflow-providers", *parts[: 2 if parts[0] in _FAMILIES else 1]])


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


def real(module: str, name: str) -> Any:
    """What `from module import name` gives on Airflow today, with its connections led through flownb."""
    today = successor(module, name)
    if not today.module.startswith(PROVIDERS):
        raise MissingProvider(
            f"Airflow has retired {module}.{name}, and flownb knows no successor. "
            "Import its replacement from airflow.providers, or mock the task with run(mock=...)."
        )
    if not is_installed(today.module):
        raise missing(name, _for_database(today.renamed) or package_of(today.module))
    from flownb.providers.runtime import patch_airflow

    patch_airflow.link()
    package = package_of(today.module)
    try:
        found = importlib.import_module(today.module)
    except ModuleNotFoundError as error:
        if f"{today.module}.".startswith(f"{error.name}."):
            raise MissingProvider(f"The installed {package} has no module {today.module}.") from None
        raise MissingProvider(f"{name} also needs {_what_is_missing(error)}") from error
    if not hasattr(found, today.name):
        raise MissingProvider(f"The installed {today.module} has no {today.name}.{suggest(today.name, dir(found))}")
    return getattr(found, today.name)


def _for_database(renamed: Mapping[str, str]) -> str | None:
    """A retired SQL operator needs its database's provider, which brings the successor with it."""
    return next((package_for(old.removesuffix("_conn_id")) for old, new in renamed.items() if new == "conn_id"), None)


def _what_is_missing(error: ModuleNotFoundError) -> str:
    """A transfer imports the provider of the other system too."""
    module = error.name or ""
    if not module.startswith(PROVIDERS):
        return f"the module {module}, which its provider installs only as an extra."
    if module.removeprefix(PROVIDERS) in _FAMILIES:
        return f"one of the providers {package_of(module)}-*. The traceback shows which it imports."
    return f"another provider. Run: pip install {package_of(module)}"


def missing(name: str, package: str) -> MissingProvider:
    return MissingProvider(
        f"{name} needs a provider that is not installed. Run: pip install {package}\n"
        "Or give the task a result to return instead, with run(mock=...)."
    )
