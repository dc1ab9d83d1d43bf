"""A scheduler that is stepped by hand, on a clock that the test sets."""

import textwrap
import time
from datetime import UTC, datetime

from flownb.scheduler.loop import Scheduler
from flownb.scheduler.settings import settings_for
from flownb.store.database import open_store

HEADER = """
import json, os, time
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo
from flownb import DAG, Asset, EmptyOperator, ExternalTaskSensor, TriggerDagRunOperator, task

START = datetime(2025, 1, 1)

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

def append(name, text):
    with open(name, "a") as file:
        file.write(f"{text}\\n")
"""


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def write(folder, name, source):
    folder.mkdir(exist_ok=True)
    (folder / f".{name}").write_text(HEADER + textwrap.dedent(source))
    (folder / f".{name}").rename(folder / name)


def eventually(condition, between=lambda: time.sleep(0.02)):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        between()
    return result


class Simulation:
    def __init__(self, folder):
        self.folder, self.store, self.scheduler = folder, open_store(), None
        self.now = at("2025-01-01T00:00:01")

    def write(self, name, source):
        write(self.folder, name, source)

    def start(self, unpause="*", **options):
        self.stop()
        self.scheduler = Scheduler(
            settings_for(self.folder, unpause, **{"executor": "kernel"} | options), lambda: self.now
        )
        assert self.scheduler.take_charge()

    def stop(self):
        if self.scheduler:
            self.scheduler.close()

    def until(self, condition):
        def stepped():
            self.scheduler.step()
            return condition()

        return eventually(stepped, self.scheduler.rest)

    def settle(self, now=None):
        """Set the clock, look at the folder, and go on until there is nothing to do."""
        self.now = at(now) if isinstance(now, str) else now or self.now
        self.scheduler.folder.look()
        self.scheduler.review()
        self.until(lambda: not self.scheduler.is_busy)

    def runs(self, dag_id):
        return self.store.runs(dag_id)[::-1]

    def states(self, dag_id):
        return [run.state for run in self.runs(dag_id)]

    def days(self, dag_id):
        return [run.logical_date.day for run in self.runs(dag_id)]
