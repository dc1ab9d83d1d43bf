"""A project's plugins: their macros, and Airflow 1.10's `from airflow.operators import MyOperator`."""

import importlib
import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_KINDS = ("operators", "sensors", "hooks", "macros")


def find(root: str, module: str, name: str) -> Any:
    """What a plugin of the project offers as `name` in `airflow.KIND` or `airflow.KIND.PLUGIN`, or None."""
    _, kind, plugin_name, *_ = *module.split("."), "", ""
    if kind not in _KINDS:
        return None
    for plugin in _plugins(os.path.join(root, "plugins")):
        offered = [*getattr(plugin, kind, ()), *(getattr(plugin, "sensors", ()) if kind == "operators" else ())]
        for item in offered if plugin_name in ("", plugin.name) else ():
            if item.__name__ == name:
                return item
    return None


def offer_macros(root: str) -> None:
    """Let templates call `macros.PLUGIN.FUNCTION`. The plugins are imported when one first does."""
    from flownb.engine.templating import macros

    usual = vars(macros).setdefault("_own_getattr", vars(macros)["__getattr__"])

    def attribute(name: str) -> Any:
        try:
            return usual(name)
        except AttributeError:
            offering = () if name.startswith("_") else _plugins(os.path.join(root, "plugins"), b"macros")
            for plugin in (each for each in offering if each.name == name):
                return SimpleNamespace(**{each.__name__: each for each in getattr(plugin, "macros", ())})
            raise

    vars(macros)["__getattr__"] = attribute


def _plugins(folder: str, mentioning: bytes = b"") -> list[Any]:
    from flownb.compat.placeholders import AirflowPlugin

    found = []
    for file in sorted(Path(folder).rglob("*.py")):
        if b"AirflowPlugin" in (text := file.read_bytes()) and mentioning in text:
            # The folder may itself be a package, as in `plugins/__init__.py`, and is then reached from the root.
            parts = file.relative_to(folder).with_suffix("").parts
            module = ".".join(part for part in parts if part != "__init__") or "plugins"
            try:
                values = vars(importlib.import_module(module))
            except AttributeError as error:  # The import statement that asked would take it for a missing name.
                raise ImportError(f"The plugin {file} is broken: {error}") from error
            found += [item for item in values.values() if type(item) is type and issubclass(item, AirflowPlugin)]
    return found
