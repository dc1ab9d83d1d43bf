"""Operators that decide which tasks after them run."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from flownb.model import dates
from flownb.model.errors import AirflowException, DownstreamTasksSkipped, suggest
from flownb.model.runtime import running
from flownb.model.states import DagRunType
from flownb.model.tasks.operator import BaseOperator, LoggingMixin
from flownb.model.tasks.xcom_arg import SKIP_KEY


class SkipMixin(LoggingMixin):
    """Lets an operator skip others. The choice is kept as an XCom, so it holds when a run is resumed."""

    def skip(self, *args: Any, ti: Any = None, tasks: Iterable[BaseOperator] = (), **airflow_2: Any) -> None:
        """Skip `tasks`. Takes Airflow 3's `(ti, tasks)` and Airflow 2's `(dag_run, execution_date, tasks)`."""

        if skipped := [task.task_id for task in (args[1:3][-1] if len(args) > 1 and not tasks else tasks)]:
            _announce(running(), {"skipped": skipped}, skipped)

    def skip_all_except(self, ti: Any, branch_task_ids: str | Iterable[str] | None) -> None:
        """Skip the direct children that are neither chosen nor downstream of one that is."""
        dag, children = ti.task.dag, ti.task.downstream_task_ids
        chosen = _ids(branch_task_ids)
        for name in chosen:
            if name not in dag.task_dict:
                raise AirflowException(
                    f"The branch chose {name!r}, which is no task of {dag.dag_id}."
                    + (suggest(name, dag.task_dict) or f" After it come: {', '.join(sorted(children))}.")
                )
        followed = children & {*chosen, *dag.reach(chosen)}
        if children:
            _announce(ti, {"followed": sorted(followed)}, children - followed)


def _ids(choice: Any) -> list[str]:
    names = (
        []
        if choice is None
        else list(choice)
        if isinstance(choice, Iterable) and not isinstance(choice, str)
        else [choice]
    )
    if not all(isinstance(name, str) for name in names):
        raise AirflowException(f"A branch must return a task id, a list of them, or None, not {choice!r:.80}.")
    return names


def _announce(ti: Any, decision: dict[str, list[str]], skipped: Iterable[str]) -> None:
    ti.xcom_push(SKIP_KEY, decision)
    if skipped:
        ti.log.info("Skipping %s", ", ".join(sorted(skipped)))
        if ti.map_index < 0 and not ti.task.dag.dialect.pushes_after_skipping:
            raise DownstreamTasksSkipped


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Any, branches_to_execute: Any) -> Any:
        """Follow the tasks named, and the first tasks of the groups named."""
        groups = context["dag"].task_group_dict
        chosen = [
            task_id
            for name in _ids(branches_to_execute)
            for task_id in ([task.task_id for task in groups[name].roots] if name in groups else [name])
        ]
        self.skip_all_except(context["ti"], chosen)
        return branches_to_execute

    #: How a mocked result is acted on.
    steer = do_branch


class BaseBranchOperator(BaseOperator, BranchMixIn):
    """Subclass it and write `choose_branch(context)`, which returns the ids to follow."""

    def choose_branch(self, context: Any) -> Any:
        raise NotImplementedError(f"{self.task_type} has no choose_branch(self, context) method.")

    def execute(self, context: Any) -> Any:
        return self.do_branch(context, self.choose_branch(context))


class LatestOnlyOperator(BaseBranchOperator):
    """Skips what follows it in every scheduled run but the latest: `LatestOnlyOperator(task_id="latest") >> mail`."""

    def choose_branch(self, context: Any) -> list[str]:
        from flownb.model.timetables.base import DataInterval, TimeRestriction

        run, children, now = context["dag_run"], sorted(self.downstream_task_ids), dates.now()
        if run.run_type is DagRunType.MANUAL or not run.data_interval_end:
            return children
        covered = DataInterval(run.data_interval_start, run.data_interval_end).converted(dates.utc)
        following = self.dag.timetable.following(covered, TimeRestriction(covered.end, None, catchup=True), now)
        if following is None:
            return children
        since = following.data_interval.start if self.dag.dialect.latest_only_by_next_run else covered.start
        return children if since < now <= following.data_interval.end else []


class _TwoWays(BaseBranchOperator):
    def __init__(self, *, follow_task_ids_if_true: Any, follow_task_ids_if_false: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false

    def holds(self, context: Any) -> bool:
        raise NotImplementedError

    def choose_branch(self, context: Any) -> Any:
        return self.follow_task_ids_if_true if self.holds(context) else self.follow_task_ids_if_false


def run_moment(context: Any) -> dt.datetime:
    """The logical date, or when the run was due if it has none."""
    moment: dt.datetime = context.get("logical_date") or context["dag_run"].run_after
    return moment


class BranchDateTimeOperator(_TwoWays):
    """Branches on whether now (or the logical date) is between two datetimes or times of day."""

    def __init__(self, *, target_lower: Any, target_upper: Any, use_task_logical_date: bool = False, **kwargs: Any):
        if target_lower is None and target_upper is None:
            raise AirflowException("Give target_lower, target_upper or both.")
        self.use_task_logical_date = kwargs.pop("use_task_execution_date", use_task_logical_date)
        super().__init__(**kwargs)
        self.target_lower = target_lower
        self.target_upper = target_upper

    def holds(self, context: Any) -> bool:
        zone = self.dag.timezone
        now = run_moment(context) if self.use_task_logical_date else dates.now().astimezone(zone)

        def on_that_day(target: Any) -> dt.datetime:
            if not isinstance(target, dt.datetime | dt.time):
                raise TypeError(f"{self.task_id} takes datetimes or times, with no templates, not {target!r}.")
            return dates.parse(dt.datetime.combine(now.date(), target) if isinstance(target, dt.time) else target, zone)

        lower, upper = (now if end is None else on_that_day(end) for end in (self.target_lower, self.target_upper))
        if upper < lower and isinstance(self.target_upper, dt.time) and self.target_lower is not None:
            upper += dt.timedelta(days=1)
        return lower <= now <= upper


class WeekDay(IntEnum):
    MONDAY, TUESDAY, WEDNESDAY, THURSDAY, FRIDAY, SATURDAY, SUNDAY = range(1, 8)


def week_days(days: Any) -> set[WeekDay]:
    """From one name or `WeekDay`, or several."""
    try:
        listed = [days] if isinstance(days, str | int) else days
        return {WeekDay[day.upper()] if isinstance(day, str) else WeekDay(day) for day in listed}
    except KeyError as error:
        raise ValueError(f"{error} is not a day of the week. Write it in full, as in 'Monday'.") from None


class BranchDayOfWeekOperator(_TwoWays):
    """Branches on whether today (or the logical date) is one of `week_day`."""

    def __init__(self, *, week_day: Any, use_task_logical_date: bool = False, **kwargs: Any) -> None:
        self.use_task_logical_date = kwargs.pop("use_task_execution_day", use_task_logical_date)
        super().__init__(**kwargs)
        self.week_day = week_days(week_day)

    def holds(self, context: Any) -> bool:
        now = run_moment(context) if self.use_task_logical_date else dates.now().astimezone(self.dag.timezone)
        return now.isoweekday() in self.week_day
