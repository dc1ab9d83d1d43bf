"""What a pod's status says about its job, whose container is the first."""

from __future__ import annotations

from typing import Any

_IMAGE_REASONS = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}
_CONTAINER_REASONS = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}


def is_running(pod: Any) -> bool:
    return any(each.name == pod.spec.containers[0].name and each.state.running for each in _containers(pod))


def failure(pod: Any) -> str | None:
    """Why its container has ended or will never start, to follow the pod's name."""
    own = next((each for each in _containers(pod) if each.name == pod.spec.containers[0].name), None)
    for container in _containers(pod):
        waiting = container.state.waiting
        if waiting and waiting.reason in _IMAGE_REASONS and not is_running(pod):
            return (
                f"can't pull the image {container.image}: {waiting.message or waiting.reason}. "
                "Check its name, and the pod's image_pull_secrets."
            )
        if waiting and waiting.reason in _CONTAINER_REASONS and not is_running(pod):
            return f"can't start its container {container.name}: {waiting.message or waiting.reason}."
    ended = own and own.state.terminated
    if not ended and pod.status.phase not in ("Failed", "Succeeded"):
        return None
    if pod.status.reason == "Evicted" or _condition(pod, "DisruptionTarget", "True"):
        return f"was evicted: {pod.status.message or _condition(pod, 'DisruptionTarget', 'True')}"
    if pod.status.reason:
        return f"failed ({pod.status.reason}): {pod.status.message}"
    for container in _containers(pod):
        if (end := container.state.terminated) and end.reason == "OOMKilled":
            return f"ran out of memory in {container.name} (OOMKilled). Raise its memory limit with pod_override."
    if pod.metadata.deletion_timestamp:
        return "was deleted."
    ends = [(each.name, each.state.terminated) for each in _containers(pod) if each.state.terminated]
    name, end = (
        (own.name, ended) if own and ended else max(ends, key=lambda pair: pair[1].exit_code, default=("", None))
    )
    if not end:
        return f"has ended ({pod.status.phase})."
    said = (end.message or "").strip()
    advice = ""
    if end.reason in ("StartError", "ContainerCannotRun") or "No module named" in said:
        advice = ' Its image needs `python` on its PATH, with flownb installed: pip install "flownb[kubernetes]"'
    return f"ended: {name} exited with status {end.exit_code}. {said}{advice}".strip()


def delay(pod: Any) -> str:
    """Why it has not started, to follow the pod's name."""
    if reason := _condition(pod, "PodScheduled", "False"):
        return f"is not scheduled: {reason}"
    reasons = (each.state.waiting.reason for each in _containers(pod) if each.state.waiting)
    return f"is starting ({next(reasons, pod.status.phase)})."


def _containers(pod: Any) -> list[Any]:
    return [*(pod.status.init_container_statuses or ()), *(pod.status.container_statuses or ())]


def _condition(pod: Any, kind: str, status: str) -> str | None:
    found = (each for each in pod.status.conditions or () if (each.type, each.status) == (kind, status))
    return next((each.message or each.reason or kind for each in found), None)
