"""Mailboxes on Redis: a name is a channel to publish on."""

from __future__ import annotations

import re
import ssl
from collections.abc import Generator
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from flownb.executors.remote.link import SECONDS_TO_RECONNECT, TICK

_TIMEOUTS = {"socket_connect_timeout": 3, "socket_timeout": 10}


class Redis:
    title = "Redis"
    #: For Celery's own connections, which would otherwise take any certificate, and not notice a dead server.
    tls = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    options = {**_TIMEOUTS, "socket_keepalive": True}

    def __init__(self, url: str) -> None:
        # Celery and Airflow write `CERT_REQUIRED` where redis-py wants `required`.
        url = re.sub(r"(?<=[?&]ssl_cert_reqs=)CERT_(\w+)", lambda spelled: spelled[1].lower(), url)
        self._server: Any = redis.Redis.from_url(url, max_connections=2**16, retry=Retry(NoBackoff(), 0), **_TIMEOUTS)

    def waiting_in(self, queue: str) -> int:
        return int(self._server.llen(queue))

    def mailbox(self, name: str) -> _Mailbox:
        return _Mailbox(self._server, name)


class _Mailbox:
    def __init__(self, server: Any, name: str) -> None:
        self._server, self._name = server, name

    def listen(self) -> Generator[bytes, None, None]:
        with self._server.pubsub() as subscription:
            subscription.subscribe(self._name)
            silence = 0.0
            while silence < SECONDS_TO_RECONNECT:
                found = subscription.get_message(timeout=TICK)
                silence = 0 if found else silence + TICK
                yield found["data"] if found and found["type"] == "message" else b""

    def put(self, name: str, message: bytes) -> bool:
        return bool(self._server.publish(name, message))

    def close(self) -> None:
        """Its connections are the server's pool's."""
