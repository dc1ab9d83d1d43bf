"""The edit loop's part of `DAG`: one task at a time, on what the tasks before it stored."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Unpack, cast

if TYPE_CHECKING:
    from flownb.api.dag import DAG
    from flownb.api.runs.options import How
    from flownb.api.taskinstance import TaskInstance
    from flownb.model.dates import When


class Editing:
    """The part of `DAG` that tests one task and knows which results are fresh."""

    def test_task(
        self,
        task_id: str,
        logical_date: When | None = None,
        conf: Mapping[str, Any] | None = None,
        *,
        manual: bool = False,
        upstream: bool = False,
        refresh: str | Collection[str] = (),
        inputs: Mapping[str, Any] | None = None,
        xcoms: Any = None,
        map_index: int | None = None,
        background: bool = False,
        **how: Unpack[How],
    ) -> TaskInstance:
        """Try one task once, on the stored outputs of the same date and conf: `sales.test_task("total").output`.

        It refuses if an output that the task reads is missing or stale.

        upstream: first run the tasks before it that are missing or stale.
        refresh: tasks before it to run again even if they are fresh, with those in between.
        inputs: arguments given by hand, such as `{"orders": frame}`.
        xcoms: other tasks' XComs, as `{"extract": value, ("extract", "key"): value}`, or the JSON that Airflow's
            API returns for XComs, or the path of a file with that JSON.
        map_index: one instance of a mapped task. Without it all of them run, and `.output` is a list.
        background: return once the task has started.

        The other arguments, `mock` among them, are those of `run`.
        """
        from flownb.api.runs.single_task import SingleTaskRun

        trial = SingleTaskRun(cast("DAG", self), task_id, logical_date, conf, manual, map_index, how)
        return trial.gather(upstream, refresh, inputs, xcoms).run(background)

    def task_inputs(
        self,
        task_id: str,
        logical_date: When | None = None,
        conf: Mapping[str, Any] | None = None,
        *,
        manual: bool = False,
        upstream: bool = False,
        map_index: int | None = None,
        **how: Unpack[How],
    ) -> dict[str, Any]:
        """The arguments that `test_task` would give a task, without running it: `sales.task_inputs("total")`."""
        from flownb.api.runs.single_task import SingleTaskRun

        trial = SingleTaskRun(cast("DAG", self), task_id, logical_date, conf, manual, map_index, how)
        return trial.gather(upstream).arguments()

    def stale_tasks(
        self, logical_date: When | None = None, conf: Mapping[str, Any] | None = None, *, missing: bool = False
    ) -> dict[str, str]:
        """The tasks whose stored result can't be reused, each with the reason: `sales.stale_tasks()`.

        By default it is for the date and conf of the DAG's latest run or test. `missing` adds the tasks with no result.
        """
        from flownb.staleness import report

        return report.stale_tasks(cast("DAG", self), logical_date, conf, missing)
