"""In a child process: load files, and send back all that the scheduler needs to know of their DAGs."""

from __future__ import annotations

import functools
import os
import pickle
import signal
import warnings
from contextlib import suppress
from datetime import datetime
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.api.runs import launch
from flownb.compat.loader import project_modules
from flownb.compat.loader.load import load
from flownb.engine.task import tracebacks
from flownb.model.assets import Expression
from flownb.model.errors import FlownbError
from flownb.model.timetables.assets import AssetOrTimeSchedule
from flownb.model.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from flownb.model.timetables.runs import restriction_of
from flownb.model.timetables.simple import NullTimetable
from flownb.providers.connection import outside_tasks
from flownb.scheduler import side_effects
from flownb.scheduler.settings import Settings
from flownb.secrets.masking import mask
from flownb.store import scheduling
from flownb.store.database import open_store
from flownb.views.state.summary import full_summary

if TYPE_CHECKING:
    from flownb.api.dag import DAG


class Forecast(NamedTuple):
    """The run that follows `last`, as it was worked out at `made`."""

    last: DataInterval | None
    made: datetime
    run: DagRunInfo | None


class Entry(NamedTuple):
    """A DAG without its code. A timetable of the user's own stays behind, and sends its `forecast` instead."""

    dag_id: str
    file: str
    dialect: int
    timetable: Timetable | None
    forecast: Forecast | None
    restriction: TimeRestriction
    assets: Expression | None
    max_active_runs: int
    max_failures: int
    summary: dict[str, Any]
    #: What it asks for that the scheduler does not do.
    caveats: list[str]
    #: Why it can be shown but not run, as when its notebook has lines that wait for `keep` or `skip`.
    refusal: str | None

    def is_timed_like(self, other: Entry) -> bool:
        first, second = (pickle.dumps((entry.timetable, entry.forecast)) for entry in (self, other))
        return first == second and self.restriction == other.restriction


class Parsed(NamedTuple):
    entries: list[Entry]
    error: str | None
    #: The project's modules that it imported.
    imports: list[str]


def parse(pipe: Connection, paths: list[str], settings: Settings, now: datetime) -> None:
    """Answer for one file after another, for as long as each finds the process as a new one would be.

    Only the first is ever reported as broken: a later one that fails is left to be the first of another process.
    """
    warnings.simplefilter("ignore")
    for path in paths:
        signal.setitimer(signal.ITIMER_REAL, settings.parse_timeout + 5)  # In case the scheduler is no longer there.
        before = None
        with suppress(FlownbError):  # Loading will say so.
            _project_for(path, settings).activate()
            before = side_effects.process_state()
        parsed, project = _parsed(path, settings, now), project_modules.active()
        if parsed.error and path != paths[0]:
            break
        pipe.send(parsed)
        if parsed.error or side_effects.process_state() != before or side_effects.may_change_libraries(path, project):
            break
        project.forget_all()
    os._exit(0)  # A thread that a file started must not keep the process.


def _parsed(path: str, settings: Settings, now: datetime) -> Parsed:
    entries, errors = [], []
    try:
        for dag in load_file(path, settings).values():
            try:
                entries.append(_entry(dag, path, settings, now))
            except Exception as error:
                errors.append(f"{path}: {dag.dag_id}: {_why(error)}")
    except BaseException as error:
        errors.append(_why(error))
    errors += dict.fromkeys(entry.refusal for entry in entries if entry.refusal)
    return Parsed(entries, mask("\n".join(errors)) or None, project_modules.active().files())


def load_file(path: str, settings: Settings) -> dict[str, DAG]:
    with outside_tasks(settings.access):
        return load(path, airflow=settings.airflow, root=_project_for(path, settings).root)


def _project_for(path: str, settings: Settings) -> project_modules.Project:
    return _project_in(os.path.dirname(path), settings.folder)


@functools.cache
def _project_in(inner: str, top: str) -> project_modules.Project:
    """With the modules of the scheduler's folder importable, however deep in it the file is."""
    project = project_modules.project_of(top)
    own = project_modules.project_of(inner, project.root)
    own.folders += [folder for folder in project.folders if folder not in own.folders]
    return own


def _why(error: BaseException) -> str:
    return str(error) if isinstance(error, FlownbError) else tracebacks.summary(error)


def _entry(dag: DAG, path: str, settings: Settings, now: datetime) -> Entry:
    launch.make_ready(dag)
    timetable, restriction, condition = dag.timetable, restriction_of(dag), dag.timetable.asset_condition
    clock: Timetable | None = timetable
    if isinstance(timetable, AssetOrTimeSchedule) and _is_ours(timetable):
        clock = timetable.timetable
    forecast = None
    if not timetable.can_be_scheduled:
        clock = NullTimetable()
    elif not _is_ours(clock):
        known = scheduling.progress(open_store(), dag.dag_id, settings.setup).get(dag.dag_id)
        last = known.last if known else None
        clock, forecast = None, Forecast(last, now, timetable.following(last, restriction, now))
    return Entry(
        dag.dag_id,
        path,
        dag.dialect.version,
        clock,
        forecast,
        restriction,
        condition.as_expression() if condition else None,
        min(dag.max_active_runs, timetable.active_runs_limit or dag.max_active_runs),
        dag.max_consecutive_failed_dag_runs,
        full_summary(dag, path),
        _caveats(dag),
        refusal_to_run(dag),
    )


def refusal_to_run(dag: DAG) -> str | None:
    try:
        if dag.origin:
            dag.origin.require_runnable()
    except FlownbError as error:
        return str(error)
    return None


def _is_ours(timetable: Timetable | None) -> bool:
    return type(timetable).__module__.startswith("flownb.")


def _caveats(dag: DAG) -> list[str]:
    condition = dag.timetable.asset_condition
    is_watched = condition and any(getattr(asset, "watchers", ()) for asset in condition.leaves())
    asked = {
        "asset watchers do not fire here": is_watched,
        "deadline alerts do not fire here: give its tasks an sla": dag.deadline,
        "is_paused_upon_creation=False is not followed: use --unpause": dag.is_paused_upon_creation is False,
    }
    return [text for text, applies in asked.items() if applies]
