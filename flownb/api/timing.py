"""A DAG over time: the runs that it would make, and backfills."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, Unpack, cast

from flownb.api.runs import launch, options
from flownb.model import dates
from flownb.model.errors import FlownbError, LimitExceeded
from flownb.model.timetables import runs

if TYPE_CHECKING:
    from pandas import DataFrame

    from flownb.api.dag import DAG

MAX_RUNS = 100_000


class Timing:
    """The part of `DAG` that follows its schedule."""

    def next_runs(self, n: int = 5, after: dates.When | None = None) -> DataFrame:
        """The first `n` runs of a deployment made now, or with `after` those that start later than that.

        `run_after` is when a run starts, and `logical_date` is what its `ds` says. Times are in UTC.

        >>> sales.next_runs(3, after="2025-03-29")
        """
        import pandas as pd

        from flownb.views.frames import instants

        dag = cast("DAG", self)
        if not isinstance(n, int) or n < 0:
            raise FlownbError(f"n is how many runs to list, not {n!r}. For a date, write after={n!r}.")
        if n > MAX_RUNS:
            raise LimitExceeded(f"next_runs lists at most {MAX_RUNS:,} runs, not {n:,}.")
        launch.make_ready(dag)
        since = None if after is None else dates.utc(dates.parse(after, dag.timezone))
        found = list(islice(runs.coming(dag, dates.now(), since), n))
        columns = {
            "run_after": [info.run_after for info in found],
            "data_interval_start": [info.data_interval.start for info in found],
            "data_interval_end": [info.data_interval.end for info in found],
            "logical_date": [info.logical_date for info in found],
        }
        return pd.DataFrame({name: instants(values) for name, values in columns.items()})

    def backfill(
        self,
        start: dates.When,
        end: dates.When,
        conf: Mapping[str, Any] | None = None,
        *,
        max_active_runs: int | None = None,
        rerun: bool = False,
        dry_run: bool = False,
        progress: bool = True,
        **how: Unpack[options.How],
    ) -> DataFrame:
        """Make the scheduled runs with logical dates from `start` to `end`, both included, and return them.

        A date that has succeeded is kept, and a failed run goes on from its failures: the column `action` says which.
        `rerun` makes new runs for every date, and `dry_run` only lists them. Other options are those of `run`.

        >>> sales.backfill("2025-01-01", "2025-03-31", max_active_runs=4)
        """
        from flownb.api.runs import backfill

        dag = cast("DAG", self)
        steps = backfill.plan(dag, start, end, conf, rerun)
        chosen = options.interactive(dag, **how)
        if not dry_run:
            backfill.carry_out(dag, steps, chosen, max_active_runs, progress)
        return backfill.frame(steps, dry_run)
