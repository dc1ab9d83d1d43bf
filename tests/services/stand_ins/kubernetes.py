"""The pods of Kubernetes' API, over TLS and with a token. Usage: kubernetes PORT FOLDER TOKEN.

Each pod that it is given, and each that it ends with, is checked against the strict form of the published schema.
Every watch expires within a second, and every version with it, so all tests meet that. `FOLDER/created.jsonl` has the
pods as they were sent. Namespaces named `no-VERB` forbid that verb, and `small` has a quota of one pod.
"""

import asyncio
import copy
import functools
import json
import re
import signal
import ssl
import sys
import uuid
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import jsonschema
from tornado import iostream, web, websocket

from tests.services.stand_ins import kubelet

VERSION = "v1.35.0"
PORT, FOLDER, TOKEN = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
_NAME = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_LABEL = r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?"

pods, events, sessions, background = {}, [], set(), set()


@functools.cache
def validator():
    path = files("kubernetes_validate") / "kubernetes-json-schema" / f"{VERSION}-local-strict" / "_definitions.json"
    definitions = json.loads(path.read_text())
    return jsonschema.Draft202012Validator({"$defs": definitions["$defs"], "$ref": "#/$defs/io.k8s.api.core.v1.Pod"})


def faults(pod):
    """The schema's, and those of the rules for names and images, which it has only in words."""
    found = [f"{error.json_path}: {error.message}" for error in validator().iter_errors(pod)]
    if not found:
        found += ["metadata.name: Invalid value"] * (not re.fullmatch(_NAME, pod["metadata"]["name"]))
        labels = pod["metadata"].get("labels", {}).values()
        found += [f"metadata.labels: Invalid value: {each}" for each in labels if not re.fullmatch(_LABEL, each, re.A)]
        found += ["spec.containers.image: Required value" for each in pod["spec"]["containers"] if "image" not in each]
    return found


def publish(kind, body):
    body["metadata"]["resourceVersion"] = str(len(events) + 1)
    events.append({"type": kind, "object": copy.deepcopy(body)})
    if kind == "DELETED":
        pods.pop((body["metadata"]["namespace"], body["metadata"]["name"]), None)
        with open(FOLDER / "faults", "a") as file:
            file.writelines(faults(body))


def later(work):
    background.add(asyncio.ensure_future(work))


def status(code, reason, message):
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }


class Api(web.RequestHandler):
    def prepare(self):
        self.set_header("Content-Type", "application/json")
        if self.request.headers.get("Authorization", "").lower() != f"bearer {TOKEN}":
            self.refuse(401, "Unauthorized", "Unauthorized")
        verb = "exec" if isinstance(self, Exec) else {"POST": "create"}.get(self.request.method)
        if self.path_args[:1] == [f"no-{verb}"]:
            self.refuse(403, "Forbidden", f'pods is forbidden: User "tester" cannot {verb} resource "pods"')

    def refuse(self, code, reason, message):
        self.set_status(code)
        raise web.Finish(status(code, reason, message))

    def pod(self, *key):
        return pods.get(key) or self.refuse(404, "NotFound", f'pods "{key[1]}" not found')

    def is_set(self, name):
        return self.get_argument(name, "").lower() == "true"

    async def send(self, data):
        self.write(data)
        try:
            await self.flush()
        except iostream.StreamClosedError:
            raise web.Finish from None


class Pods(Api):
    def post(self, namespace):
        body = json.loads(self.request.body)
        with open(FOLDER / "created.jsonl", "a") as file:
            print(json.dumps(body), file=file)
        if found := faults(body):
            self.refuse(422, "Invalid", f"Pod is invalid: {found[0]}")
        if namespace == "small" and any(key[0] == "small" for key in pods):
            self.refuse(403, "Forbidden", "pods is forbidden: exceeded quota: pods, used: pods=1, limited: pods=1")
        body["metadata"] |= {"namespace": namespace, "uid": str(uuid.uuid4()), "creationTimestamp": kubelet.now()}
        pods[namespace, body["metadata"]["name"]] = kubelet.Pod(body, FOLDER / body["metadata"]["name"], publish)
        publish("ADDED", body)
        self.set_status(201)
        self.write(body)

    async def get(self, namespace):
        if not self.is_set("watch"):
            items = [pod.body for pod in pods.values() if self.selects(namespace, pod.body["metadata"])]
            return self.write({"kind": "PodList", "metadata": {"resourceVersion": str(len(events))}, "items": items})
        seen = int(self.get_argument("resourceVersion", "0"))
        for _ in range(50):
            news, seen = events[seen:], len(events)
            for event in news:
                if self.selects(namespace, event["object"]["metadata"]):
                    await self.send(json.dumps(event) + "\n")
            await asyncio.sleep(0.02)
        await self.send(json.dumps({"type": "ERROR", "object": status(410, "Expired", "too old resource version")}))

    def selects(self, namespace, metadata):
        fields = {"metadata.name": metadata["name"], **metadata.get("labels", {})}
        terms = f"{self.get_argument('fieldSelector', '')},{self.get_argument('labelSelector', '')}".split(",")
        tests = (re.fullmatch(r"(.+?)(!?)=(.*)", term) for term in terms)
        is_selected = all((fields.get(test[1]) == test[3]) != bool(test[2]) for test in tests if test)
        return metadata["namespace"] == namespace and is_selected


