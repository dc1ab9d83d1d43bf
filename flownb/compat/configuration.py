"""`airflow.configuration`, `airflow.settings` and `airflow.version`: what a DAG file can ask about its Airflow."""

import re
from typing import Any

from flownb.model import runtime, scope
from flownb.model.dialect import Dialect
from flownb.operators.configuration import conf

get, getint, getfloat, getboolean, has_option = conf.get, conf.getint, conf.getfloat, conf.getboolean, conf.has_option


def __getattr__(name: str) -> Any:
    """The constants, which depend on the project and the dialect."""
    if name in ("DAGS_FOLDER", "PLUGINS_FOLDER"):
        return conf.get("core", name)
    if name == "AIRFLOW_HOME":
        return conf.airflow_home
    if name == "TIMEZONE":
        from flownb.compat.timezone import utc

        return utc
    if name == "version":
        return _version()
    if at_least := re.fullmatch(r"AIRFLOW_V_(\d+)_(\d+)_PLUS", name):
        return tuple(map(int, _version().split("."))) >= tuple(map(int, at_least.groups()))
    raise AttributeError(name)


def _version() -> str:
    running = runtime.current.get()
    dialect: Dialect = running.context["dag"].dialect if running else scope.dialect_choice.get().dialect
    return dialect.release
