"""A container as a process with a network, process ids and a folder of its own. Its image is this Python."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
#: The providers' decorators write there, and two containers must not share them.
_OWN_FILES = "/tmp/script"


class Container:
    def __init__(self, image, folder, env, mounts=None):
        """`mounts` maps paths in commands to folders. An image called `bare` is a Python with no packages."""
        self.folder, self.log = folder, folder / "log"
        folder.mkdir(parents=True)
        self.log.touch()
        self._paths = {_OWN_FILES: str(folder / "script"), **(mounts or {})}
        python = Path(os.path.realpath(sys.executable) if image == "bare" else sys.executable)
        self._env = {"PATH": f"{python.parent}:/usr/bin:/bin", "HOME": str(folder), "TMPDIR": str(folder), **env}
        self.process = None

    def path(self, text):
        for inside, outside in self._paths.items():
            text = text.replace(inside, outside)
        return text

    async def start(self, command):
        with open(self.log, "w") as log:
            self.process = await self._spawn(_ISOLATED, command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        while self.process.returncode is None and not self.processes():
            await asyncio.sleep(0.01)

    async def execute(self, command):
        enter = ["nsenter", f"--target={self.processes()[0].pid}", "--user", "--preserve-credentials", "--net", "--pid"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return await self._spawn([*enter, "--mount", f"--wd={self.folder}"], command, **pipes)

    def processes(self):
        """Its main process first."""
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def memory(self):
        with suppress(psutil.Error):
            return sum(each.memory_info().rss for each in self.processes())
        return 0

    def signal(self, number):
        with suppress(psutil.Error, IndexError):
            self.processes()[0].send_signal(number)

    async def _spawn(self, prefix, command, **streams):
        words = [*prefix, *map(self.path, command)]
        return await asyncio.create_subprocess_exec(*words, cwd=self.folder, env=self._env, **streams)
