"""From what the user asked for to a run: its date, its conf, and its start."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.api.runs import interrupts
from flownb.engine.protocols import RunOptions
from flownb.engine.runner import Runner
from flownb.model import dates, jsonb
from flownb.model.errors import FlownbError, suggest
from flownb.model.records import RunRecord, RunSetup
from flownb.model.states import DagRunType
from flownb.model.timetables import runs
from flownb.model.timetables.base import DagRunInfo
from flownb.model.timetables.dialects import dates_depend_on_dialect
from flownb.source import history
from flownb.store import usage
from flownb.store.database import Store, open_store

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow
    from flownb.staleness.known import Known


class _Used(NamedTuple):
    moment: datetime | None
    manual: bool
    dated: bool


#: The date that each DAG last ran for in this process, by store, id and source.
_last_used: dict[tuple[object, str, str], _Used] = {}
#: The runs in progress in this process, by store and key.
active: dict[tuple[object, int], Runner] = {}


def make_ready(dag: Workflow, known: Known | None = None) -> list[str]:
    """Pick up edits to its files, and refuse a DAG that Airflow would, or whose dates or wiring can't be known.

    Gives a run's notes on the notebook's cells that were edited and not run, or deleted.
    """
    dag.refresh()
    notes = _notes_on_cells(dag) if history.is_in_kernel(dag) else []
    dag.validate(known.unvalidated if known else None)
    if known:
        known.unvalidated = []
    if dag.dialect_is_open and dates_depend_on_dialect(dag):
        raise FlownbError(
            f"{dag.dag_id} could be written for Airflow 2 or 3, and they give its schedule different dates: in 2 a run "
            "covers the interval before it, and in 3 it is dated when it starts. Choose with airflow=2 or airflow=3 "
            "(on load, DAG or %%dag --airflow), or for the whole project under [tool.flownb] in pyproject.toml."
        )
    return notes


def _notes_on_cells(dag: Workflow) -> list[str]:
    from flownb.source import kernel

    return kernel.before_run(dag)


def new_run(
    dag: Workflow,
    logical_date: dates.When | None = None,
    conf: Mapping[str, Any] | None = None,
    manual: bool = False,
    dated: bool | None = None,
) -> RunRecord:
    """A record, not stored yet, for the run that the arguments mean. See "Dates" in the manual."""
    notes = make_ready(dag)
    store = open_store()
    run = _record(dag, store, history.source_of(dag, store), logical_date, conf, manual, dated)
    run.notes += notes
    return run


def _record(
    dag: Workflow,
    store: Store,
    source: str,
    logical_date: dates.When | None,
    conf: Mapping[str, Any] | None,
    manual: bool,
    dated: bool | None,
) -> RunRecord:
    key = (store.home, dag.dag_id, source)
    last = _last_used.get(key)
    if dated is False or (dated is None and logical_date is None and not manual and runs.is_never_dated(dag)):
        run = _undated(dag, logical_date, explain=dated is None)
        # The date is kept for the next run that has one.
        used = last._replace(dated=False) if last else _Used(None, manual=False, dated=False)
    else:
        info, manual = _date(dag, logical_date, manual, last)
        moment = info.run_after if manual else info.logical_date
        kind = DagRunType.MANUAL if manual else DagRunType.SCHEDULED
        run = RunRecord(dag.dag_id, kind, moment, *info.data_interval, info.run_after, dialect=dag.dialect.version)
        used = _Used(moment, manual, dated=True)
    run.conf, run.source = checked_conf(dag, conf), source
    if conf and dag.dialect.jsonb and _keys(conf_as_json(conf)) != _keys(run.conf):
        jsonb.note_reordering(run.notes, "conf")
    for name in run.conf if dag.params else ():
        if name not in dag.params and (hint := suggest(name, dag.params)):
            run.notes.append(f"conf has {name!r}, which is no param of {dag.dag_id}.{hint}")
    _last_used[key] = used
    return run


def _keys(value: Any) -> list[Any]:
    """Those of every dict in some JSON, in their order."""
    if isinstance(value, dict):
        return [(key, _keys(item)) for key, item in value.items()]
    return list(map(_keys, value)) if isinstance(value, list) else []


def _undated(dag: Workflow, logical_date: dates.When | None, explain: bool) -> RunRecord:
    if dag.dialect.always_dated:
        raise FlownbError(
            f"{dag.dag_id} is written for Airflow 2, where every run has a logical date. Leave out dated=False "
            "(--no-date)."
        )
    if logical_date is not None:
        raise FlownbError(f"dated=False (--no-date) means no logical date, so leave out it or the date {logical_date}.")
    run = RunRecord(dag.dag_id, DagRunType.MANUAL, None, None, None, dates.now(), dialect=dag.dialect.version)
    if explain:
        run.notes.append("Like a run that assets trigger, it has no logical date, and so no ds or data interval.")
    return run


def new_test(
    dag: Workflow,
    logical_date: dates.When | None,
    conf: Mapping[str, Any] | None,
    manual: bool,
    dated: bool | None,
    known: Known | None = None,
) -> RunRecord:
    """A record for a test of one task. By default it has the date of the last run or test, or like it has none."""
    from flownb.store import overview

    notes = make_ready(dag, known)
    store = open_store()
    last_source = known.source_if_last(store) if known else None
    is_repeat = last_source is not None
    source = history.source_of(dag, store) if last_source is None else last_source
    may_be_on_pulled = logical_date or (not is_repeat and store.is_newest_pulled(dag.dag_id, source))
    test = test_on_pulled_run(dag, logical_date, conf) if may_be_on_pulled else None
    if test and dated in (None, test.logical_date is not None):
        return test
    key = (store.home, dag.dag_id, source)
    last = _last_used.get(key)
    if logical_date is None and not is_repeat and (latest := overview.last_stored(store, dag.dag_id, source)):
        last = _last_used[key] = _used_by(dag, latest, last)
    if last and dated is None and logical_date is None and not manual:
        dated = last.dated or dag.dialect.always_dated
    test = _record(dag, store, source, logical_date, conf, manual, dated)
    test.run_type = DagRunType.TEST
    test.notes += notes
    return test


def _used_by(dag: Workflow, run: RunRecord, last: _Used | None) -> _Used:
    """The date of a stored run or test, which a backfill, a resume or another process may have worked on."""
    if run.logical_date is None:
        return (last or _Used(None, manual=False, dated=False))._replace(dated=False)
    if run.run_type is not DagRunType.TEST:
        return _Used(run.logical_date, run.run_type not in (DagRunType.SCHEDULED, DagRunType.BACKFILL_JOB), dated=True)
    if last and last.moment == run.logical_date:
        return last._replace(dated=True)
    try:
        scheduled = runs.run_on(dag, run.logical_date, whole_day=False).data_interval
    except FlownbError:
        scheduled = None
    return _Used(run.logical_date, scheduled != (run.data_interval_start, run.data_interval_end), dated=True)


def test_on_pulled_run(
    dag: Workflow, logical_date: dates.When | None, conf: Mapping[str, Any] | None
) -> RunRecord | None:
    """A record with the dates, conf and Variables of a pulled run, if that is the newest run, or the date's newest."""
    newest = history.runs_on(dag, logical_date) if logical_date else history.runs_of(dag, tests=True, limit=1)
    if not (newest and (pulled := newest[0]).setup.pulled_from and conf in (None, pulled.conf)):
        return None
    of_the_pull = ("pulled_from", "variables", "last_success", "private_id")
    setup = RunSetup(**{name: getattr(pulled.setup, name) for name in of_the_pull})
    when = (pulled.logical_date, pulled.data_interval_start, pulled.data_interval_end, pulled.run_after)
    same: dict[str, Any] = {name: getattr(pulled, name) for name in ("conf", "dialect", "asset_events", "source")}
    return RunRecord(dag.dag_id, DagRunType.TEST, *when, setup=setup, **same)


