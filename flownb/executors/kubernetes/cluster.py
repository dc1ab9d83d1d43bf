"""The cluster of the user's kubeconfig, and the pod of one job."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

from kubernetes import client, config, watch
from kubernetes.stream import stream

from flownb import project
from flownb.executors.kubernetes import diagnosis, manifest
from flownb.executors.remote import link
from flownb.executors.remote.executor import seconds_setting
from flownb.executors.worker.protocol import WorkerLost
from flownb.model.errors import FlownbError
from flownb.model.tasks.operator import BaseOperator

_SECONDS = 15
_SECONDS_TO_WATCH = 60
_RIGHTS = "flownb needs to create, list, watch and delete pods, and to create and get pods/exec."


class KubernetesCluster:
    shares_machine = False

    def __init__(self) -> None:
        self._image = str(project.setting("kubernetes_image") or "").strip()
        if not self._image:
            raise FlownbError(
                'The kubernetes executor needs an image that has this Python and "flownb[kubernetes]". Set '
                "FLOWNB_KUBERNETES_IMAGE, or kubernetes_image under [tool.flownb] in pyproject.toml."
            )
        self.start_timeout = seconds_setting("kubernetes_start_timeout", 300, least=1)
        file, context = os.environ.get("KUBECONFIG") or "~/.kube/config", project.setting("kubernetes_context")
        self._configuration: Any = client.Configuration()
        try:
            config.load_kube_config(file, context, self._configuration)
            contexts, current = config.list_kube_config_contexts(file)
        except Exception as error:
            # A parser's message quotes the file, which holds keys.
            reason = error if isinstance(error, config.ConfigException) else type(error).__name__
            raise FlownbError(f"The kubeconfig {file} can't be used: {reason} Set KUBECONFIG to one.") from None
        self._configuration.retries = 0
        chosen = next((each for each in contexts if each["name"] == context), current)["context"]
        self._namespace = str(project.setting("kubernetes_namespace") or chosen.get("namespace") or "default")
        try:
            self.api().list_namespaced_pod(self._namespace, limit=1, _request_timeout=_SECONDS)
        except Exception as error:
            raise FlownbError(f"Kubernetes at {self._configuration.host} can't be used: {_said(error)}") from None

    def api(self) -> Any:
        """A new one each time, since an exec takes its client over."""
        return client.CoreV1Api(client.ApiClient(self._configuration))

    def request(self, name: str, task: BaseOperator) -> _Pod:
        return _Pod(self, name, manifest.for_job(name, task, self._image, self._namespace))


class _Pod:
    def __init__(self, cluster: KubernetesCluster, job: str, body: manifest.Manifest) -> None:
        self._cluster, self._job, self._body, self._api = cluster, job, body, cluster.api()
        self._name, self._namespace = body["metadata"]["name"], body["metadata"]["namespace"]
        self._deadline = time.monotonic() + cluster.start_timeout
        #: As it was last seen. None until it is made.
        self._pod: Any = None
        self._socket: Any = None
        self._is_gone = self._is_closed = False
        self._delay, self._next_try = "", 0.0
        self._is_running = threading.Event()

    def check(self, is_served: bool) -> str | None:
        if self._pod is None and time.monotonic() >= self._next_try:
            self._create()
        if self._pod and (failure := diagnosis.failure(self._pod) or (self._is_gone and "was deleted.")):
            raise WorkerLost(f"The pod {self._name} {failure}")
        if is_served:
            return None
        delay = f"The pod {self._name} {self._delay or diagnosis.delay(self._pod)}"
        if time.monotonic() > self._deadline:
            raise WorkerLost(
                f"{delay}\nIt did not start within {self._cluster.start_timeout:g} s (kubernetes_start_timeout)."
            )
        return delay

    def _create(self) -> None:
        try:
            self._pod = self._api.create_namespaced_pod(self._namespace, self._body, _request_timeout=_SECONDS)
        except ValueError as error:
            raise WorkerLost(f"The pod {self._name} is not valid: {error}") from None
        except client.ApiException as error:
            if error.status == 409:  # An earlier request got through, and its answer did not.
                self._pod = self._api.read_namespaced_pod(self._name, self._namespace, _request_timeout=_SECONDS)
            elif error.status in (429, 500, 502, 503, 504) or "exceeded quota" in _said(error):
                self._delay, self._next_try = f"can't be made yet: {_said(error)}", time.monotonic() + 2
                return
            else:
                raise WorkerLost(f"Kubernetes refused the pod {self._name}: {_said(error)}") from None
        self._delay = ""
        threading.Thread(target=self._watch, name=f"flownb {self._name}", daemon=True).start()

    def _watch(self) -> None:
        """A watch may expire or break at any time, so each begins with a list."""
        pods, only = self._api.list_namespaced_pod, {"field_selector": f"metadata.name={self._name}"}
        while not (self._is_gone or self._is_closed):
            with suppress(Exception):
                listed = pods(self._namespace, _request_timeout=_SECONDS, **only)
                self._see(listed.items[0] if listed.items else self._pod, is_gone=not listed.items)
                since = {"resource_version": listed.metadata.resource_version, "timeout_seconds": _SECONDS_TO_WATCH}
                timeout = _SECONDS_TO_WATCH + _SECONDS
                for event in watch.Watch().stream(pods, self._namespace, _request_timeout=timeout, **since, **only):
                    self._see(event["object"], is_gone=event["type"] == "DELETED")
                    if self._is_gone or self._is_closed:
                        return
            time.sleep(link.TICK)

    def _see(self, pod: Any, is_gone: bool) -> None:
        self._pod, self._is_gone = pod, is_gone
        if diagnosis.is_running(pod):
            self._is_running.set()

    def listen(self) -> Generator[bytes, None, None]:
        yield b""
        if not self._is_running.wait(link.TICK):
            return
        with closing(self._exec()) as socket:
            self._socket, buffer = socket, bytearray()
            while message := socket.recv():
                if message[0] == 1 and message[1:]:  # The first byte is the stream's number.
                    socket.settimeout(2 * link.SECONDS_TO_RECONNECT)
                    buffer += message[1:]
                    yield from link.take_whole(buffer)

    def _exec(self) -> Any:
        streams = {"stdin": True, "stdout": True, "stderr": True, "_preload_content": False}
        where = {"container": self._body["spec"]["containers"][0]["name"], "namespace": self._namespace}
        execute, command = (
            self._cluster.api().connect_get_namespaced_pod_exec,
            [*manifest.PROGRAM, "connect", self._job],
        )
        try:
            socket = stream(execute, self._name, command=command, **where, **streams).sock
        except client.ApiException as error:
            reason = str(error.reason).partition(" -+-+- ")[0]  # Headers follow.
            if "403" in reason:
                raise WorkerLost(f"Kubernetes forbids an exec in the pod {self._name}. {_RIGHTS}") from None
            self._delay = f"runs, but can't be reached: {reason}"
            raise
        socket.settimeout(_SECONDS_TO_WATCH)
        return socket

    def put(self, name: str, message: bytes) -> bool:
        self._socket.send_binary(b"\0" + link.with_length(message))
        return True

    def close(self) -> None:
        self._is_closed = True
        self._api.delete_namespaced_pod(self._name, self._namespace, _request_timeout=_SECONDS)


def _said(error: Exception) -> str:
    """The server's own words, without the headers that the client adds."""
    if not isinstance(error, client.ApiException):
        return str(error)
    with suppress(TypeError, ValueError, KeyError):
        message = str(json.loads(error.body or "")["message"])
        return f"{message}. {_RIGHTS}" if " cannot " in message else message
    return f"{error.status} {error.reason}"
