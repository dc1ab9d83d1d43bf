"""Airflow's `conf`: the options that a DAG file or a template can read."""

import os
from collections.abc import Callable
from typing import Any

from flownb import project
from flownb.model import runtime, scope
from flownb.model.dialect import Dialect
from flownb.model.errors import AirflowConfigException
from flownb.model.params import NOTSET

_DEFAULTS = {
    "core": {"executor": "LocalExecutor", "default_timezone": "utc", "parallelism": "32", "max_map_length": "1024"},
    "kubernetes_executor": {"namespace": "default", "in_cluster": "True"},
    "operators": {"default_owner": "airflow", "default_queue": "default", "default_deferrable": "false"},
    "webserver": {"base_url": "http://localhost:8080"},
}


class Configuration:
    """Options come from `AIRFLOW__SECTION__KEY`, else the project's airflow.cfg, else a few of Airflow's defaults."""

    #: Set by the loader. Until a file is loaded, the project is the working directory's.
    root = dags_folder = ""

    @property
    def airflow_home(self) -> str:
        return os.environ.get("AIRFLOW_HOME") or self.root or str(project.root())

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
        import configparser

        root, section, prefix = self.root or project.root(), section.lower(), f"AIRFLOW__{section.upper()}__"
        file = configparser.ConfigParser(interpolation=None)
        file.read_dict(_DEFAULTS)
        file.read_dict(
            {"core": {"dags_folder": self.dags_folder or f"{root}/dags", "plugins_folder": f"{root}/plugins"}}
        )
        file.read_dict({"logging": {"base_log_folder": f"{self.airflow_home}/logs"}})
        file.read_string(project.read_text(f"{root}/airflow.cfg"), f"{root}/airflow.cfg")
        given = {name[len(prefix) :].lower(): value for name, value in os.environ.items() if name.startswith(prefix)}
        return {**(file[section] if file.has_section(section) else {}), **given} or None

    def _typed(self, section: str, key: str, fallback: Any, convert: Callable[[str], Any]) -> Any:
        renamed = current_dialect().renamed_sections
        successor = self.getsection(renamed[section]) if section in renamed else None
        text = ((successor or {}) | (self.getsection(section) or {})).get(key.lower())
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


def current_dialect() -> Dialect:
    """That of the running task, or else of the file that is being loaded."""
    running = runtime.current.get()
    dialect: Dialect = running.context["dag"].dialect if running else scope.dialect_choice.get().dialect
    return dialect


def _boolean(text: str) -> bool:
    word = text.partition("#")[0].strip().lower()
    if word not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError(f"{text!r} is neither true nor false")
    return word in ("true", "t", "1")
