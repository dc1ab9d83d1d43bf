"""Each task's latest result for one date, across the runs and tests of that date."""

from __future__ import annotations

import json
from itertools import groupby
from typing import NamedTuple

from flownb.model.records import FORM, NOT_REUSABLE, PARTIAL, PULLED, RunRecord, TaskRecord
from flownb.model.states import State
from flownb.store import files, rows
from flownb.store.database import Store

_SAME_DATE = "dag_id = ? AND source = ? AND logical_date IS ? AND data_interval_start IS ? AND data_interval_end IS ?"
_OF_THE_DATE = f"{_SAME_DATE} AND iif(json_extract(setup, '$.pulled_from') IS NULL, '', visibility) = ?"


class Date(NamedTuple):
    """Runs that can use each other's results, if their conf is the same too."""

    dag_id: str
    source: str
    logical_date: int | None
    data_interval_start: int | None
    data_interval_end: int | None
    #: A pulled run and the tests on it keep to themselves. This is their visibility, and empty for all other runs.
    pulled: str


class RunOfDate(NamedTuple):
    """They sort in the order in which they were last stored."""

    sequence: int
    key: int
    has_ended: bool
    start: float | None
    is_rehearsal: bool
    conf_digest: str


class Result(NamedTuple):
    """All the instances of one task, from the run in which it last ran or was skipped."""

    records: list[TaskRecord]
    run_key: int
    #: The store's counter when it ended.
    sequence: int
    #: Seconds since the epoch.
    end: float
    #: None if it must not be reused.
    fingerprint: str | None
    succeeded: bool
    uses: dict[str, str]
    #: The files that hold its bigger XComs.
    files: set[str]
    is_rehearsal: bool

    @property
    def is_pulled(self) -> bool:
        return (self.fingerprint or "").startswith(PULLED)

    def ended_after(self, other: Result) -> bool:
        """The clock can be set back, so it only decides between results that the counter does not."""
        return (self.sequence, self.end) > (other.sequence, other.end)


def date_of(run: RunRecord) -> Date:
    moments = (rows.micros(run.logical_date), rows.micros(run.data_interval_start), rows.micros(run.data_interval_end))
    return Date(run.dag_id, run.source, *moments, run.setup.visibility if run.setup.pulled_from else "")


def stored_since(store: Store, date: Date, sequence: int) -> list[RunOfDate]:
    """The runs that were stored after the counter had this value, and all that have not ended."""
    columns = "sequence, key, end IS NOT NULL, start, visibility != '', conf"
    query = f"SELECT {columns} FROM runs WHERE (end IS NULL OR sequence > ?) AND {_OF_THE_DATE} ORDER BY sequence"
    found = store.sql(query, (sequence, *date))
    return [RunOfDate._make([*row, rows.conf_digest(json.loads(conf))]) for *row, conf in found]


class Census(NamedTuple):
    """The runs of a DAG on one logical date, whatever their source or state. An index has all that this needs."""

    runs: int
    last_key: int
    #: How many of them were there at the earlier census.
    remaining: int
    #: This changes when runs go from one source to another.
    sources: str | None


def census(store: Store, date: Date, earlier_last_key: int) -> Census:
    of_the_date = "FROM runs WHERE dag_id = ?2 AND logical_date IS ?3"
    query = f"""
        SELECT (SELECT count(*) {of_the_date} AND key <= ?1), (SELECT count(*) {of_the_date} AND key > ?1),
            (SELECT max(key) {of_the_date}),
            (SELECT group_concat(source || '>' || ifnull(moved_to, '')) FROM sources WHERE dag_id = ?2)
    """
    [(remaining, new, last_key, sources)] = store.sql(query, (earlier_last_key, date.dag_id, date.logical_date))
    return Census(remaining + new, last_key or 0, remaining, sources)


def pruned_runs(store: Store, date: Date) -> list[RunOfDate]:
    """Deleted runs, which still hold the results that kept runs rely on."""
    columns = "sequence, key, 1, start, visibility != '', conf_digest"
    query = f"SELECT {columns} FROM pruned_runs WHERE {_SAME_DATE} AND iif(pulled, visibility, '') = ?"
    return list(map(RunOfDate._make, store.sql(query, date)))


def merge(latest: dict[str, Result], store: Store, run: RunOfDate) -> int:
    """Put a run's results at the end of `latest` where they are later than those there, and say how many were.

    Mocked and reused instances did not run, so they don't count.
    """
    taken = 0
    for task_id, group in groupby(store.tasks(run.key), key=lambda record: record.task_id):
        records = list(group)
        if records[0].origin or records[0].fingerprint == PARTIAL or not any(map(_took_place, records)):
            continue
        result = _result(records, run)
        if task_id not in latest or not latest[task_id].ended_after(result):
            latest.pop(task_id, None)
            latest[task_id], taken = result, taken + 1
    return taken


def _took_place(record: TaskRecord) -> bool:
    return bool(record.try_number and record.start) or record.state is State.SKIPPED


def _result(records: list[TaskRecord], run: RunOfDate) -> Result:
    fingerprint = records[0].fingerprint
    is_reusable = all(each.fingerprint == fingerprint for each in records) and (fingerprint or "")[:1] != NOT_REUSABLE
    for record in records:
        record.origin = "reused"
    return Result(
        records,
        run.key,
        sequence=max(record.sequence or 0 for record in records),
        end=max(record.end or record.start or run.start or 0 for record in records),
        fingerprint=fingerprint.partition(FORM)[0] if fingerprint and is_reusable else None,
        succeeded=all(record.state in State.success_states for record in records),
        uses={name: value for record in records for name, value in (record.uses or {}).items()},
        files=files.named_by(records),
        is_rehearsal=run.is_rehearsal,
    )
