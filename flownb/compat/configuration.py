"""`airflow.configuration`, `airflow.settings` and `airflow.version`: what a DAG file can ask about its Airflow."""

import configparser
import os
import re
from collections.abc import Callable
from typing import Any

from flownb.compat import modules
from flownb.model import runtime, scope
from flownb.model.errors import AirflowConfigException
from flownb.model.params import NOTSET

_VERSIONS = {2: "2.11.2", 3: "3.4.1"}
_DEFAULTS = {
    "core": {"executor": "LocalExecutor", "default_timezone": "utc", "parallelism": "32", "max_map_length": "1024"},
    "webserver": {"base_url": "http://localhost:8080"},
}


class Configuration:
    """Options come from `AIRFLOW__SECTION__KEY`, else the project's airflow.cfg, else a few of Airflow's defaults."""

    def get(self, section: str, key: str, fallback: Any = NOTSET, **kwargs: Any) -> Any:
        return self._typed(section, key, fallback, str)

    def getint(self, section: str, key: str, fallback: Any = NOTSET, **kwargs: Any) -> Any:
        return self._typed(section, key, fallback, int)

    def getfloat(self, section: str, key: str, fallback: Any = NOTSET, **kwargs: Any) -> Any:
        return self._typed(section, key, fallback, float)

    def getboolean(self, section: str, key: str, fallback: Any = NOTSET, **kwargs: Any) -> Any:
        return self._typed(section, key, fallback, _boolean)

    get_mandatory_value = get

    def has_option(self, section: str, option: str) -> bool:
        return option.lower() in (self.getsection(section) or ())

    def getsection(self, section: str) -> dict[str, str] | None:
        project, section, prefix = modules.active(), section.lower(), f"AIRFLOW__{section.upper()}__"
        file = configparser.ConfigParser(interpolation=None)
        file.read_dict(_DEFAULTS)
        file.read_dict({"core": {"dags_folder": project.dags_folder, "plugins_folder": f"{project.root}/plugins"}})
        file.read_dict({"logging": {"base_log_folder": f"{_airflow_home()}/logs"}})
        file.read(f"{project.root}/airflow.cfg", encoding="utf-8-sig")
        given = {name[len(prefix) :].lower(): value for name, value in os.environ.items() if name.startswith(prefix)}
        return {**(file[section] if file.has_section(section) else {}), **given} or None

    def _typed(self, section: str, key: str, fallback: Any, convert: Callable[[str], Any]) -> Any:
        text = (self.getsection(section) or {}).get(key.lower())
        variable = f"AIRFLOW__{section}__{key}".upper()
        if text is None:
            if fallback is NOTSET:
                raise AirflowConfigException(f"Airflow's option [{section}] {key} has no value here. Set {variable}.")
            return fallback
        try:
            return convert(text)
        except ValueError as error:
            raise AirflowConfigException(f"Airflow's option [{section}] {key} ({variable}): {error}") from None


conf = Configuration()
get, getint, getfloat, getboolean, has_option = conf.get, conf.getint, conf.getfloat, conf.getboolean, conf.has_option


def __getattr__(name: str) -> Any:
    """The constants, which depend on the project and the dialect."""
    if name in ("DAGS_FOLDER", "PLUGINS_FOLDER"):
        return conf.get("core", name)
    if name == "AIRFLOW_HOME":
        return _airflow_home()
    if name == "TIMEZONE":
        from flownb.compat.timezone import utc

        return utc
    if name == "version":
        return _version()
    if at_least := re.fullmatch(r"AIRFLOW_V_(\d+)_(\d+)_PLUS", name):
        return tuple(map(int, _version().split("."))) >= tuple(map(int, at_least.groups()))
    raise AttributeError(name)


def _airflow_home() -> str:
    return os.environ.get("AIRFLOW_HOME") or modules.active().root


def _version() -> str:
    if running := runtime.current.get():
        return _VERSIONS[running.context["dag"].dialect.version]
    choice = scope.dialect_choice.get()
    return _VERSIONS[2 if (choice.asked or choice.spelled) == 2 else 3]


def _boolean(text: str) -> bool:
    word = text.partition("#")[0].strip().lower()
    if word not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError(f"{text!r} is neither true nor false")
    return word in ("true", "t", "1")
