"""Giving queued runs a process each, within the limits, and noticing when they end."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from flownb.model.states import DagRunState
from flownb.scheduler import controls
from flownb.scheduler.children import Child
from flownb.scheduler.parse_child import Entry
from flownb.scheduler.run_child import serve
from flownb.scheduler.settings import Settings
from flownb.store import scheduling
from flownb.store.database import Store

log = logging.getLogger("flownb.scheduler")

_UNFINISHED = (DagRunState.QUEUED, DagRunState.RUNNING, DagRunState.INTERRUPTED)
_MOST_DEATHS = 3
_SPARE_LIFE = 10
_SECONDS_TO_STOP = 10


class Dispatcher:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        #: By the key of their run.
        self.children: dict[int, Child] = {}
        #: Processes that have loaded a DAG's file ahead of its run, by DAG id.
        self._spares: dict[str, tuple[str, Child]] = {}
        self._deaths: Counter[int] = Counter()
        self._left_alone: set[int] = set()

    def reap(self) -> bool:
        """Whether a run's process has ended."""
        for dag_id in [dag_id for dag_id, (_, child) in self._spares.items() if child.age > _SPARE_LIFE]:
            self._spares.pop(dag_id)[1].end()
        ended = [key for key, child in self.children.items() if child.exit_code is not None]
        for key in ended:
            if code := self.children.pop(key).end():
                self._after_death(key, code)
        return bool(ended)

    def _after_death(self, key: int, code: int) -> None:
        self._deaths[key] += 1
        run = self._store.run_by_key(key)
        if run and run.state in _UNFINISHED:
            log.warning("%s %s: its process ended with code %s", run.dag_id, run.run_id, code)
            if self._deaths[key] >= _MOST_DEATHS:
                self._store.mark_orphans()
                scheduling.give_up(self._store, run, f"Its process died {_MOST_DEATHS} times, last with code {code}.")

    def unfinished_runs(self, entries: Mapping[str, Entry]) -> list[scheduling.Unfinished]:
        """Let go of the runs that are over, and return the others, but for those begun with other redirects."""
        going, own = [], self._settings.setup.visibility
        for run in scheduling.unfinished(self._store):
            if run.key not in self.children and run.state not in _UNFINISHED:
                self._let_go(run.key, entries.get(run.dag_id))
            elif run.visibility in (None, own):
                going.append(run)
            elif run.key not in self._left_alone:
                self._left_alone.add(run.key)
                log.warning("%s has an unfinished run with other redirects, which is left alone", run.dag_id)
        return going

    def _let_go(self, key: int, entry: Entry | None) -> None:
        store = self._store
        self._deaths.pop(key, None)
        with store.transaction():
            run = store.run_by_key(key)
            if run and run.state in _UNFINISHED:
                return  # It has just been reset.
            scheduling.let_go(store, key)
        if run is None:
            return
        log.info("%s %s: %s", run.dag_id, run.run_id, " ".join([f"{run.state}.", *run.notes]))
        if entry and entry.max_failures and run.state is DagRunState.FAILED and not run.setup.is_rehearsal:
            latest = scheduling.latest_outcomes(store, run, entry.max_failures)
            if latest == [DagRunState.FAILED] * entry.max_failures:
                controls.set_paused(store, controls.SCHEDULER, run.dag_id, True)
                log.warning("%s is paused, after %s failed runs in a row", run.dag_id, entry.max_failures)

    def start(self, runs: list[scheduling.Unfinished], entries: Mapping[str, Entry], now: datetime) -> None:
        """`entries` are the DAGs that may run.

        Half the places are kept for DAGs with no run going, so that waiting runs can't keep out the one they wait for.
        """
        busy = [run for run in runs if run.key in self.children or run.state == DagRunState.RUNNING]
        by_dag, taken, total = Counter(run.dag_id for run in busy), {run.key for run in busy}, len(busy)
        for key, dag_id, *_ in runs:
            entry, most = entries.get(dag_id), self._settings.max_runs
            if key in taken or entry is None or by_dag[dag_id] >= entry.max_active_runs:
                continue
            if total < (most / 2 if by_dag[dag_id] else most):
                self.children[key] = self._process_for(entry)
                self.children[key].send((key, now))
                by_dag[dag_id] += 1
                total += 1

    def prepare(self, entry: Entry) -> None:
        """A run is about to be due: have its file, and whatever that imports, loaded by then."""
        if entry.dag_id not in self._spares and len(self._spares) + len(self.children) < self._settings.max_runs:
            self._spares[entry.dag_id] = entry.file, Child(serve, entry.file, self._settings)

    def _process_for(self, entry: Entry) -> Child:
        file, spare = self._spares.pop(entry.dag_id, ("", None))
        if spare and file == entry.file and spare.exit_code is None:
            return spare
        if spare:
            spare.end()
        return Child(serve, entry.file, self._settings)

    def close(self) -> None:
        """Interrupt the runs. The next scheduler resumes them."""
        for _, spare in self._spares.values():
            spare.end()
        for child in self.children.values():
            child.terminate()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for child in self.children.values():
            child.end(max(0, deadline - time.monotonic()))
        self._spares, self.children = {}, {}
