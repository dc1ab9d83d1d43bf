"""Airflow 1.10's way to reach a plugin's classes: `from airflow.operators import MyOperator`."""

import importlib
import os
from pathlib import Path
from typing import Any

from flownb.compat.loader import project_modules

_KINDS = ("operators", "sensors", "hooks", "macros")


def find(module: str, name: str) -> Any:
    """What a plugin of the active project offers as `name` in `airflow.KIND` or `airflow.KIND.PLUGIN`, or None."""
    _, kind, plugin_name, *_ = *module.split("."), "", ""
    if kind not in _KINDS:
        return None
    for plugin in _plugins(os.path.join(project_modules.active().root, "plugins")):
        offered = [*getattr(plugin, kind, ()), *(getattr(plugin, "sensors", ()) if kind == "operators" else ())]
        for item in offered if plugin_name in ("", plugin.name) else ():
            if item.__name__ == name:
                return item
    return None


def _plugins(folder: str) -> list[Any]:
    from flownb.compat.placeholders import AirflowPlugin

    found = []
    for file in sorted(Path(folder).rglob("*.py")):
        if b"AirflowPlugin" in file.read_bytes():
            # The folder may itself be a package, as in `plugins/__init__.py`, and is then reached from the root.
            parts = file.relative_to(folder).with_suffix("").parts
            module = ".".join(part for part in parts if part != "__init__") or "plugins"
            try:
                values = vars(importlib.import_module(module))
            except AttributeError as error:  # The import statement that asked would take it for a missing name.
                raise ImportError(f"The plugin {file} is broken: {error}") from error
            found += [item for item in values.values() if type(item) is type and issubclass(item, AirflowPlugin)]
    return found
