"""`airflow.configuration`, `airflow.settings` and `airflow.version`: what a DAG file can ask about its Airflow."""

import re
from typing import Any

from flownb.operators.configuration import conf, current_dialect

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
        return current_dialect().release
    if at_least := re.fullmatch(r"AIRFLOW_V_(\d+)_(\d+)_PLUS", name):
        return tuple(map(int, current_dialect().release.split("."))) >= tuple(map(int, at_least.groups()))
    raise AttributeError(name)
