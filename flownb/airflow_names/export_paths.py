"""Where to import each name from, so that every release of a target finds it."""

import functools

from flownb.airflow_names import detect, import_paths, retired
from flownb.model.dialect import DIALECTS
from flownb.model.releases import Target, releases_with

_STANDARD = "airflow.providers.standard."
_ASSET_NAMES = {
    "Dataset": "Asset",
    "DatasetAlias": "AssetAlias",
    "DatasetAll": "AssetAll",
    "DatasetAny": "AssetAny",
    "DatasetOrTimeSchedule": "AssetOrTimeSchedule",
}
_RENAMED = {
    3: {"DummyOperator": "EmptyOperator", **_ASSET_NAMES},
    2: {"DummyOperator": "EmptyOperator", **{new: old for old, new in _ASSET_NAMES.items()}},
}
#: Internals that flownb does not have, and that both Airflows let a file import, as for an annotation.
_IN_BOTH = """
    models.DagBag models.DagModel models.DagRun models.Log models.Pool models.TaskInstance models.XCom
    models.abstractoperator.AbstractOperator models.dag.DagModel models.dagbag.DagBag models.dagrun.DagRun
    models.taskinstance.TaskInstance models.taskinstance.TaskInstanceKey models.taskinstancekey.TaskInstanceKey
    models.taskmixin.DependencyMixin models.xcom.BaseXCom models.xcom.XCom decorators.base.TaskDecorator
    hooks.filesystem.FSHook hooks.subprocess.SubprocessHook secrets.BaseSecretsBackend stats.Stats
    utils.session.create_session utils.timeout.timeout
"""
IN_BOTH = frozenset(f"airflow.{path}" for path in _IN_BOTH.split())
# Where the first module that the table of import paths lists is not the one to use.
_PREFERRED = {
    3: {
        "MappedOperator": "sdk.definitions.mappedoperator",
        "MappedTaskGroup": "sdk.definitions.taskgroup",
        "DagParam": "sdk.definitions.param",
        "PlainXComArg": "sdk.definitions.xcom_arg",
        "NOTSET": "sdk.definitions._internal.types",
        "import_string": "sdk.module_loading",
        "mask_secret": "sdk.log",
        "poke_mode_only": "sdk.bases.sensor",
        "EventsTimetable": "timetables.events",  # 3.2 and 3.3 can't serialize the SDK's.
        "Model": "sdk.definitions.asset",
        "context_to_airflow_vars": "sdk.execution_time.context",
    },
    2: {
        "Dataset": "datasets",
        "XComArg": "models.xcom_arg",
        "Param": "models.param",
        "conf": "configuration",
        "get_current_context": "operators.python",
        "BaseSensorOperator": "sensors.base",
        "get_parsing_context": "utils.dag_parsing_context",
    },
}
_SDK_EXCEPTIONS = {
    *("AirflowException", "AirflowFailException", "AirflowSkipException", "AirflowSensorTimeout", "AirflowTaskTimeout"),
    *("AirflowNotFoundException", "AirflowRescheduleException", "ParamValidationError", "TaskDeferred", "XComNotFound"),
    *("TaskDeferralError", "TaskNotFound", "DuplicateTaskIdFound"),
}
#: Airflow 3.1 has the class, and its deadlines refuse it.
_UNUSABLE = ("airflow.sdk.definitions.deadline", "SyncCallback")
# Airflow 1.10 had names in these packages themselves.
_PACKAGES = ("airflow.operators", "airflow.sensors", "airflow.operators.sensors")
# Modules that are used whole, by version.
_MODULES = {
    "timezone": {3: "airflow.sdk", 2: "airflow.utils"},
    "macros": {3: "airflow.sdk", 2: "airflow"},
    "exceptions": {3: "airflow", 2: "airflow"},
}


def is_known(module: str, name: str) -> bool:
    """Whether `from module import name` is a class or a function that `import_for` can place, rather than a module."""
    if retired.is_provider_module(module):
        return name[:1].isupper() or name in import_paths.PATHS.get(module, ())
    if name == "dag" and module == "airflow.models":
        return False
    if module.startswith("flownb"):
        return name in import_paths.NAMES or name in _SDK_EXCEPTIONS
    return name in import_paths.PATHS.get(module, ()) or (
        name[:1].isupper() and (name in import_paths.NAMES or module in import_paths.MIRRORS)
    )


