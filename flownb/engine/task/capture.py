"""Sends what a task prints or logs to that task's log, while other threads print as usual."""

from __future__ import annotations

import logging
import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, Literal, TextIO

from flownb.engine.protocols import Write
from flownb.engine.task import exported
from flownb.model import runtime
from flownb.secrets.masking import mask
from flownb.secrets.stream import MaskedStream

Stream = Literal["out", "err"]
#: So many texts within so many seconds are a flood.
_FLOOD, _FLOOD_SECONDS = 200, 0.5
_BATCH_SECONDS = 0.05


class Output:
    """One try's output. Text is passed on in whole lines, so that a secret printed in pieces is still masked.

    With `may_batch`, a flood of text is passed on every few hundredths of a second, since each passing is costly.
    """

    __slots__ = ("_batch", "_count", "_last", "_lock", "_since", "_streams", "pipes", "write")

    def __init__(self, write: Write, may_batch: bool = False) -> None:
        self.write = write
        #: A `programs.Pipe` for each stream of each program that the task has started.
        self.pipes: tuple[Any, ...] = ()
        self._streams: dict[Stream, MaskedStream] = {}
        self._last: Stream = "out"
        self._lock = threading.RLock()
        #: What has come on the last stream during a flood. Only `_pass_on` takes from it.
        self._batch: list[str] | None = None
        #: How many texts have come since when.
        self._count, self._since = 0, 0.0 if may_batch else -math.inf

    def add(self, text: str, stream: Stream, from_program: bool = False) -> None:
        if self.pipes and not from_program:
            for pipe in self.pipes:  # What a program has printed by now comes first.
                pipe.drain()
        if (batch := self._batch) is not None and stream == self._last:
            batch.append(text)
            if self._batch is not batch:  # The flood ended just now, in another thread.
                self._pass_on(batch)
            return
        with self._lock:
            if stream != self._last:
                self._end_batch()
                self.flush()
                self._last = stream
            self._pass_on([text])
            self._count += 1
            if self._count >= _FLOOD and self._since >= 0:
                self._notice_flood()

    def _notice_flood(self) -> None:
        now = time.monotonic()
        if now - self._since < _FLOOD_SECONDS and self._batch is None:
            self._batch = []
            context = copy_context()  # Jupyter tells by it which cell to print in.
            threading.Thread(
                target=context.run, args=[self._drain, self._batch], name="flownb output", daemon=True
            ).start()
        self._count, self._since = 0, now

    def _drain(self, batch: list[str]) -> None:
        while self._batch is batch:
            time.sleep(_BATCH_SECONDS)
            with self._lock:
                if self._batch is batch:
                    self._pass_on(batch) if batch else self._end_batch()

    def _end_batch(self) -> None:
        batch, self._batch = self._batch, None
        if batch:
            self._pass_on(batch)

    def _pass_on(self, texts: list[str]) -> None:
        """Empties `texts`, to which another thread may be adding."""
        with self._lock:
            count, stream = len(texts), self._last
            text, texts[:count] = "".join(texts[:count]), []
            if stream not in self._streams:
                self._streams[stream] = MaskedStream()
            if lines := self._streams[stream].add(text):
                self.write(lines, stream)

    def flush(self) -> None:
        """Pass on an unfinished line, but for an end that may be the start of a secret."""
        if self._batch is None and (masked := self._streams.get(self._last)):
            with self._lock:
                if text := masked.flush():
                    self.write(text, self._last)

    def close(self) -> None:
        """Pass on all the rest: the task has no more to say."""
        for pipe in self.pipes:
            pipe.detach()
        if self._streams:
            with self._lock:
                self._end_batch()
                for stream, masked in list(self._streams.items()):
                    if text := masked.close():
                        self.write(text, stream)

    def remark(self, text: str) -> None:
        """Add a line of our own to the log, without echoing it."""
        self.close()
        self.write(mask(text) + "\n", "log")


current: ContextVar[Output | None] = ContextVar("output", default=None)


def _target() -> Output | None:
    """A thread that no running task has started is taken to work for the task on the main thread, if there is one."""
    found = current.get()
    if found is None and runtime.in_flight:
        thread = threading.current_thread()
        tries: list[Any] = list(runtime.in_flight)
        owners = [each for each in tries if thread in each.threads] or [each for each in tries if each.in_foreground]
        return owners[-1].output if owners else None
    return found


class _Router:
    """Stands in for sys.stdout or sys.stderr."""

    def __init__(self, original: TextIO, stream: Stream) -> None:
        self.original = original
        self._stream = stream

    def write(self, text: str) -> int:
        output = current.get() or _target()
        if output is None or not isinstance(text, str):
            return self.original.write(text)
        output.add(text, self._stream)
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        if output := _target():
            output.flush()
        self.original.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)


def echo(text: str, stream: Stream) -> None:
    """Write to the real stdout or stderr, past any capture."""
    target = sys.stdout if stream == "out" else sys.stderr
    while isinstance(target, _Router):
        target = target.original
    target.write(text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if output := _target():
            output.add(self.format(record) + "\n", "err" if record.levelno >= logging.WARNING else "out")
        elif logging.lastResort and record.levelno >= logging.WARNING and logging.root.handlers == [self]:
            logging.lastResort.handle(record)


def _outside_tasks(record: logging.LogRecord) -> bool:
    """Keeps the user's console handlers from repeating a task's records, unmasked."""
    return _target() is None


class _Session:
    """What is changed in the process while tasks may run: stdout, stderr, logging and the `AIRFLOW_CTX_*` variables."""

    def __init__(self) -> None:
        self._handler = _Handler()
        self._handler.setFormatter(logging.Formatter("%(levelname)s - %(message)s"))
        self._lock = threading.Lock()
        self._users = 0
        self._saved_level = logging.WARNING

    @contextmanager
    def open(self) -> Iterator[None]:
        """Route output for as long as tasks may run. Sessions nest and overlap; the last to end puts all back."""
        with self._lock:
            self._users += 1
            self._install()
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()

    def _install(self) -> None:
        if not isinstance(sys.stdout, _Router):
            sys.stdout = _Router(sys.stdout, "out")
        if not isinstance(sys.stderr, _Router):
            sys.stderr = _Router(sys.stderr, "err")
        if self._handler not in logging.root.handlers:
            self._saved_level = logging.root.level
            for console in _consoles():
                console.addFilter(_outside_tasks)
            logging.root.addHandler(self._handler)
            if self._saved_level > logging.INFO:
                logging.root.setLevel(logging.INFO)

    def _restore(self) -> None:
        if isinstance(sys.stdout, _Router):
            sys.stdout = sys.stdout.original
        if isinstance(sys.stderr, _Router):
            sys.stderr = sys.stderr.original
        logging.root.removeHandler(self._handler)
        if self._saved_level > logging.root.level == logging.INFO:
            logging.root.setLevel(self._saved_level)
        for console in _consoles():
            console.removeFilter(_outside_tasks)
        exported.restore()


def _consoles() -> list[logging.Handler]:
    return [handler for handler in logging.root.handlers if type(handler) is logging.StreamHandler]


#: One for the process, as all that it changes is.
session = _Session().open
