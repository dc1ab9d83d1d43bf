"""Mailboxes on RabbitMQ: a name is a routing key, bound to a queue that lasts as long as its reader's connection."""

from __future__ import annotations

import ssl
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import amqp
from kombu.connection import Connection

from flownb.executors.remote.link import SECONDS_TO_RECONNECT, TICK

_EXCHANGE = "amq.direct"
_SECONDS = 10


class RabbitMQ:
    title = "RabbitMQ"
    #: kombu would otherwise take any certificate. It fills in the host's name.
    tls = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None}
    options: dict[str, Any] = {}

    def __init__(self, url: str) -> None:
        self._url = url

    @contextmanager
    def channel(self) -> Iterator[Any]:
        """On a connection of its own, since threads can't share one."""
        tls = self._url.lower().startswith("amqps") and dict(self.tls)
        options = {"read_timeout": _SECONDS, "write_timeout": _SECONDS}
        server = Connection(self._url, ssl=tls, connect_timeout=3, transport_options=options)
        connection = server.transport.establish_connection()
        try:
            yield connection.channel()
            connection.close()
        finally:
            connection.collect()

    def waiting_in(self, queue: str) -> int:
        with self.channel() as channel, suppress(amqp.NotFound):
            return int(channel.queue_declare(queue, passive=True).message_count)
        return 0

    def mailbox(self, name: str) -> _Mailbox:
        return _Mailbox(self, name)


class _Mailbox:
    def __init__(self, server: RabbitMQ, name: str) -> None:
        self._server, self._name = server, name
        self._connection = ExitStack()
        self._channel: Any = None
        self._returned: list[object] = []

    def listen(self) -> Generator[bytes, None, None]:
        arrived: list[Any] = []
        with self._server.channel() as channel, suppress(GeneratorExit):
            queue = channel.queue_declare(exclusive=True).queue
            channel.queue_bind(queue, _EXCHANGE, self._name)
            channel.basic_consume(queue, no_ack=True, callback=arrived.append)
            silence = 0.0
            while silence < SECONDS_TO_RECONNECT:
                yield bytes(arrived.pop(0).body) if arrived else b""
                silence = 0 if arrived or _wait(channel.connection) else silence + TICK

    def put(self, name: str, message: bytes) -> bool:
        if not self._channel:
            self._channel = self._connection.enter_context(self._server.channel())
            self._channel.events["basic_return"].add(lambda error, *_: self._returned.append(error))
        self._returned.clear()
        try:
            self._channel.basic_publish_confirm(
                amqp.Message(message), _EXCHANGE, name, mandatory=True, timeout=_SECONDS
            )
        except Exception:
            self._channel = None
            with self._connection:  # With the error, so that the server is not asked to close.
                raise
        return not self._returned

    def close(self) -> None:
        self._connection.close()


def _wait(connection: Any) -> bool:
    """Whether a message came within a tick."""
    with suppress(TimeoutError):
        connection.drain_events(timeout=TICK)
        return True
    return False
