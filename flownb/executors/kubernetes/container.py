"""What runs in a pod: `serve JOB` is its main process, and `connect JOB` joins an exec's input and output to that."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from typing import NoReturn

from flownb.executors.remote import link

#: Every pod can write there, whatever its user and its root file system.
_SOCKET = "/dev/shm/{}"
_READ = 1 << 18
_SECONDS_TO_START = 60


class _Mailbox:
    def __init__(self, path: str) -> None:
        self._path = path
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind(path)
        os.chmod(path, 0o600)
        self._server.listen()
        self._connection: socket.socket | None = None

    def listen(self) -> Generator[bytes, None, None]:
        with self._server.accept()[0] as connection:
            connection.settimeout(link.SECONDS_TO_RECONNECT)
            self._connection, buffer = connection, bytearray()
            connection.sendall(link.with_length(b""))
            yield b""
            while data := connection.recv(_READ):
                buffer += data
                yield from link.take_whole(buffer)

    def put(self, name: str, message: bytes) -> bool:
        if not self._connection:
            raise ConnectionError("The kernel has not connected yet.")
        try:
            self._connection.sendall(link.with_length(message))
        except OSError:
            self._connection.shutdown(socket.SHUT_RDWR)  # Nothing may follow half a message.
            raise
        return True

    def close(self) -> None:
        os.unlink(self._path)


def serve(job: str) -> None:
    from flownb.executors.remote.relay import Relay

    def end(number: int, _: object) -> NoReturn:
        signal.signal(number, signal.SIG_IGN)
        sys.exit(128 + number)

    signal.signal(signal.SIGTERM, end)
    Relay(job, link.new_name(), _Mailbox(_SOCKET.format(job))).run()


def connect(job: str) -> None:
    connection, deadline = socket.socket(socket.AF_UNIX), time.monotonic() + _SECONDS_TO_START
    while connection.connect_ex(_SOCKET.format(job)):
        if time.monotonic() > deadline:
            sys.exit("The pod's main process does not listen.")
        time.sleep(0.05)

    def pass_input() -> None:
        with suppress(OSError):
            while data := os.read(0, _READ):
                connection.sendall(data)
            connection.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=pass_input, daemon=True).start()
    with suppress(OSError):
        while data := connection.recv(_READ):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    {"serve": serve, "connect": connect}[sys.argv[1]](sys.argv[2])
