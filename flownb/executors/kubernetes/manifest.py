"""A job's pod: the task's `pod_template_file`, then the settings, then its `pod_override`, as Airflow orders them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client

from flownb.model.errors import FlownbError
from flownb.model.tasks.operator import BaseOperator
from flownb.secrets import masking

Manifest = dict[str, Any]
PROGRAM = ["python", "-m", "flownb.executors.kubernetes.container"]
_KEYS = ("pod_override", "pod_template_file")
#: These lists are added to. Any other is replaced.
_EXTENDED = {"env", "envFrom", "ports", "volumeMounts", "volumeDevices", "volumes", "initContainers"}


def for_job(name: str, task: BaseOperator, image: str, namespace: str) -> Manifest:
    config = task.executor_config or {}
    if unknown := [key for key in config if key not in _KEYS]:
        raise FlownbError(f"On Kubernetes, executor_config takes {' and '.join(_KEYS)}, not {unknown[0]!r}.")
    labels = {"app.kubernetes.io/managed-by": "flownb", "flownb/dag": task.dag_id, "flownb/task": task.task_id}
    settings = {
        "metadata": {"namespace": namespace, "labels": {key: _label(text) for key, text in labels.items()}},
        "spec": {"containers": [{"name": "base", "image": image}]},
    }
    base = _merged(_template(config.get("pod_template_file")), settings)
    pod: Manifest = _merged(base, _override(config.get("pod_override")))
    _refuse_secrets(pod)
    pod |= {"apiVersion": "v1", "kind": "Pod"}
    readable = re.sub(r"[^a-z0-9]+", "-", f"flownb-{task.task_id.lower()}-")
    pod["metadata"]["name"] = readable[:48] + name[-12:]
    pod["spec"]["restartPolicy"] = "Never"
    # With that policy, the status has the last lines of a program that could not start.
    relay = {"command": PROGRAM, "args": ["serve", name], "terminationMessagePolicy": "FallbackToLogsOnError"}
    pod["spec"]["containers"][0] |= relay
    return pod


def _label(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "", text)[:63].strip("_.-")


def _template(path: str | None) -> Manifest:
    try:
        pod = yaml.safe_load(Path(path).read_bytes()) if path else {}
    except (OSError, yaml.YAMLError) as error:
        raise FlownbError(f"The pod_template_file {path} can't be read: {error}") from None
    if not isinstance(pod, dict):
        raise FlownbError(f"The pod_template_file {path} must hold a pod.")
    return pod


def _override(given: Any) -> Manifest:
    if given is None:
        return {}
    if not isinstance(given, client.V1Pod):
        raise FlownbError(f"As on Airflow, pod_override must be a V1Pod, not a {type(given).__name__}.")
    pod: Manifest = client.ApiClient().sanitize_for_serialization(given)
    spec = pod.get("spec", {})
    if fixed := sorted({"command", "args"}.intersection((spec.get("containers") or [{}])[0])):
        raise FlownbError(f"pod_override can't set {fixed[0]} of its first container, which runs the task.")
    if spec.get("restartPolicy", "Never") != "Never":
        raise FlownbError("pod_override can't set restart_policy, since a pod is one try. Give the task retries.")
    return pod


def _merged(base: Any, over: Any, key: str = "") -> Any:
    if isinstance(base, dict) and isinstance(over, dict) and key not in ("resources", "affinity", "securityContext"):
        return base | {name: _merged(base.get(name), value, name) for name, value in over.items()}
    if key == "containers" and base:
        pairs = [_merged(one, other) for one, other in zip(base, over, strict=False)]
        return [*pairs, *base[len(pairs) :], *over[len(pairs) :]]
    return [*(base or ()), *over] if key in _EXTENDED else over


def _refuse_secrets(pod: Manifest) -> None:
    """Whoever may list the namespace's pods can read them."""
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]
    variables = [variable for container in containers for variable in container.get("env", ())]
    named = [each["name"] for each in variables if masking.holds_secret(each["name"], each.get("value", ""))]
    known = masking.found_in(yaml.safe_dump(pod, width=1 << 30))
    if named or known:
        what = f"the value of {named[0]}" if named else f"a secret of {known[0]}"
        raise FlownbError(
            f"The pod's specification would show {what}. Keep it in a Kubernetes Secret, and name that with "
            "value_from. Connections and Variables reach the task without either."
        )
