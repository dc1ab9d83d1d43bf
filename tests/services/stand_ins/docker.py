"""As much of the Docker Engine API as running one container takes. Usage: docker PORT FOLDER."""

import asyncio
import base64
import io
import json
import struct
import sys
import tarfile
import uuid
from pathlib import Path

from tornado import web

from tests.services.stand_ins.containers import Container

PORT, FOLDER = int(sys.argv[1]), Path(sys.argv[2])
containers = {}


class Facts(web.RequestHandler):
    def get(self, what):
        self.write({"version": {"ApiVersion": "1.47"}, "_ping": "OK", "images/json": '[{"Id": "sha256:0"}]'}[what])


class Create(web.RequestHandler):
    def post(self):
        name, body = uuid.uuid4().hex, json.loads(self.request.body)
        env = dict(each.split("=", 1) for each in body["Env"])
        containers[name] = Container(body["Image"], FOLDER / name, env), body["Cmd"], asyncio.Event()
        self.set_status(201)
        self.write({"Id": name, "Warnings": []})


class Act(web.RequestHandler):
    async def post(self, name, action):
        container, command, started = containers[name]
        if action == "start":
            await container.start(command)
            started.set()
            self.set_status(204)
        elif action == "wait":
            self.write({"StatusCode": await container.process.wait()})
        else:
            stream = self.detach()
            await stream.write(b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
            await started.wait()
            await container.process.wait()
            output = container.log.read_bytes()
            await stream.write(struct.pack(">BxxxL", 1, len(output)) + output)
            stream.close()

    def get(self, name, action):
        if action == "json":
            return self.write({"Config": {"Tty": False}})
        path = Path(containers[name][0].path(self.get_argument("path")))
        stat = {"name": path.name, "size": path.stat().st_size}
        self.set_header("X-Docker-Container-Path-Stat", base64.b64encode(json.dumps(stat).encode()))
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
            tar.add(path, path.name)
        self.write(archive.getvalue())


async def main():
    routes = [(r"(?:/v[\d.]+)?/(version|_ping|images/json)", Facts), (r"/v[\d.]+/containers/create", Create)]
    routes += [(r"/v[\d.]+/containers/(\w+)/(start|wait|attach|json|archive)", Act)]
    web.Application(routes).listen(PORT, "127.0.0.1")
    await asyncio.Event().wait()


asyncio.run(main())
