"""A scheduler beside a kernel: a process that ends when the kernel does."""

from __future__ import annotations

import json
import os
import select
import subprocess
import sys
from collections.abc import Collection, Mapping
from typing import Any

from flownb.model import dates
from flownb.model.errors import FlownbError
from flownb.scheduler import controls
from flownb.scheduler.listing import dag_table
from flownb.scheduler.settings import Settings, settings_for
from flownb.store import audit
from flownb.store.database import open_store
from flownb.store.files import open_private

_SECONDS_TO_LOAD = 10
#: The scheduler that this process has started, which `%flow scheduler --stop` and the next start must find.
_current: list[BackgroundScheduler] = []


class BackgroundScheduler:
    """What `start_scheduler` gives: `.trigger`, `.pause`, `.unpause`, `.cancel`, `.dags`, `.log` and `.stop`."""

    def __init__(self, settings: Settings) -> None:
        stop_scheduler()
        self._store = open_store()
        self._log = self._store.home / "scheduler.log"
        ready, theirs = os.pipe()
        arguments = [json.dumps(settings, default=list), str(theirs)]
        command = [sys.executable, "-P", "-m", "flownb.scheduler.service_main", *arguments]
        with open(open_private(self._log, self._store.home, os.O_WRONLY | os.O_CREAT | os.O_APPEND), "ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs],
                env=os.environ | {"FLOWNB_HOME": str(self._store.home)},
                start_new_session=True,  # Interrupting a cell must not stop it.
            )
        _current.append(self)
        os.close(theirs)
        with open(ready, "rb", buffering=0) as pipe:
            if select.select([pipe], [], [], _SECONDS_TO_LOAD)[0] and not pipe.read(1):
                self._process.wait()
                self.stop()
                raise FlownbError(self.log.strip())

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def log(self) -> str:
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    @property
    def dags(self) -> Any:
        """A DataFrame with a row for each DAG: its schedule, last and next run, and counts."""
        return dag_table(self._store)

    def pause(self, dag_id: str) -> None:
        controls.set_paused(self._store, audit.local_user(), dag_id, True)

    def unpause(self, dag_id: str) -> None:
        controls.set_paused(self._store, audit.local_user(), dag_id, False)

    def trigger(
        self, dag_id: str, logical_date: dates.When | None = None, conf: Mapping[str, Any] | None = None
    ) -> str:
        """Queue a manual run, and return its id."""
        return controls.trigger(self._store, audit.local_user(), dag_id, logical_date, conf).run_id

    def cancel(self, dag_id: str, run_id: str | None = None) -> list[str]:
        """Fail one unfinished run of a DAG, or all. Returns their ids."""
        return controls.cancel(self._store, audit.local_user(), dag_id, run_id)

    def stop(self) -> None:
        """Runs that are going are interrupted, and the next scheduler resumes them."""
        self._process.terminate()
        self._process.communicate()
        _current[:] = [other for other in _current if other is not self]

    def __enter__(self) -> BackgroundScheduler:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        state = "running in the background" if self.is_running else "stopped"
        return "\n".join([f"The scheduler is {state}.", *self.log.splitlines()[-10:]])


def start_scheduler(
    folder: str | os.PathLike[str], unpause: str | Collection[str] = (), **options: Any
) -> BackgroundScheduler:
    """Schedule a folder until `.stop()` or the end of this process. Starting another replaces it.

    unpause: ids of DAGs, or patterns such as "sales_*". Any other DAG starts paused, and one that someone has
        paused stays so.
    max_runs: how many runs may be going at once, of all DAGs together.
    parse_timeout: the seconds that a file may take to load.
    statsd: the "host:port" to send metrics to.
    airflow, executor, workers, fresh, allow, connections, storage: as for `load` and `DAG.run`.

    >>> scheduler = flownb.start_scheduler("dags", unpause=["sales"])
    >>> scheduler.trigger("sales")
    """
    return BackgroundScheduler(settings_for(folder, unpause, **options))


def stop_scheduler() -> bool:
    """Whether this process had one going."""
    running = list(_current)
    for scheduler in running:
        scheduler.stop()
    return bool(running)
