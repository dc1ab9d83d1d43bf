"""A worker's connection to the kernel, and the `Host` and `Codec` that work over it."""

from __future__ import annotations

import functools
import itertools
import os
import pickle
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

from flownb.executors.worker import protocol
from flownb.model.dialect import Dialect
from flownb.model.errors import FlownbError
from flownb.store import files
from flownb.store.xcom.codec import Codec


class KernelClient:
    """Any thread of the task may ask. As a `Host`, it passes each method call on to the run's own."""

    def __init__(self, channel: Connection) -> None:
        self._channel = channel
        self._output = os.dup(1)  # A task may redirect descriptor 1.
        self._pid = os.getpid()
        self._numbers = itertools.count()
        self._asking, self._sending, self._writing = threading.RLock(), threading.RLock(), threading.RLock()
        self._answers: dict[tuple[Any, ...], Any] = {}
        self.has_job = False
        #: An exception, such as a timeout, landed in the middle of an exchange.
        self.was_cut = False
        os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        self.has_job, self._writing = False, threading.RLock()

    def next_job(self) -> list[Any]:
        job = list(pickle.loads(self._channel.recv_bytes()[1:]))
        self._answers = job.pop()
        self.has_job = True
        return job

    def end_job(self, frame: bytes) -> None:
        with self._asking:
            self.has_job = False
            self.send(frame)

    def send(self, frame: bytes) -> None:
        if os.getpid() == self._pid:
            with self._sending:
                self._channel.send_bytes(frame)

    def write(self, text: str, stream: Literal["out", "err", "log"]) -> None:
        data = text.encode(errors="backslashreplace")
        if stream != "out" or not text.endswith("\n"):
            data = b"".join((protocol.SWITCH, stream[:1].encode(), data, protocol.SWITCH, b"f"))
        # `on_kill` must be able to log, and go on, when the kernel has died.
        with self._writing, suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._output, data) :]

    def ask(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if name == "xcom" and (name, *args) in self._answers:
            return self._answers[name, *args]
        number = next(self._numbers).to_bytes(8)
        question = protocol.QUESTION + number + pickle.dumps((name, args, kwargs))
        if os.getpid() != self._pid:
            raise FlownbError(
                "A process that a task forked can't read XComs, Variables or connections. Read them in the task, and "
                "pass them to the process."
            )
        with self._asking:
            if not self.has_job:
                raise FlownbError("The task that started this thread has ended.")
            try:
                self.send(question)
                while (answer := self._channel.recv_bytes())[1:9] != number:
                    pass
            except BaseException:
                self.was_cut = True
                raise
        is_result, value = pickle.loads(memoryview(answer)[9:])
        if not is_result:
            raise value
        return value

    def ask_if_working(self, name: str, *args: Any) -> Any:
        """None between jobs, in a fork, and once the kernel is gone."""
        with suppress(EOFError, ConnectionError):
            return self.ask(name, *args) if self.has_job else None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(self.ask, name)


class FetchingCodec(Codec):
    """For a worker that can't see the store. Its folder is scratch space, into which files come when first read."""

    def __init__(self, dialect: Dialect, folder: Path, client: KernelClient) -> None:
        super().__init__(dialect, folder)
        self._client = client
        self._fetching = threading.Lock()
        self._fetched: set[str] = set()

    def encode(self, *args: Any, **kwargs: Any) -> str:
        self.folder.mkdir(0o700, exist_ok=True)
        return super().encode(*args, **kwargs)

    def upload(self, xcoms: dict[str, str], earlier: dict[str, str]) -> None:
        """Send the files of new XComs to the store."""
        names = {name for key, text in xcoms.items() if text != earlier.get(key) for name in files.NAME.findall(text)}
        names -= self._fetched
        for path in filter(Path.exists, map(self.folder.joinpath, names)):
            with open(path, "rb") as file:
                while data := file.read(protocol.CHUNK):
                    self._client.ask("upload", path.name, data)

    def _json(self, text: str) -> str:
        if text[0] == "@":
            self._fetch(text[1:].partition(" ")[0])
        return super()._json(text)

    def _frame(self, name: str) -> Any:
        from flownb.store.xcom import frames

        self._fetch(name)
        for other in frames.files_needed(self.folder / name):
            self._fetch(other)
        return super()._frame(name)

    def _fetch(self, name: str) -> None:
        with self._fetching:
            if (self.folder / name).exists():
                return
            self.folder.mkdir(0o700, exist_ok=True)
            with open(self.folder / "partial", "wb") as file:
                is_last = False
                while not is_last:
                    data, is_last = self._client.ask("download", name, file.tell())
                    file.write(data)
            (self.folder / "partial").rename(self.folder / name)
            self._fetched.add(name)
