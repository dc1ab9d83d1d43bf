"""A real IPython kernel, driven with the messages that JupyterLab sends.

with Kernel(tmp_path) as kernel:
    kernel.run("%load_ext flownb")
    kernel.run("%dag sales", cell="first")
    assert kernel.value("sales.dag_id") == "sales"
"""

import ast
import os
import re
import sys
import time
from dataclasses import dataclass, field
from textwrap import dedent

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

DEADLINE = 180
COLOURS = re.compile(r"\x1b\[[0-9;]*m")


@dataclass
class Reply:
    """What a cell showed: `text` has streams and plain-text displays, `error` the traceback."""

    text: str = ""
    error: str = ""
    number: int = 0
    displays: list = field(default_factory=list)
    messages: list = field(default_factory=list)


class Kernel:
    """A kernel of this Python, working in `folder`, with its store in `folder/home`."""

    def __init__(self, folder, **environment):
        self.folder = folder
        self.environment = {
            **os.environ,
            "FLOWNB_HOME": str(folder / "home"),
            "IPYTHONDIR": str(folder / "ipython"),
            "XDG_CONFIG_HOME": str(folder / "config"),
            **environment,
        }

    def __enter__(self):
        self.manager = KernelManager()
        launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        self.manager._kernel_spec = KernelSpec(argv=[*launch, "--HistoryManager.enabled=False"], language="python")
        self.manager.start_kernel(cwd=str(self.folder), env=self.environment)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(DEADLINE)
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def restart(self):
        self.__exit__()
        self.__enter__()

    def run(self, source, **options):
        """Run a cell that must succeed."""
        reply = self.attempt(source, **options)
        assert not reply.error, f"{reply.text}\n{reply.error}"
        return reply

    def fail(self, source, **options):
        """Run a cell that must fail, and return all that it showed."""
        reply = self.attempt(source, **options)
        assert reply.error, f"the cell succeeded:\n{reply.text}"
        return reply.text + reply.error

    def attempt(self, source, cell=None, deleted=(), typed=(), watch=None, metadata=None):
        """Run a cell. `cell` is its id, `deleted` the ids reported as deleted, `typed` the answers to prompts.

        `watch` is called with each message as it arrives. `metadata` takes the place of JupyterLab's.
        """
        content = {"code": dedent(source).strip("\n"), "silent": False, "allow_stdin": bool(typed)}
        metadata = metadata or ({"cellId": cell, "deletedCells": list(deleted)} if cell else {})
        request = self._send({**content, "stop_on_error": False}, metadata)
        reply = self._collect(request, list(typed), watch)
        outcome = self._answer(request)
        reply.number = outcome["execution_count"]
        if outcome["status"] != "ok":
            reply.error = reply.error or f"{outcome['ename']}: {outcome['evalue']}"
        pages = [each for each in outcome.get("payload", []) if each["source"] == "page"]
        reply.text += "".join(COLOURS.sub("", page["data"]["text/plain"]) for page in pages)
        return reply

    def value(self, expression):
        """The value of an expression whose repr is a literal. No cell is run for it."""
        request = self._send({"code": "", "silent": True, "user_expressions": {"it": f"repr(({expression}))"}}, {})
        self._collect(request)
        found = self._answer(request)["user_expressions"]["it"]
        assert found["status"] == "ok", COLOURS.sub("", "\n".join(found["traceback"]))
        return ast.literal_eval(ast.literal_eval(found["data"]["text/plain"]))

    def timed(self, source, metadata):
        """Seconds from a request such as JupyterLab's until the kernel is idle. The cell must succeed."""
        start = time.perf_counter()
        request = self._send({"code": source, "silent": False, "allow_stdin": True}, metadata)
        reply = self._collect(request)
        seconds = time.perf_counter() - start
        assert self._answer(request)["status"] == "ok", reply.error
        return seconds, reply

    def silently(self, metadata):
        """What the kernel sends in answer to a silent request, such as our extension makes."""
        request = self._send({"code": "pass", "silent": True, "allow_stdin": True}, metadata)
        reply = self._collect(request)
        self._answer(request)
        return reply

    def complete(self, source):
        """What Tab offers at the end of `source`."""
        return self._answer(self.client.complete(source))["matches"]

    def _send(self, content, metadata):
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def _answer(self, request):
        while True:
            message = self.client.get_shell_msg(timeout=DEADLINE)
            if message["parent_header"].get("msg_id") == request:
                return message["content"]

    def _collect(self, request, answers=(), watch=None):
        reply = Reply()
        while True:
            while answers and not self.client.iopub_channel.socket.poll(20):
                if self.client.stdin_channel.msg_ready():
                    self.client.get_stdin_msg()
                    self.client.input(answers.pop(0))
            message = self.client.get_iopub_msg(timeout=DEADLINE)
            if message["parent_header"].get("msg_id") != request:
                continue
            reply.messages.append(message)
            if watch:
                watch(message)
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                reply.text += COLOURS.sub("", content["text"])
            elif kind in ("display_data", "execute_result"):
                reply.displays.append(content["data"])
                reply.text += content["data"].get("text/plain", "") + "\n"
            elif kind == "error":
                reply.error += COLOURS.sub("", "\n".join(content["traceback"])) or content["ename"]
            elif kind == "status" and content["execution_state"] == "idle":
                return reply
