"""The runs that a DAG's schedule calls for: the next few, or those of a range of dates."""

from __future__ import annotations

from itertools import islice, takewhile

from flownb.model import dates
from flownb.model.errors import FlownbError, LimitExceeded
from flownb.model.timetables import runs
from flownb.model.timetables.base import DagRunInfo
from flownb.model.workflow import Workflow

MAX_RUNS = 100_000


def coming(dag: Workflow, n: int, after: dates.When | None) -> list[DagRunInfo]:
    if not isinstance(n, int) or n < 0:
        raise FlownbError(f"n is how many runs to list, not {n!r}. For a date, write after={n!r}.")
    if n > MAX_RUNS:
        raise LimitExceeded(f"next_runs lists at most {MAX_RUNS:,} runs, not {n:,}.")
    since = None if after is None else dates.utc(dates.parse(after, dag.timezone))
    return list(islice(runs.coming(dag, dates.now(), since), n))


def between(dag: Workflow, start: dates.When, end: dates.When) -> list[DagRunInfo]:
    """Those with logical dates from `start` to `end` that are due by now. It is an error if there is none."""
    first, last = (dates.utc(dates.parse(value, dag.timezone)) for value in (start, end))
    last = runs.day_of(dag, last)[1] if dates.is_day(end) else last
    if not dag.timetable.periodic:
        raise FlownbError(f"A backfill follows a repeating schedule, and {dag.dag_id} has {dag.timetable.summary}.")
    if first > last:
        raise FlownbError(f"The backfill starts ({start}) after it ends ({end}). Swap the two.")
    # As on Airflow, the range may reach past the DAG's own dates.
    limits = runs.restriction_of(dag)
    limits = limits._replace(
        earliest=limits.earliest if limits.earliest and limits.earliest < first else first, latest=None
    )
    now = dates.now()
    coming = runs.runs_from(dag.timetable, limits, first)
    due = list(islice(takewhile(lambda run: run.logical_date <= last and run.run_after <= now, coming), MAX_RUNS + 1))
    if len(due) > MAX_RUNS:
        raise LimitExceeded(f"That range has over {MAX_RUNS:,} runs of {dag.dag_id}. Backfill it in parts.")
    if not due:
        nearest = next(runs.runs_from(dag.timetable, limits, first), None)
        hint = f" The next is for {nearest.logical_date} and starts at {nearest.run_after}." if nearest else ""
        raise FlownbError(f"No run of {dag.dag_id} ({dag.timetable.summary}) from {start} to {end} is due.{hint}")
    return due
