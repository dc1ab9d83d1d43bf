"""What `from airflow.… import NAME` gives: our object, a provider's stand-in, or a name that refuses to be used."""

import importlib
import re
import sys
from typing import Any

from flownb.airflow_names import import_paths
from flownb.airflow_names.import_paths import PREFIX
from flownb.compat.loader import project_modules
from flownb.model.errors import Unsupported, suggest

_EXAMPLES = "airflow.example_dags"
#: Packages from which Airflow 1.10 let any operator, sensor or hook be imported.
_FLAT = ("airflow.operators", "airflow.operators.sensors", "airflow.sensors", "airflow.hooks")
#: We have nothing of their own, but files take from them what they import.
_MODEL_MODULES = tuple(f"airflow.models.{name}" for name in ("abstractoperator", "dagrun", "dataset", "taskinstance"))
_SDK = ("airflow.sdk", "airflow.providers.common.compat.sdk")


def attribute(module: str, name: str) -> Any:
    """The attribute `name` of Airflow's `module`."""
    path = f"{module}.{name}"
    if name in import_paths.PATHS.get(module, ()):
        return _ours(name)
    if path in import_paths.MODULES:
        return importlib.import_module(PREFIX + path)
    if module in import_paths.MIRRORS and hasattr(
        mirror := importlib.import_module(import_paths.MIRRORS[module]), name
    ):
        return getattr(mirror, name)
    if module in _SDK:
        return _rest_of_sdk(module, name)
    if path.startswith(f"{_EXAMPLES}.") and (
        found := project_modules.project_attribute(path.removeprefix(f"{_EXAMPLES}."))
    ):
        return found  # Airflow's examples import their neighbours through its own package.
    return _from_elsewhere(module, name)


def public_names(module: str) -> list[str]:
    """What `import *` gives."""
    if module in import_paths.MIRRORS:
        return [name for name in dir(importlib.import_module(import_paths.MIRRORS[module])) if not name.startswith("_")]
    return sorted(
        {*import_paths.PATHS.get(module, ()), *(import_paths.SDK_UNSUPPORTED if module == "airflow.sdk" else ())}
    )


def may_be_module(path: str) -> bool:
    """Any path can be imported, but for that of a class or a function: `mock.patch` imports as far as it can."""
    parent, _, name = path.rpartition(".")
    if path in import_paths.MODULES:
        return True
    is_class = name[:1].isupper() and "_" not in name  # Airflow 1.10 had modules such as `S3_hook`.
    return not (is_class or parent in import_paths.MIRRORS or name in import_paths.PATHS.get(parent, ()))


def before_patching(module: str, name: str, value: Any) -> None:
    """A test is replacing a module's attribute. Repeat that on a provider's module, or refuse if it can't work."""
    from flownb.airflow_names.retired import is_provider_module
    from flownb.providers.proxies import patches

    if is_provider_module(module) and module not in import_paths.PATHS:
        is_undone = value is attribute(module, name)  # As `monkeypatch` puts the original back.
        patches.unpatch_module(module, name) if is_undone else patches.patch_module(module, name, value)
    elif (
        module in import_paths.PATHS
        and name not in import_paths.NAMES
        and re.search(r"\.(operators|sensors)\.", module)
    ):
        raise Unsupported(
            f"{module}.{name} can't be patched: flownb's own operators stand in for that module's, and don't use it. "
            "Patch the operator's execute, or give the task a result with run(mock=...)."
        )


def after_patching(module: str, name: str) -> None:
    from flownb.providers.proxies import patches

    patches.unpatch_module(module, name)


def _ours(name: str) -> Any:
    module, ours = import_paths.location(name)
    return getattr(sys.modules.get(module) or importlib.import_module(module), ours)


def _rest_of_sdk(module: str, name: str) -> Any:
    from flownb.compat import exceptions
    from flownb.compat.unsupported import placeholder

    if module != "airflow.sdk":
        return getattr(exceptions, name, None) or placeholder(module, name)
    if name in import_paths.SDK_UNSUPPORTED:
        return placeholder(module, name)
    raise ImportError(f"airflow.sdk has no {name!r}.{_hint(module, name)}")


def _from_elsewhere(module: str, name: str) -> Any:
    from flownb.airflow_names.retired import is_provider_module
    from flownb.compat.loader import plugins
    from flownb.compat.unsupported import placeholder
    from flownb.providers.proxies.factory import stand_in

    if (module in import_paths.PATHS or module in _MODEL_MODULES) and name in import_paths.NAMES:
        return _ours(name)  # Airflow's modules pass on what they import, and files lean on that.
    if found := plugins.find(project_modules.active().root, module, name):
        return found
    if module in _FLAT and name.endswith(("Operator", "Sensor", "Hook", "Transfer")):
        return stand_in(module, name)
    if module.startswith("airflow.kubernetes."):
        return stand_in(module.replace("airflow.", "airflow.providers.cncf.", 1), name)
    standard = module.startswith("airflow.providers.standard.")
    if is_provider_module(module) or (
        standard and (module not in import_paths.PATHS or name.endswith(("Trigger", "EventSensor")))
    ):
        return stand_in(module, name)
    if is_provider_module(f"{module}.{name}"):
        return importlib.import_module(f"{PREFIX}{module}.{name}")
    return placeholder(module, name, _hint(module, name))


def _hint(module: str, name: str) -> str:
    modules = [path for path, names in import_paths.PATHS.items() if name in names]
    if not modules:
        return suggest(name, import_paths.PATHS.get(module, ()))
    best = next(
        (path for path in modules if path.startswith(("airflow.sdk", "airflow.providers.standard"))), modules[0]
    )
    return f" Import it from {best}."
