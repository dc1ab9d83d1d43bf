"""Real Airflow's authoring classes, wherever the installed version keeps them."""

import functools
from importlib import import_module
from types import SimpleNamespace

from flownb.providers.runtime.patch_airflow import is_airflow_3

#: Each class, with its module in Airflow 3 and in Airflow 2.
_MODULES = {
    "DAG": ("sdk.definitions.dag", "models.dag"),
    "DagContext": ("sdk.definitions._internal.contextmanager", "models.dag"),
    "TaskGroupContext": ("sdk.definitions._internal.contextmanager", "utils.task_group"),
    "TaskGroup": ("sdk.definitions.taskgroup", "utils.task_group"),
    "MappedTaskGroup": ("sdk.definitions.taskgroup", "utils.task_group"),
    "DAGNode": ("sdk.definitions._internal.node", "models.taskmixin"),
    "BaseOperator": ("sdk.bases.operator", "models.baseoperator"),
    "MappedOperator": ("sdk.definitions.mappedoperator", "models.mappedoperator"),
}


@functools.cache
def classes() -> SimpleNamespace:
    index = 0 if is_airflow_3() else 1
    found = {name: getattr(import_module(f"airflow.{paths[index]}"), name) for name, paths in _MODULES.items()}
    return SimpleNamespace(**found)


def airflow_name(value: object) -> str | None:
    """The name of the nearest of Airflow's own classes that a value is an instance of."""
    return next((cls.__name__ for cls in type(value).__mro__ if str(cls.__module__).startswith("airflow.")), None)
