"""Celery as the cluster. Mailboxes are lists on its Redis broker, and its own messages hold only a mailbox's name."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import celery
import redis

from flownb import project
from flownb.executors.remote import encryption
from flownb.executors.remote.relay import relay
from flownb.model.errors import FlownbError
from flownb.secrets import masking

_TASK = "flownb.relay"
_MAILBOX = re.compile(r"flownb-[0-9a-f]{32}")
#: What a dead kernel or worker left in a mailbox goes after this many seconds.
_EXPIRY = 3600
_SECONDS_TO_RESEND = 5
_EXAMPLE = "redis://:PASSWORD@127.0.0.1:6379/0"


def _queue(name: str) -> str:
    """Airflow's own workers may use the same Redis, and would throw our messages away."""
    return f"flownb.{name}"


class _Mailbox:
    def __init__(self, name: str, server: Any, key: bytes) -> None:
        self._name, self._server, self._seal = name, server, encryption.Seal(key, name)

    def put(self, frame: bytes) -> None:
        batch = self._server.pipeline(transaction=False)
        batch.rpush(self._name, self._seal.close(frame)).expire(self._name, _EXPIRY).execute()

    def get(self) -> bytes:
        while not (found := self._server.blpop(self._name, 2)):
            pass
        return self._seal.open(found[1])

    def close(self) -> None:
        self.put(b"")


class _Request:
    def __init__(self, broker: Broker, name: str, queue: str) -> None:
        self._broker, self._name, self._queue = broker, name, queue
        self._send()

    def _send(self) -> None:
        self._broker.app.send_task(_TASK, [self._name], queue=_queue(self._queue), retry=False, ignore_result=True)
        self._sent = time.monotonic()

    def check(self, is_served: bool) -> str | None:
        server = self._broker.server
        if is_served:
            return None
        if server.llen(_queue(self._queue)):
            self._sent = time.monotonic()
            return f"If none serves its queue, start one: flownb worker --queues {self._queue}"
        if time.monotonic() - self._sent > _SECONDS_TO_RESEND:
            self._send()  # A worker took it and died. Celery would hand it on only after an hour.
        return None


class Broker:
    """A Redis server, as kernels and workers alike use it."""

    shares_machine = False

    def __init__(self, url: str, key: bytes) -> None:
        self._key = key
        self.server: Any = redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=30, max_connections=2**16)
        self.app = celery.Celery("flownb", set_as_current=False)
        self.app.conf.update(
            # These two outrank CELERY_BROKER_URL, which may lead to production's.
            broker_read_url=url,
            broker_write_url=url,
            accept_content=["json"],
            task_ignore_result=True,
            worker_enable_remote_control=False,
            worker_prefetch_multiplier=1,
            broker_connection_retry_on_startup=True,
        )

    @staticmethod
    def at(url: str | None) -> Broker:
        """The one at `url`, or else at the project's `broker` setting, once it has answered."""
        url = str(url or project.setting("broker") or "").strip()
        if not url:
            raise FlownbError(f"Celery needs a Redis broker. Set FLOWNB_BROKER={_EXAMPLE} for kernels and workers.")
        try:
            parts = urlsplit(url)
            where = f"{parts.hostname}:{parts.port or 6379}"
        except ValueError:
            raise FlownbError(f"The broker must look like {_EXAMPLE}. In the password, write / as %2F.") from None
        if parts.scheme not in ("redis", "rediss") or not parts.password:
            raise FlownbError(
                f"The broker must be a Redis server that needs a password, such as {_EXAMPLE}. Start one with: "
                "redis-server --bind 127.0.0.1 --requirepass PASSWORD"
            )
        masking.remember(parts.password, "the broker's address")
        broker = _broker(url, encryption.shared_key())
        try:
            broker.server.ping()
        except redis.RedisError as error:
            raise FlownbError(f"The Redis broker at {where} can't be used: {error}") from None
        return broker

    def mailbox(self, name: str) -> _Mailbox:
        return _Mailbox(name, self.server, self._key)

    @contextmanager
    def request(self, name: str, queue: str) -> Iterator[_Request]:
        # Nothing is published there. The subscription ends with this process, so it tells that the job is wanted.
        with self.server.pubsub() as presence:
            presence.subscribe(name)
            presence.get_message(timeout=30)
            yield _Request(self, name, queue)

    def serve(self, queues: list[str], workers: int) -> None:
        """Be a Celery worker until stopped."""

        def run_relay(name: str) -> None:
            if _MAILBOX.fullmatch(name):
                relay(name, self.mailbox, lambda: bool(self.server.pubsub_numsub(name)[0][1]))

        self.app.task(name=_TASK, shared=False)(run_relay)
        self.app.set_default()
        options = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True, "quiet": True}
        worker = self.app.Worker(queues=list(map(_queue, queues)), concurrency=workers, loglevel="WARNING", **options)
        worker.start()


_broker = functools.lru_cache(maxsize=4)(Broker)
