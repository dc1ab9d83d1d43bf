"""The public `DAG`, and `@dag`."""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, Unpack, overload

from flownb.api import dialects, display, registry
from flownb.api.dagrun import DagRun
from flownb.api.runs import launch, options
from flownb.model import dates
from flownb.model.errors import FlownbError, suggest
from flownb.model.workflow import Workflow
from flownb.operators.decorators import TaskDecorator
from flownb.providers.libraries.watch import watch
from flownb.source import history
from flownb.staleness import reuse
from flownb.store import asset_events, sources
from flownb.store.database import open_store

if TYPE_CHECKING:
    from pandas import DataFrame

    from flownb.api.taskinstance import TaskInstance
    from flownb.checks.findings import Findings
    from flownb.staleness.reasons import Reason
    from flownb.views.request import Request
    from flownb.views.widget.widget import GraphView

P = ParamSpec("P")
_NOT_THE_AUTHOR = ("flownb", "IPython", "contextlib")


class DAG(Workflow):
    """A workflow. It takes the arguments of Airflow's `DAG`, and `airflow=2` or `3` to say whose rules apply.

    >>> with DAG("sales", schedule="@daily", start_date=datetime(2025, 1, 1)) as sales:
    ...     total(extract())
    >>> sales.run("2025-03-10").output("total")
    """

    def __init__(
        self, dag_id: str, description: str | None = None, *, airflow: int | str | None = None, **settings: Any
    ):
        if description is not None:
            settings["description"] = description
        watch()
        dialect, self.dialect_is_open = dialects.choose(airflow, settings)
        self.declared_for = airflow  # Export goes by a release that is named here.
        fileloc, self.declared_in = _defining_files()
        super().__init__(dag_id, dialect, fileloc, settings)
        registry.dags[dag_id] = self

    @property
    def task(self) -> TaskDecorator:
        """`@dag.task`: `@task` for this DAG."""
        return TaskDecorator(dag=self)

    # Running it

    def run(
        self,
        logical_date: dates.When | None = None,
        conf: Mapping[str, Any] | None = None,
        *,
        manual: bool = False,
        dated: bool | None = None,
        executor: Any = "kernel",
        workers: int | None = None,
        fresh: bool = False,
        changed: bool = False,
        refresh: str | Collection[str] = (),
        mock: Mapping[str, Any] | None = None,
        callbacks: bool = False,
        allow: str | Collection[str] | None = None,
        connections: Mapping[str, str] | None = None,
        storage: Mapping[str, str] | None = None,
        local: str | Collection[str] | None = None,
        follow: bool = False,
        background: bool = False,
        dry_run: bool = False,
    ) -> DagRun:
        """Run every task, and return the run, failed or not: `sales.run("2025-03-10").task_instances`.

        logical_date: the scheduled run of that day or instant. By default the one last used, else the latest due.
        manual: imitate a trigger at that instant instead.
        dated: False gives an Airflow 3 run with no logical date, as `airflow dags trigger` makes. That is the default
            for a DAG that only assets schedule.
        executor: "kernel", "threads", "subprocess", "dask", "celery" or "kubernetes", with `workers` and `fresh`.
        changed: run only what is stale, and the tasks named in `refresh`; reuse the other results.
        mock: results that stand in for tasks, by task id.
        callbacks: call callbacks and send alerts, which are otherwise only listed.
        allow, connections: protected connections that tasks may use, and ids that stand for others.
        storage: folders or URLs that stand for parts of an object store: `{"s3://lake": "./lake"}`.
        local: tasks of `@task.docker` or `@task.kubernetes` to rehearse on this machine, with no container.
        follow: also run the loaded DAGs that its assets trigger. Their runs are in the result's `followed`.
        background: return at once.
        dry_run: run nothing, and return a DataFrame of the tasks with their rendered arguments and hosts.
        """
        if follow and (background or dry_run):
            raise FlownbError("follow waits for the run's assets, so it goes with neither background nor dry_run.")
        record = launch.new_run(self, logical_date, conf, manual, dated)
        how = options.How(executor=executor, workers=workers, fresh=fresh, mock=mock, callbacks=callbacks)
        how.update(options.How(allow=allow, connections=connections, storage=storage, local=local))
        chosen = options.for_run(self, record, how)
        if dry_run:
            from flownb.api.runs.dry_run import rehearse

            return rehearse(self, record, chosen)  # type: ignore[return-value]
        reuse.prepare(self, record, open_store(), chosen, changed, options.names(refresh))
        events_before = asset_events.latest_id(open_store()) if follow else 0
        runner = launch.start(self, record, chosen, background)
        run = DagRun(self, record, runner.store, runner, how)
        if follow:
            from flownb.api.runs.follow import consumers

            started = consumers(runner, events_before)
            run.followed = [DagRun(registry.dags[each.run.dag_id], each.run, each.store, each) for each in started]
        return run

    def test(
        self,
        run_after: dates.When | None = None,
        logical_date: dates.When | None = None,
        run_conf: Mapping[str, Any] | None = None,
        *,
        execution_date: dates.When | None = None,
        use_executor: bool = False,
        mark_success_pattern: str | re.Pattern[str] | None = None,
    ) -> DagRun:
        """Airflow's `dag.test()`: a manual run, now unless dated, that waits before retries and calls callbacks."""
        if not self.dialect.test_takes_run_after:
            execution_date, run_after = execution_date or run_after, None  # It is the first parameter there.
        record = launch.new_run(self, logical_date or execution_date or dates.now(), run_conf, manual=True)
        if self.dialect.test_takes_run_after:
            record.run_after = dates.utc(dates.parse(run_after or dates.now()))
        marked = [name for name in self.task_dict if mark_success_pattern and re.fullmatch(mark_success_pattern, name)]
        executor = "subprocess" if use_executor else "kernel"
        chosen = options.for_run(
            self, record, options.How(executor=executor, callbacks=True, mock=dict.fromkeys(marked))
        )
        chosen.retries = "wait"
        reuse.prepare(self, record, open_store(), chosen)
        runner = launch.start(self, record, chosen)
        return DagRun(self, record, runner.store, runner)

    # One task at a time

    def test_task(
        self,
        task_id: str,
        logical_date: dates.When | None = None,
        conf: Mapping[str, Any] | None = None,
        *,
        manual: bool = False,
        dated: bool | None = None,
        upstream: bool = False,
        refresh: str | Collection[str] = (),
        inputs: Mapping[str, Any] | None = None,
        xcoms: Any = None,
        map_index: int | None = None,
        background: bool = False,
        **how: Unpack[options.How],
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
        from flownb.api.runs.single_task import Asked, SingleTaskTest

        again = options.names(refresh)
        asked = Asked(task_id, logical_date, conf, manual, dated, map_index, upstream, again, inputs, xcoms)
        return SingleTaskTest(self, asked, how).run(background)

    def task_inputs(
        self,
        task_id: str,
        logical_date: dates.When | None = None,
        conf: Mapping[str, Any] | None = None,
        *,
        manual: bool = False,
        dated: bool | None = None,
        upstream: bool = False,
        map_index: int | None = None,
        **how: Unpack[options.How],
    ) -> dict[str, Any]:
        """The arguments that `test_task` would give a task, without running it: `sales.task_inputs("total")`."""
        from flownb.api.runs.single_task import Asked, SingleTaskTest

        asked = Asked(task_id, logical_date, conf, manual, dated, map_index, upstream)
        return SingleTaskTest(self, asked, how).arguments()

    def stale_tasks(
        self, logical_date: dates.When | None = None, conf: Mapping[str, Any] | None = None, *, missing: bool = False
    ) -> dict[str, Reason]:
        """The tasks whose stored result can't be reused, each with the reason: `sales.stale_tasks()`.

        By default it is for the date and conf of the DAG's latest run or test. `missing` adds the tasks with no result.
        """
        from flownb.api.runs.stale import stale_tasks

        return stale_tasks(self, logical_date, conf, missing)

    def check(self) -> Findings:
        """What works here and would bite on Airflow, as a list that is empty when all is well. No task runs.

        It looks for reads and network calls outside tasks, a start date that moves, passwords in the code, tasks that
        share a global or a local file, a catchup of hundreds of runs, and XComs of the last run that are too big.

        >>> sales.check()
        """
        from flownb.checks.check import check

        return check(self)

    # Its schedule

    def next_runs(self, n: int = 5, after: dates.When | None = None) -> DataFrame:
        """The first `n` runs of a deployment made now, or with `after` those that start later than that.

        `run_after` is when a run starts, and `logical_date` is what its `ds` says. Times are in UTC.

        >>> sales.next_runs(3, after="2025-03-29")
        """
        from flownb.api.runs import due
        from flownb.views import frames

        launch.make_ready(self)
        return frames.coming_runs(due.coming(self, n, after))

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
        from flownb.api.runs.backfill import backfill

        return backfill(self, start, end, conf, max_active_runs, rerun, dry_run, progress, how)

    # Its stored runs

    @property
    def runs(self) -> DataFrame:
        """A row for each stored run, the oldest first."""
        from flownb.views import frames

        return frames.runs(history.runs_of(self)[::-1])

    def get_run(self, run_id: str | None = None, logical_date: dates.When | None = None) -> DagRun:
        """A stored run, by id or date, or else the latest: `sales.get_run().resume()`."""
        store = open_store()
        named = {"run_id": run_id, "tests": bool(run_id)}
        found = (
            history.runs_on(self, logical_date, **named) if logical_date else history.runs_of(self, limit=1, **named)
        )
        if not found:
            which = f" {run_id!r}" if run_id else f" for {logical_date}" if logical_date else " yet"
            hint = suggest(run_id, (run.run_id for run in history.runs_of(self, limit=500))) if run_id else ""
            if others := set(sources.with_runs(store, self.dag_id)) - {history.source_of(self, store)}:
                hint += f" The runs of {min(others) or 'a kernel with no file'}, which uses the same id, are its own."
            raise FlownbError(f"{self.dag_id} has no run{which} in {store.home}.{hint}")
        return DagRun(self, found[0], store)

    def pull(self, url: str, *, variables: str | Collection[str] = ()) -> DagRun:
        """Copy a run from a real Airflow, to debug, test and resume it here. Nothing on the server is changed.

        url: the run's address in the browser's bar. A DAG's address means its latest failed run.
        variables: the keys of Variables to copy besides those that the code names.

        >>> sales.pull("https://airflow.example.com/dags/sales").notes
        """
        from flownb.pull import steps

        launch.make_ready(self)
        store = open_store()
        return DagRun(self, steps.pull(self, url, options.names(variables), store), store)

    # Showing it

    def graph(
        self, run: DagRun | str | None = None, *, upstream_of: str | None = None, downstream_of: str | None = None
    ) -> GraphView:
        """The live graph, which displaying the DAG also gives: `sales.graph(upstream_of="total")`.

        run: a run or its id, to show in the place of the latest.
        upstream_of, downstream_of: draw only this task and those on one side of it.
        """
        return display.widget(self._request(run, upstream_of, downstream_of))

    def grid(self) -> GraphView:
        """The latest runs by tasks, under the graph. A click on one shows it on the graph: `sales.grid()`."""
        return display.widget(self._request(chart="Grid"))

    def gantt(self, run: DagRun | str | None = None) -> GraphView:
        """When each task of a run ran, by default of the latest: `sales.gantt()`."""
        return display.widget(self._request(run, chart="Gantt"))

    def durations(self) -> GraphView:
        """How long each task has taken over the latest runs: `sales.durations()`."""
        return display.widget(self._request(chart="Durations"))

    def _request(
        self,
        run: DagRun | str | None = None,
        upstream_of: str | None = None,
        downstream_of: str | None = None,
        chart: str | None = None,
    ) -> Request:
        from flownb.api.actions import Buttons

        run = self.get_run(run) if isinstance(run, str) else run
        if run is not None and not (isinstance(run, DagRun) and run.dag_id == self.dag_id):
            raise FlownbError(f"run must be a run of {self.dag_id}, or the id of one. It is {run!r:.80}.")
        return display.request(self, Buttons(), None if run is None else run.record, upstream_of, downstream_of, chart)

    def _ipython_display_(self) -> None:
        from flownb.views.display import display as show

        show(self._request())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from flownb.views.display import as_text

        display.pretty(self, printer, lambda: as_text(self._request()))

    def cli(self) -> None:
        """Airflow's `dag.cli()` has no counterpart here."""
        raise FlownbError(f"Use flownb's own command: flownb run {self.fileloc} --dag {self.dag_id}")


def _defining_files() -> tuple[str, str]:
    """The file of the nearest caller outside flownb, and the cell or script that called it, if one did.

    A notebook's DAG is taken to be in the working directory.
    """
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_AUTHOR:
        frame = frame.f_back
    nearest = frame.f_globals.get("__file__") or history.IN_A_KERNEL
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    top = frame.f_globals.get("__file__") or history.IN_A_KERNEL
    is_main = frame.f_globals.get("__name__") == "__main__" and not frame.f_globals.get("__spec__")
    is_cell_or_script = is_main and top.endswith((".py", history.IN_A_KERNEL))
    return os.path.abspath(nearest), os.path.abspath(top if is_cell_or_script else nearest)


@overload
def dag(dag_id: Callable[P, Any], **settings: Any) -> Callable[P, DAG]: ...
@overload
def dag(dag_id: str = "", **settings: Any) -> Callable[[Callable[P, Any]], Callable[P, DAG]]: ...
def dag(dag_id: Any = "", **settings: Any) -> Any:
    """Declare a DAG as a function, whose arguments become params. Calling the function gives the DAG.

    >>> @dag(schedule="@daily")
    ... def sales(region="eu"):
    ...     total(extract(region))
    >>> sales().run(conf={"region": "us"})
    """
    name = dag_id if isinstance(dag_id, str) else ""

    def decorate(function: Callable[..., Any]) -> Callable[..., DAG]:
        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> DAG:
            given = inspect.signature(function).bind(*args, **kwargs)
            given.apply_defaults()
            with DAG(name or function.__name__, **settings) as made:
                if function.__doc__ and not made.doc_md:
                    made.doc_md = function.__doc__
                function(**{key: made.param(key, value) for key, value in given.arguments.items()})
            return made

        return make

    return decorate(dag_id) if callable(dag_id) else decorate
