"""Cluster policies: the functions of a project's `airflow_local_settings.py` that change or refuse its DAGs."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from flownb.compat.loader.project_modules import Project
    from flownb.model.workflow import Workflow

D = TypeVar("D", bound="Workflow")
_MODULE = "airflow_local_settings"


def applied(dags: list[D], project: Project) -> list[D]:
    """The DAGs after `dag_policy` and `task_policy`, without those that a policy skips."""
    if not any(os.access(f"{project.root}/{folder}/{_MODULE}.py", os.F_OK) for folder in ("config", "plugins")):
        return dags
    from flownb.compat import exceptions

    settings, kept = vars(importlib.import_module(_MODULE)), []
    for dag in dags:
        try:
            if "dag_policy" in settings:
                settings["dag_policy"](dag)
            for task in dag.tasks if "task_policy" in settings else ():
                settings["task_policy"](task)
        except vars(exceptions)["AirflowClusterPolicySkipDag"]:
            continue
        kept.append(dag)
    return kept