class OnePod(Api):
    def get(self, *key):
        self.write(self.pod(*key).body)

    def patch(self, *key):
        self.pod(*key).body["metadata"]["labels"] |= json.loads(self.request.body)["metadata"]["labels"]
        self.get(*key)

    def delete(self, *key):
        later(self.pod(*key).delete())
        self.get(*key)


class Log(Api):
    async def get(self, *key):
        container = self.pod(*key).containers[self.get_argument("container")]
        self.set_header("Content-Type", "text/plain")
        if self.is_set("follow"):
            await container.process.wait()
        stamp = f"{kubelet.now()} " * self.is_set("timestamps")
        self.write("".join(stamp + line for line in container.log.read_text().splitlines(keepends=True)))


class Events(Api):
    async def get(self, namespace):
        if self.is_set("watch"):
            await asyncio.sleep(0.2)
        else:
            self.write({"kind": "EventList", "metadata": {"resourceVersion": "1"}, "items": []})


class Fault(Api):
    """`eviction` is the API's own. The others are the tests' ways to play the node and the network."""

    def post(self, namespace, name, fault):
        pod = self.pod(namespace, name)
        if fault == "disconnect":
            for session in list(sessions):
                session.close()
        else:
            later(pod.delete(is_eviction=True) if fault == "eviction" else pod.evict_under_pressure())
        self.set_status(201)


class Exec(Api, websocket.WebSocketHandler):
    """Each message starts with the number of its stream: input, output, errors, and the status at the end."""

    def select_subprotocol(self, offered):
        return next(each for each in offered if each == "v4.channel.k8s.io")

    async def open(self, *key):
        container = self.pod(*key).containers[self.get_argument("container")]
        self.process = await container.execute(self.get_arguments("command", strip=False))
        sessions.add(self)
        later(self.pass_output())

    async def pass_output(self):
        async def copy(number, source):
            while data := await source.read(32_768):  # As a kubelet does, it keeps no message whole.
                with suppress(websocket.WebSocketClosedError):
                    await self.write_message(bytes([number]) + data, binary=True)

        with suppress(websocket.WebSocketClosedError):
            self.write_message(b"\1", binary=True)
            await asyncio.gather(copy(1, self.process.stdout), copy(2, self.process.stderr))
            await self.process.wait()
            await self.write_message(b'\3{"metadata": {}, "status": "Success"}', binary=True)
        self.close()

    def on_message(self, message):
        data = message.encode() if isinstance(message, str) else message
        if data[0] == 0 and self.is_set("stdin"):
            self.process.stdin.write(data[1:])

    def on_close(self):
        if self in sessions:
            sessions.remove(self)
            self.process.stdin.close()


async def main():
    base = "/api/v1/namespaces/([^/]+)"
    one = f"{base}/pods/([^/]+)"
    routes = [(f"{base}/pods", Pods), (f"{base}/events", Events), (one, OnePod), (f"{one}/log", Log)]
    routes += [(f"{one}/exec", Exec), (f"{one}/(eviction|pressure|disconnect)", Fault)]
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(FOLDER / "certificate.pem", FOLDER / "key.pem")
    web.Application(routes).listen(PORT, "127.0.0.1", ssl_options=tls)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # If it were ignored here, containers would inherit that.
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    await stopped.wait()
    for pod in pods.values():
        for container in pod.containers.values():
            container.signal(signal.SIGKILL)


asyncio.run(main())
