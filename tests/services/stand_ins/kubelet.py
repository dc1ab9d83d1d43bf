"""What a scheduler and a kubelet do with a pod. The one node has no labels, and can pull no image called missing."""

import asyncio
import copy
import signal
from contextlib import suppress
from datetime import UTC, datetime

from tests.services.stand_ins.containers import Container


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Pod:
    """`body` is its API object, and `publish` is told of each change to that."""

    def __init__(self, body, folder, publish):
        self.body, self._folder, self._publish = body, folder, publish
        self.containers = {}
        body["status"] = {"phase": "Pending", "conditions": []}
        self._life = asyncio.ensure_future(self._run())

    def _changed(self, **status):
        self.body["status"] |= status
        self._publish("MODIFIED", self.body)

    def _condition(self, kind, status, reason, message):
        found = {"type": kind, "status": status, "reason": reason, "message": message}
        self._changed(conditions=[*self.body["status"]["conditions"], found])

    async def _run(self):
        spec = self.body["spec"]
        if spec.get("nodeSelector"):
            message = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."
            return self._condition("PodScheduled", "False", "Unschedulable", message)
        fields = {
            "imageID": "",
            "ready": False,
            "restartCount": 0,
            "state": {"waiting": {"reason": "ContainerCreating"}},
        }
        statuses = [{"name": each["name"], "image": each["image"], **fields} for each in spec["containers"]]
        self._changed(containerStatuses=statuses, startTime=now())
        codes = await asyncio.gather(*map(self._run_container, spec["containers"], statuses))
        if None not in codes:
            self._changed(phase="Failed" if any(codes) or "reason" in self.body["status"] else "Succeeded")

    async def _run_container(self, spec, status):
        if spec["image"].startswith("missing"):
            status["state"] = {"waiting": {"reason": "ErrImagePull", "message": f"{spec['image']}: not found"}}
            return self._changed()
        mounts = {each["mountPath"]: self._volume(each["name"]) for each in spec.get("volumeMounts", ())}
        env = {each["name"]: each.get("value", "") for each in spec.get("env", ())}
        container = Container(spec["image"], self._folder / spec["name"], env, mounts)
        await container.start([*spec.get("command", ()), *spec.get("args", ())])
        self.containers[spec["name"]] = container
        status |= {"state": {"running": {"startedAt": now()}}, "ready": True}
        self._changed(phase="Running")
        limit = spec.get("resources", {}).get("limits", {}).get("memory")
        is_over = False
        while limit and container.process.returncode is None and not is_over:
            await asyncio.sleep(0.05)
            if is_over := container.memory() > int(limit.removesuffix("Mi")) << 20:
                container.signal(signal.SIGKILL)
        code = await container.process.wait()
        reason = "OOMKilled" if is_over else "Error" if code else "Completed"
        end = {"exitCode": 128 - code if code < 0 else code, "reason": reason, "finishedAt": now()}
        if code and spec.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            end["message"] = container.log.read_text()[-2048:]
        status |= {"state": {"terminated": end}, "ready": False}
        self._changed()
        return code

    def _volume(self, name):
        (self._folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return str(self._folder / "volumes" / name)

    async def _terminate(self):
        for number, grace in ((signal.SIGTERM, self.body["spec"].get("terminationGracePeriodSeconds", 30)), (9, 30)):
            for container in self.containers.values():
                container.signal(number)
            with suppress(TimeoutError):
                return await asyncio.wait_for(asyncio.shield(self._life), grace)

    async def delete(self, is_eviction=False):
        if is_eviction:
            self._condition("DisruptionTarget", "True", "EvictionByEvictionAPI", "Eviction API: evicting")
        self.body["metadata"]["deletionTimestamp"] = now()
        self._changed()
        await self._terminate()
        self._publish("DELETED", copy.deepcopy(self.body))

    async def evict_under_pressure(self):
        """The node kills it, and the object stays."""
        self.body["status"] |= {"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."}
        for container in self.containers.values():
            container.signal(signal.SIGKILL)
