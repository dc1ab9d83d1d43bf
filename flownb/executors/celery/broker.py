"""A broker as kernels and workers alike use it."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Generator
from contextlib import closing
from urllib.parse import unquote, urlsplit

import celery

from flownb import project
from flownb.executors.celery import encryption
from flownb.executors.celery.rabbitmq import RabbitMQ
from flownb.executors.celery.redis import Redis
from flownb.executors.remote.link import new_name
from flownb.executors.remote.relay import Relay
from flownb.model.errors import FlownbError
from flownb.model.tasks.operator import BaseOperator
from flownb.secrets import masking

_TASK = "flownb.relay"
_MAILBOX = re.compile(r"flownb-[0-9a-f]{32}")
_SECONDS_TO_RESEND = 5
_SERVERS: dict[str, type[Redis | RabbitMQ]] = {
    **dict.fromkeys(["redis", "rediss"], Redis),
    **dict.fromkeys(["amqp", "amqps", "pyamqp"], RabbitMQ),
}
_EXAMPLE = "redis://:PASSWORD@127.0.0.1:6379/0 or amqp://USER:PASSWORD@127.0.0.1:5672/VHOST"


def _queue(name: str) -> str:
    """Airflow's own workers may use the same broker, and would throw our messages away."""
    return f"flownb.{name}"


class _SealedMailbox:
    def __init__(self, broker: Broker, name: str) -> None:
        self._broker, self._name, self._mailbox = broker, name, broker.server.mailbox(name)

    def listen(self) -> Generator[bytes, None, None]:
        seal = encryption.Seal(self._broker.key, self._name)
        with closing(self._mailbox.listen()) as messages:
            yield from (message and seal.open(message) for message in messages)

    def put(self, name: str, message: bytes) -> bool:
        return self._mailbox.put(name, encryption.Seal(self._broker.key, name).close(message))

    def close(self) -> None:
        self._mailbox.close()


class _Request(_SealedMailbox):
    def __init__(self, broker: Broker, name: str, queue: str) -> None:
        super().__init__(broker, name)
        self._queue = queue
        self._next_look: float | None = None

    def check(self, is_served: bool) -> str | None:
        if is_served:
            return None
        queue = _queue(self._queue)
        if self._next_look is None or time.monotonic() >= self._next_look:
            # With an empty queue, a worker took it and died, or the broker lost it.
            if self._next_look is None or not self._broker.server.waiting_in(queue):
                self._broker.app.send_task(_TASK, [self._name], queue=queue, retry=False, ignore_result=True)
            self._next_look = time.monotonic() + _SECONDS_TO_RESEND
        return f"If none serves its queue, start one: flownb worker --queues {self._queue}"


class Broker:
    shares_machine = False

    def __init__(self, url: str, key: bytes) -> None:
        scheme = urlsplit(url).scheme
        self.key, self.server = key, _SERVERS[scheme](url)
        self.app = celery.Celery("flownb", set_as_current=False)
        self.app.conf.update(
            # These two outrank CELERY_BROKER_URL, which may lead to production's.
            broker_read_url=url,
            broker_write_url=url,
            broker_use_ssl=scheme in ("rediss", "amqps") and dict(self.server.tls),
            broker_transport_options=dict(self.server.options),
            accept_content=["json"],
            task_ignore_result=True,
            worker_enable_remote_control=False,
            worker_prefetch_multiplier=1,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
        )

    @staticmethod
    def at(url: str | None) -> Broker:
        """The one at `url`, or else at the project's `broker` setting, once it has answered."""
        url = str(url or project.setting("broker") or "").strip()
        if not url:
            raise FlownbError(f"Celery needs a broker. For kernels and workers, set FLOWNB_BROKER to {_EXAMPLE}.")
        try:
            parts = urlsplit(url)
            where = f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
        except ValueError:
            raise FlownbError(f"The broker must look like {_EXAMPLE}. In the password, write / as %2F.") from None
        if parts.scheme not in _SERVERS or not parts.password or not parts.hostname:
            raise FlownbError(
                f"The broker must be a Redis or RabbitMQ server that needs a password, such as {_EXAMPLE}. Start one "
                "with: redis-server --bind 127.0.0.1 --requirepass PASSWORD"
            )
        if (parts.username, parts.password) == ("guest", "guest"):
            raise FlownbError(
                "Everyone knows the password of RabbitMQ's guest. Give the broker a user of its own: "
                "rabbitmqctl add_user flownb; rabbitmqctl set_permissions flownb '.*' '.*' '.*'"
            )
        for spelling in {parts.password, unquote(parts.password)}:
            masking.remember(spelling, "the broker's address")
        broker = _broker(url, encryption.shared_key())
        try:
            broker.server.waiting_in(_queue("default"))
        except Exception as error:
            raise FlownbError(f"The {broker.server.title} broker at {where} can't be used: {error}") from None
        return broker

    def request(self, name: str, task: BaseOperator) -> _Request:
        return _Request(self, name, task.queue)

    def serve(self, queues: list[str], workers: int) -> None:
        """Be a Celery worker until stopped."""

        def run_relay(kernel: str) -> None:
            if _MAILBOX.fullmatch(kernel):
                name = new_name()
                Relay(kernel, name, _SealedMailbox(self, name)).run()

        self.app.task(name=_TASK, shared=False)(run_relay)
        self.app.set_default()
        options = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True, "quiet": True}
        worker = self.app.Worker(queues=list(map(_queue, queues)), concurrency=workers, loglevel="WARNING", **options)
        worker.start()


_broker = functools.lru_cache(maxsize=4)(Broker)
