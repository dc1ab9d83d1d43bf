"""The scheduler's loop: follow the folder, queue what is due, start what is queued, and sleep.

All that matters is in the store, so a scheduler can be killed at any point. One is in charge of a store at a time; a
second stands by, and takes over when the first is gone.
"""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from multiprocessing.connection import wait
from typing import TextIO

from flownb.model import dates
from flownb.model.errors import FlownbError, suggest
from flownb.scheduler import controls
from flownb.scheduler.create_runs import Planner
from flownb.scheduler.dag_processor import Folder
from flownb.scheduler.dispatch import Dispatcher
from flownb.scheduler.metrics import Metrics
from flownb.scheduler.parse_child import Entry
from flownb.scheduler.settings import Settings
from flownb.store import asset_events, scheduling, sources
from flownb.store.database import open_store

log = logging.getLogger("flownb.scheduler")

#: How often to look for a trigger, a pause or an asset update from another process.
_POLL = 0.05
#: The answers for a batch of this many files are gathered at this interval, in seconds, instead of one by one.
_MANY_FILES, _GATHER = 30, 0.01
#: A process of an earlier scheduler dies without a sign, so the store is also read this often unasked.
_REVIEW = 5
_PREPARE = timedelta(seconds=3)


class Scheduler:
    """`clock` tells it the time, so that a test can live through a year.

    `on_ready` is called when it has loaded every file, and when it begins to stand by.
    """

    def __init__(
        self, settings: Settings, clock: Callable[[], datetime] = dates.now, on_ready: Callable[[], None] = lambda: None
    ) -> None:
        self.settings, self._clock, self._on_ready = settings, clock, on_ready
        self.store = open_store()
        self.folder = Folder(settings, clock)
        self.is_stopping = False
        self._metrics = Metrics(settings.statsd)
        self._planner = Planner(self.store, settings.setup, self.folder.reload)
        self._dispatcher = Dispatcher(self.store, settings)
        self._charge: TextIO | None = None
        #: The DAGs that may run, as this scheduler has written them to the store.
        self._known: dict[str, Entry] = {}
        self._errors: dict[str, str] | None = None
        self._met: set[str] = set()
        self._is_first_round = True
        self._familiar = {*scheduling.files(self.store).values(), *scheduling.import_errors(self.store)}
        self._version = -1
        self._next_review = 0.0
        self._wake_at: datetime | None = None

    def serve(self) -> None:
        """Until `is_stopping` is set."""
        try:
            if not self.take_charge():
                log.info("Another scheduler is in charge of %s. Standing by to take over.", self.store.home)
                self._on_ready()
                while not (self.is_stopping or self.take_charge()):
                    time.sleep(0.2)
            while not self.is_stopping:
                self.step()
                self.rest()
        finally:
            self.close()

    def take_charge(self) -> bool:
        folder = self.settings.folder
        self._charge = scheduling.take_charge(self.store, folder)
        if self._charge:
            log.info("Scheduling %s, with its state in %s", folder, self.store.home)
        elif (other := scheduling.folder_in_charge(self.store)) and other != folder:
            raise FlownbError(
                f"A scheduler is running {other} on the store in {self.store.home}. Put both folders under one, or set "
                "FLOWNB_HOME to give this one a store of its own."
            )
        return self._charge is not None

    @property
    def is_busy(self) -> bool:
        return bool(self._dispatcher.children) or not self.folder.is_settled

    def step(self) -> None:
        """Do all that is due now, without waiting for anything."""
        changed, ended, now = self.folder.poll(), self._dispatcher.reap(), self._clock()
        self._record(changed)
        # A first run may trigger, or update an asset for, a DAG of a file that no scheduler has read yet.
        if self._is_first_round and self.folder.about_to_load() - self._familiar:
            self.review()
            return
        version = self.store.data_version()
        is_review = time.monotonic() >= self._next_review
        if changed or ended or is_review or version != self._version or (self._wake_at and now >= self._wake_at):
            self._version = version
            self._schedule(now)
        if is_review:
            self._next_review = time.monotonic() + _REVIEW
            self._metrics.count("scheduler_heartbeat")
            self._metrics.gauge("dagbag_size", len(self.folder.entries))
            self._metrics.gauge("dag_processing.import_errors", len(self.folder.errors))

    def review(self) -> None:
        """Have the next step read the store, which it otherwise does only when another process has written to it."""
        self._version = -1

    def rest(self) -> None:
        """Sleep until a child has news, a run is due, or it is time to look at the store."""
        until_due = (self._wake_at - self._clock()).total_seconds() if self._wake_at else _POLL
        # Taking a long batch's answers one by one would use a core that the loading needs.
        news = [batch.child.pipe.fileno() for batch in self.folder.batches if len(batch.paths) < _MANY_FILES]
        until_due = min(until_due, _GATHER) if len(news) < len(self.folder.batches) else until_due
        wait(news + [child.sentinel for child in self._dispatcher.children.values()], max(0, min(until_due, _POLL)))

    def _record(self, changed: set[str]) -> None:
        """Bring the store's list of DAGs and import errors into line with the folder."""
        store, entries = self.store, self.folder.entries
        if changed:
            with store.transaction():
                for dag_id in changed:
                    self._record_dag(dag_id, entries.get(dag_id))
        if self._errors != self.folder.errors:
            self._errors = dict(self.folder.errors)
            scheduling.set_import_errors(store, self._errors)
        if self._is_first_round and self.folder.is_settled:
            self._is_first_round = False
            for dag_id in scheduling.files(store).keys() - entries.keys():
                scheduling.retire(store, dag_id)
            for pattern in self.settings.unpause:
                if not any(fnmatchcase(dag_id, pattern) for dag_id in entries):
                    log.warning("No DAG matches %r yet.%s", pattern, suggest(pattern, entries))
            paused = sum(state.paused for dag_id, state in scheduling.progress(store).items() if dag_id in entries)
            hint = " Start one with `flownb unpause ID`." if paused else ""
            log.info("DAGs found: %s, of which paused: %s.%s", len(entries), paused, hint)
            self._on_ready()

    def _record_dag(self, dag_id: str, entry: Entry | None) -> None:
        before = self._known.pop(dag_id, None)
        if entry is None or entry.refusal:
            if entry:
                self._register(entry, None)
            scheduling.retire(self.store, dag_id)
            self._planner.forget(dag_id)
            return
        self._known[dag_id] = entry
        if before is None or not entry.is_timed_like(before):
            self._planner.forget(dag_id)
        self._register(entry, before)
        if dag_id not in self._met:
            self._met.add(dag_id)
            for caveat in entry.caveats:
                log.warning("%s: %s", dag_id, caveat)
            if any(fnmatchcase(dag_id, pattern) for pattern in self.settings.unpause):
                self._unpause_if_new(dag_id)

    def _register(self, entry: Entry, before: Entry | None) -> None:
        store, dag_id = self.store, entry.dag_id
        source = sources.claim(store, dag_id, entry.summary["fileloc"])
        if before is None or before.summary != entry.summary or scheduling.require(store, dag_id).source != source:
            scheduling.register(store, dag_id, entry.file, source, entry.summary)

    def _unpause_if_new(self, dag_id: str) -> None:
        """A restart with the same command line must not undo a pause that someone chose since."""
        progress = scheduling.require(self.store, dag_id)
        if progress.paused_by:
            log.warning(
                "%s stays paused, as %s left it. `flownb unpause %s` starts it.", dag_id, progress.paused_by, dag_id
            )
        elif progress.paused:
            controls.set_paused(self.store, controls.SCHEDULER, dag_id, False)

    def _schedule(self, now: datetime) -> None:
        entries, planner, dispatcher = self._known, self._planner, self._dispatcher
        going = Counter(run.dag_id for run in dispatcher.unfinished_runs(entries))
        by_dag = scheduling.progress(self.store, setup=self.settings.setup)
        latest_event = asset_events.latest_id(self.store)
        active, coming = {}, {}
        for dag_id, entry in entries.items():
            progress = by_dag[dag_id]
            room = 0 if progress.paused else entry.max_active_runs - going[dag_id]
            if due := planner.queue_due(entry, progress, room, now):
                coming[dag_id] = due
            if entry.assets and room > 0 and progress.last_event < latest_event:
                planner.queue_for_assets(entry, progress, room)
            if not progress.paused:
                active[dag_id] = entry
        dispatcher.start(dispatcher.unfinished_runs(entries), active, now)
        for dag_id, due in coming.items():
            if due - _PREPARE <= now:
                dispatcher.prepare(entries[dag_id])
        self._wake_at = min((due - _PREPARE if due - _PREPARE > now else due for due in coming.values()), default=None)

    def close(self) -> None:
        self.folder.close()
        self._dispatcher.close()
        self._metrics.close()
        if self._charge:
            self._charge.close()