def is_strange(module: str, name: str) -> bool:
    """Whether it is one of Airflow's internals, of which flownb knows nothing."""
    is_module = f"{module}.{name}" in import_paths.MODULES or module in import_paths.MIRRORS
    path = f"{module}.{name}"
    return not (is_known(module, name) or is_module or releases_with(path) or retired.is_provider_module(path))


def is_gone(module: str, name: str, target: Target) -> bool:
    """Whether `from module import name`, left as it is, is known to fail on a release of the target."""
    path = f"{module}.{name}"
    if module.startswith(retired.PROVIDERS) and retired.successor(module, name)[:2] != (module, name):
        return True
    return bool(target.lacking(path)) or (not target.has(path) and detect.fails_on(path, target.version))


@functools.cache
def import_for(module: str, name: str, target: Target) -> tuple[str, str] | None:
    """What to import in place of `from module import name`. None if no spelling works on all of the target.

    >>> [import_for("flownb", "TriggerRule", Target.named(version))[0] for version in (3, "3.1")]
    ['airflow.utils.trigger_rule', 'airflow.sdk']
    """
    found = _newest_spelling(module, name, target.version)
    if not (found and target.lacking(".".join(found))):
        return found
    module, name = found
    older = (each for each in _modules_with(module, name) if target.has(f"{each}.{name}") and (each, name) != _UNUSABLE)
    return next(((each, name) for each in older), None)


def releases_for(module: str, name: str, version: int) -> list[str]:
    """The releases of a major version that have this under some spelling."""
    return [each for each in Target.named(version).releases if import_for(module, name, Target((each,)))]


def _modules_with(module: str, name: str) -> list[str]:
    """The modules that have the same thing as `module` under this name, in some release. The newer come first."""
    mirrors = import_paths.MIRRORS
    found = [path for path, names in import_paths.PATHS.items() if name in names]
    found += [path for path in mirrors if mirrors[path] == mirrors.get(module)]
    found += [path.rpartition(".")[0] for path in mirrors if mirrors[path] == mirrors.get(f"{module}.{name}")]
    found += [f"airflow.{_PREFERRED[2][name]}"] if name in _PREFERRED[2] else []
    return sorted(found, key=lambda path: (not path.startswith(("airflow.sdk", _STANDARD)), path == "airflow"))


def _newest_spelling(module: str, name: str, version: int) -> tuple[str, str] | None:
    """For the newest release of a major version, which may itself turn out to lack it."""
    has_sdk = DIALECTS[version].task_sdk
    if module.startswith("airflow.kubernetes."):
        return module.replace("airflow.", "airflow.providers.cncf.", 1), name
    if module == "flownb" and name in ("DagRun", "TaskInstance"):  # In annotations.
        return "airflow.models", name
    if name == "TemporaryDirectory":
        return "tempfile", name
    if name == "PapermillOperator":
        return "airflow.providers.papermill.operators.papermill", name
    if retired.is_provider_module(module) and name not in import_paths.PATHS.get(module, ()):
        return retired.successor(module, name)[:2]
    if module in ("airflow.operators", "airflow.hooks", "airflow.sensors") and retired.is_retired(name):
        return retired.successor(module, name)[:2]
    if name in _SDK_EXCEPTIONS or module.endswith(".exceptions"):
        return "airflow.sdk.exceptions" if has_sdk and name in _SDK_EXCEPTIONS else "airflow.exceptions", name
    if module.endswith((".utils.timezone", ".sdk.timezone")):
        return f"{_MODULES['timezone'][version]}.timezone", name
    if name in _MODULES and f"{module}.{name}" in import_paths.MIRRORS:
        return _MODULES[name][version], name
    if not is_known(module, name) or name not in import_paths.NAMES:
        only_3 = module.startswith(("airflow.sdk", _STANDARD))
        return None if module.startswith("flownb") or (only_3 and not has_sdk) else (module, name)
    name = _RENAMED[version].get(name, name)
    if preferred := _PREFERRED[version].get(name):
        return f"airflow.{preferred}", name
    found = [path for path, names in import_paths.PATHS.items() if name in names and "common.compat" not in path]
    if has_sdk:
        found.sort(key=lambda path: (path != "airflow.sdk", not path.startswith(_STANDARD)))
    else:
        newer = ("airflow.sdk", _STANDARD, "airflow.partition_mappers", "airflow.timetables.assets")
        found = [path for path in found if not path.startswith(newer) and path not in _PACKAGES]
    return (found[0], name) if found else None
