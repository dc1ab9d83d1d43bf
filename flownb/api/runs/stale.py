"""What `dag.stale_tasks` does. Looking changes nothing, not even the date last used."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flownb.api.runs import launch
from flownb.model import dates
from flownb.model.records import RunRecord
from flownb.model.runtime import Access
from flownb.model.states import DagRunType
from flownb.model.timetables import runs
from flownb.model.workflow import Workflow
from flownb.source import history
from flownb.staleness.known import Known
from flownb.staleness.reasons import Reason
from flownb.staleness.report import NOT_RUN, StalenessReport
from flownb.store.database import open_store


def stale_tasks(
    dag: Workflow,
    logical_date: dates.When | None,
    conf: Mapping[str, Any] | None,
    missing: bool,
    like: RunRecord | None = None,
) -> dict[str, Reason]:
    """As a test with no mocks and no redirects would find them: by default on the date of `like`, or the latest."""
    dag.refresh()
    latest = like or history.latest(dag)
    if not latest:
        return dict.fromkeys(dag.task_dict if missing else (), NOT_RUN)
    pulled = launch.test_on_pulled_run(dag, logical_date or latest.logical_date, conf)
    test = pulled or _test_like(dag, latest, logical_date, conf)
    known = _known_after(dag, like) if like else None
    report = StalenessReport(dag, test, open_store(), Access(), dag.task_dict.keys(), known=known)
    shown = (name for name in filter(report.stale.__contains__, dag.task_dict) if missing or name in report.results)
    return {task_id: report.reason(task_id) for task_id in shown}


def _known_after(dag: Workflow, test: RunRecord) -> Known | None:
    """For another date it would have to start again, and then so would the next test."""
    from flownb.source import kernel

    known = kernel.known_of(dag)
    return known if known and known.test_key == test.key else None


def _test_like(
    dag: Workflow, latest: RunRecord, logical_date: dates.When | None, conf: Mapping[str, Any] | None
) -> RunRecord:
    if logical_date is None:
        when = (latest.logical_date, latest.data_interval_start, latest.data_interval_end, latest.run_after)
        conf = latest.conf if conf is None else conf
    else:
        info = runs.run_on(dag, dates.parse(logical_date, dag.timezone), dates.is_day(logical_date))
        when = (info.logical_date, *info.data_interval, info.run_after)
    return RunRecord(dag.dag_id, DagRunType.TEST, *when, dict(conf or {}), source=latest.source)
