"""The `AIRFLOW_CONN_*` variables: those that the user set, and those that redirect the programs which a task starts."""

import os
import threading
from collections.abc import Mapping

from flownb.model.errors import FlownbError

_lock = threading.Lock()
#: The variables that each try in progress has laid over the environment.
_overlays: dict[object, Mapping[str, str]] = {}
#: What those variables were before.
_covered: dict[str, str | None] = {}


def users_value(name: str) -> str | None:
    """A variable as the user set it, whatever a redirect has laid over it."""
    with _lock:
        return _covered[name] if name in _covered else os.environ.get(name)


def users_environment() -> dict[str, str]:
    """The whole environment as the user set it."""
    with _lock:
        # Reads of `os.environ` are watched while a task runs, which makes going through it slow.
        now = {os.fsdecode(name): os.fsdecode(value) for name, value in os.environb.items()}
        return {name: value for name, value in {**now, **_covered}.items() if value is not None}


def overlay(owner: object, variables: Mapping[str, str]) -> None:
    """Set variables until `remove_overlay`."""
    with _lock:
        for others in _overlays.values():
            if clash := next(
                (name for name in variables if others.get(name, variables[name]) != variables[name]), None
            ):
                raise FlownbError(
                    f"Another run in this process has redirected {clash} elsewhere. Wait for it to end, "
                    'or use executor="subprocess".'
                )
        _overlays[owner] = variables
        for name, value in variables.items():
            _covered.setdefault(name, os.environ.get(name))
            os.environ[name] = value


def remove_overlay(owner: object) -> None:
    if owner not in _overlays:
        return
    with _lock:
        for name in _overlays.pop(owner):
            if not any(name in others for others in _overlays.values()):
                value = _covered.pop(name)
                os.environ.pop(name, None) if value is None else os.environ.update({name: value})
