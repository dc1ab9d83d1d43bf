"""Airflow's `Variable`."""

from __future__ import annotations

import json
from typing import Any

from flownb.model import limits, runtime
from flownb.model.errors import VariableKeyError, VariableNotFound
from flownb.model.params import NOTSET
from flownb.model.records import RunSetup
from flownb.secrets import masking
from flownb.store import run_variables


class Variable:
    """Named settings, from `AIRFLOW_VAR_*` or this project's store: `Variable.get("bucket", default="dev")`."""

    @staticmethod
    def get(key: str, default: Any = NOTSET, deserialize_json: bool = False, *, default_var: Any = NOTSET) -> Any:
        """The value. Airflow 3 calls the fallback `default`, and Airflow 2 `default_var`."""
        host, running = runtime.current_host(), runtime.in_this_thread()
        text = host.variable(key) if host else run_variables.get(RunSetup.inherited(), key)
        if running:
            running.use(f"variable:{key}", text)
        if text is not None:
            masking.remember_variable(key, text)
            return json.loads(text) if deserialize_json else text
        if default is NOTSET and default_var is NOTSET:
            is_key_error = not running or running.context["dag"].dialect.missing_variable_is_key_error
            raise (VariableKeyError if is_key_error else VariableNotFound)(
                f"The Variable {key!r} has no value. Set it with `flownb variables set {key} VALUE`, "
                f"Variable.set({key!r}, …) or the environment's AIRFLOW_VAR_{key.upper()}."
            )
        return default_var if default is NOTSET else default

    @staticmethod
    def set(key: str, value: Any, description: str | None = None, serialize_json: bool = False) -> None:
        """Store a value in this project, never on an Airflow server. Only Airflow's web page shows `description`."""
        limits.require_fits("Variable key", key)
        text = json.dumps(value, indent=2) if serialize_json else str(value)
        host = runtime.current_host()
        host.set_variable(key, text) if host else run_variables.put(RunSetup.inherited(), key, text)

    @staticmethod
    def update(key: str, value: Any, serialize_json: bool = False) -> None:
        Variable.get(key)
        Variable.set(key, value, serialize_json=serialize_json)

    @staticmethod
    def setdefault(key: str, default: Any, description: str | None = None, deserialize_json: bool = False) -> Any:
        if Variable.get(key, None) is None:
            Variable.set(key, default, description, deserialize_json)
            return default
        return Variable.get(key, deserialize_json=deserialize_json)

    @staticmethod
    def delete(key: str) -> None:
        host = runtime.current_host()
        host.set_variable(key, None) if host else run_variables.put(RunSetup.inherited(), key, None)
