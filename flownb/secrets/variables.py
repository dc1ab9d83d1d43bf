"""Airflow's Variables: `AIRFLOW_VAR_*` first, as on Airflow, then the project's encrypted file, then its `.env`."""

import os
from collections.abc import Mapping

from flownb.secrets import dotenv, masking, vault

PREFIX = "AIRFLOW_VAR_"


def get_variable(key: str) -> str | None:
    """The Variable's text, or None if it is not set."""
    value = os.environ.get(PREFIX + key.upper())
    if value is None:
        value = vault.read()["variables"].get(key)
    if value is None:
        value = dotenv.with_prefix(PREFIX).get(key.upper())
    if value is not None:
        masking.remember_variable(key, value)
    return value


def set_variable(key: str, value: str) -> None:
    """Store a Variable in this project. One in the environment still comes first."""
    set_variables({key: value})


def set_variables(values: Mapping[str, str]) -> None:
    with vault.editing() as stored:
        for key, value in values.items():
            masking.remember_variable(key, value)
            stored["variables"][key] = value


def delete_variable(key: str) -> bool:
    """Forget a stored Variable, and say whether there was one."""
    with vault.editing() as stored:
        return stored["variables"].pop(key, None) is not None


def list_variables() -> list[dict[str, str]]:
    """A row for each Variable, with secrets masked."""
    found = {key: (value, "stored") for key, value in vault.read()["variables"].items()}
    spelled = {key.upper(): key for key in found}
    found |= {
        name.lower(): (value, ".env") for name, value in dotenv.with_prefix(PREFIX).items() if name not in spelled
    }
    for name, value in os.environ.items():
        if name.startswith(PREFIX):
            key = name.removeprefix(PREFIX)
            found[spelled.get(key, key.lower())] = (value, "environment")
    masking.refresh()
    return [
        {"key": key, "value": masking.mask_value(value, key), "source": source}
        for key, (value, source) in sorted(found.items())
    ]
