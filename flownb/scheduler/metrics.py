"""StatsD metrics, under Airflow's names so that its dashboards carry over."""

from __future__ import annotations

import socket
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from flownb.engine import events
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import State

_PREFIX = "airflow"


class Metrics(events.Listener):
    """With no address it sends nothing. A collector that is down costs nothing either."""

    def __init__(self, address: str | None) -> None:
        self._socket: socket.socket | None = None
        self._to: Any = None
        if address:
            host, _, port = address.rpartition(":") if ":" in address else (address, "", "8125")
            try:
                found = socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_DGRAM)
            except (OSError, ValueError, OverflowError) as error:
                raise FlownbError(f"statsd={address!r} is no address ({error}). Write HOST:PORT.") from None
            family, kind, _, _, self._to = found[0]
            self._socket = socket.socket(family, kind)
            self._socket.setblocking(False)

    def _send(self, name: str, value: str) -> None:
        if self._socket:
            with suppress(OSError):
                self._socket.sendto(f"{_PREFIX}.{name}:{value}".encode(), self._to)

    def count(self, name: str) -> None:
        self._send(name, "1|c")

    def gauge(self, name: str, value: int) -> None:
        self._send(name, f"{value}|g")

    def timing(self, name: str, seconds: float) -> None:
        self._send(name, f"{seconds * 1000:.3f}|ms")

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def run_changed(self, run: RunRecord, tasks: Collection[TaskRecord]) -> None:
        if run.state in ("success", "failed") and run.start and run.end:
            self.timing(f"dagrun.duration.{run.state}.{run.dag_id}", run.end - run.start)

    def tasks_changed(self, run: RunRecord, tasks: Collection[TaskRecord]) -> None:
        for task in tasks:
            if task.state in (State.SUCCESS, State.FAILED, State.SKIPPED, State.UP_FOR_RETRY) and task.duration:
                self.count(f"ti.finish.{run.dag_id}.{task.task_id}.{task.state}")
                self.timing(f"dag.{run.dag_id}.{task.task_id}.duration", task.duration)
                if task.state is not State.SKIPPED:
                    self.count("ti_successes" if task.state is State.SUCCESS else "ti_failures")
