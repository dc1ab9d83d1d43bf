"""Importing a provider's real class, and saying what is missing when that fails."""

import importlib
from collections.abc import Mapping
from typing import Any

from flownb.airflow_names.retired import PROVIDERS, successor
from flownb.model.errors import suggest
from flownb.providers.connection import link_airflow
from flownb.providers.packages import TWO_PART_NAMES, MissingProvider, is_installed, missing, package_for, package_of


class NotInProvider(MissingProvider):
    """The provider is installed, and has no such module or name."""


def import_real(module: str, name: str) -> Any:
    """What `from module import name` gives on Airflow today, with its connections coming from flownb."""
    today = successor(module, name)
    if not today.module.startswith(PROVIDERS):
        raise MissingProvider(
            f"Airflow has retired {module}.{name}, and flownb knows no successor. "
            "Import its replacement from airflow.providers, or mock the task with run(mock=...)."
        )
    if not is_installed(today.module):
        raise missing(name, _for_database(today.renamed) or package_of(today.module))
    link_airflow()
    package = package_of(today.module)
    try:
        found = importlib.import_module(today.module)
    except ModuleNotFoundError as error:
        if f"{today.module}.".startswith(f"{error.name}."):
            raise NotInProvider(f"The installed {package} has no module {today.module}.") from None
        raise MissingProvider(f"{name} also needs {_what_is_missing(error)}") from error
    if not hasattr(found, today.name):
        raise NotInProvider(f"The installed {today.module} has no {today.name}.{suggest(today.name, dir(found))}")
    return getattr(found, today.name)


def _for_database(renamed: Mapping[str, str]) -> str | None:
    """A retired SQL operator needs its database's provider, which brings the successor with it."""
    return next((package_for(old.removesuffix("_conn_id")) for old, new in renamed.items() if new == "conn_id"), None)


def _what_is_missing(error: ModuleNotFoundError) -> str:
    """A transfer imports the provider of the other system too."""
    module = error.name or ""
    if not module.startswith(PROVIDERS):
        return f"the module {module}, which its provider installs only as an extra."
    if module.removeprefix(PROVIDERS) in TWO_PART_NAMES:
        return f"one of the providers {package_of(module)}-*. The traceback shows which it imports."
    return f"another provider. Run: pip install {package_of(module)}"
