"""Sends what a task's child programs print to its log, masked, as on Airflow.

They would otherwise write straight to the kernel's own stdout and stderr, and so into the saved notebook.
"""

from __future__ import annotations

import codecs
import functools
import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from flownb.engine.task.capture import Output, Stream
from flownb.model import runtime
from flownb.secrets.stream import MaskedStream

#: `Popen`'s argument for each stream, and its position.
_ARGUMENTS: dict[Stream, tuple[str, int]] = {"out": ("stdout", 4), "err": ("stderr", 5)}
_PIPE_SIZE = 1 << 20


class Pipe:
    """One stream of one program. A thread reads it for as long as the program, or any child of that, lives."""

    def __init__(self, output: Output, stream: Stream) -> None:
        self._output: Output | None = output
        self._stream = stream
        self._reading, self.writing = os.pipe()
        os.set_blocking(self._reading, False)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._later = MaskedStream()
        self._lock = threading.Lock()
        self.is_open = True
        output.pipes = (*(pipe for pipe in output.pipes if pipe.is_open), self)
        context = copy_context()  # Jupyter tells by it which cell to print in.
        threading.Thread(target=context.run, args=[self._follow], name="flownb program output", daemon=True).start()

    def drain(self) -> None:
        """Pass on what the program has printed so far."""
        with self._lock:
            if not self.is_open:
                return
            try:
                data = os.read(self._reading, _PIPE_SIZE)
            except BlockingIOError:
                return
            self.is_open = bool(data)
            text = self._decoder.decode(data, final=not data)
            if self._output and text:
                self._output.add(text, self._stream, from_program=True)
            elif not self._output:
                real = sys.__stdout__ if self._stream == "out" else sys.__stderr__
                print(self._later.add(text) if data else self._later.close(), end="", file=real, flush=True)

    def detach(self) -> None:
        """The task has ended. A program that outlives it, such as Spark's JVM, goes on to the process's own stream."""
        self.drain()
        with self._lock:
            self._output = None

    def _follow(self) -> None:
        readable = select.poll()
        readable.register(self._reading)
        while self.is_open:
            readable.poll()
            self.drain()
        os.close(self._reading)


def _output() -> Output | None:
    running: Any = runtime.in_this_thread() if runtime.in_flight else None
    return running.output if running else None


def redirect() -> None:
    """From now on, a program that a task starts without saying where its output goes prints to the task's log."""
    start: Callable[..., None] = subprocess.Popen.__init__
    system = os.system

    @functools.wraps(start)
    def start_with_pipes(process: Any, *args: Any, **kwargs: Any) -> None:
        output = _output()
        pipes = {
            name: Pipe(output, stream)
            for stream, (name, position) in _ARGUMENTS.items()
            if output and len(args) <= position and kwargs.get(name) is None
        }
        try:
            start(process, *args, **kwargs | {name: pipe.writing for name, pipe in pipes.items()})
        finally:
            for pipe in pipes.values():
                os.close(pipe.writing)

    @functools.wraps(system)
    def system_with_pipes(command: Any) -> int:
        if not _output():
            return system(command)
        code = subprocess.call(os.fspath(command), shell=True, close_fds=False)
        return code << 8 if code >= 0 else -code  # The wait status, which is what os.system gives.

    subprocess.Popen.__init__ = start_with_pipes  # type: ignore[method-assign, assignment]
    os.system = system_with_pipes