def _date(dag: Workflow, asked: dates.When | None, manual: bool, last: _Used | None) -> tuple[DagRunInfo, bool]:
    by_hand = manual or not dag.timetable.periodic
    if asked is not None:
        moment = dates.parse(asked, dag.timezone)
        return (runs.manual_run(dag, moment) if manual else runs.run_on(dag, moment, dates.is_day(asked))), by_hand
    if last and last.moment and (by_hand or last.manual):
        return runs.manual_run(dag, last.moment), True
    if last and last.moment:
        try:
            return runs.run_on(dag, last.moment, whole_day=False), False
        except FlownbError:
            pass  # Its schedule has changed since.
    due = None if manual else runs.latest_due(dag, dates.now())
    return (due, False) if due else (runs.manual_run(dag, dates.now()), True)


def checked_conf(dag: Workflow, conf: Mapping[str, Any] | None) -> dict[str, Any]:
    """`conf` as Airflow would hold it, once the DAG's params have accepted it."""
    stored = conf_as_json(conf)
    if stored and dag.dialect.jsonb:
        stored = jsonb.read_back(stored)
        _require_storable(stored)
    if dag.params:
        dag.params.merged(stored).validate(dag.dialect.param_formats)
    return stored


def _require_storable(value: Any) -> None:
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _require_storable(item)
    elif isinstance(value, str) and "\0" in value:
        raise FlownbError("conf has a NUL character, which Airflow 3's database can't store. Leave it out.")
    elif isinstance(value, int) and value not in jsonb.INTEGERS:
        raise FlownbError("conf has a number of more than 64 bits, which Airflow 3 can't send a task. Give it as text.")


def conf_as_json(conf: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(conf, Mapping | None):
        raise FlownbError(f"conf must be a dict, such as {{'limit': 10}}, not a {type(conf).__name__}.")
    try:
        stored: dict[str, Any] = json.loads(json.dumps(dict(conf), allow_nan=False)) if conf else {}
    except (TypeError, ValueError) as error:
        raise FlownbError(f"Airflow keeps conf as JSON, and this is not: {error}. Use text and numbers.") from None
    return stored


def start(
    dag: Workflow, run: RunRecord, options: RunOptions, background: bool = False, store: Store | None = None
) -> Runner:
    """Run to the end, or with `background` only until the run is stored."""
    if background and options.executor is None:
        from flownb.engine.threads import ThreadExecutor

        options.executor = ThreadExecutor(1)
    options.echo &= not background
    runner = Runner(dag, run, store or open_store(), options)
    runner.begin()
    key = (runner.store.home, run.key)
    active[key] = runner

    def execute() -> None:
        try:
            runner.execute()
            if options.retries != "wait" and (reminder := usage.reminder(runner.store)):
                runner.note(reminder)
        finally:
            if background:
                runner.done.wait()  # It may still be stopping.
            if active.get(key) is runner:
                del active[key]

    if background:
        from flownb.engine.threads import new_thread

        new_thread(execute, f"flownb run {dag.dag_id}").start()
    else:
        with interrupts.explained(lambda: interrupts.of_run(runner)):
            execute()
    return runner
