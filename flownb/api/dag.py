"""The public `DAG`, and `@dag`."""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, overload

from flownb.api import dialects, registry
from flownb.api.checking import Checking
from flownb.api.dagrun import DagRun
from flownb.api.display import Showing
from flownb.api.editing import Editing
from flownb.api.runs import launch, options
from flownb.api.timing import Timing
from flownb.model import dates
from flownb.model.errors import FlownbError, suggest
from flownb.model.workflow import Workflow
from flownb.operators.decorators import TaskDecorator
from flownb.staleness import reuse
from flownb.store.database import open_store

if TYPE_CHECKING:
    from pandas import DataFrame

P = ParamSpec("P")
_NOT_THE_AUTHOR = ("flownb", "IPython", "contextlib")


class DAG(Showing, Timing, Editing, Checking, Workflow):
    """A workflow. It takes the arguments of Airflow's `DAG`, and `airflow=2` or `3` to say whose rules apply.

    >>> with DAG("sales", schedule="@daily", start_date=datetime(2025, 1, 1)) as sales:
    ...     total(extract())
    >>> sales.run("2025-03-10").output("total")
    """

    def __init__(self, dag_id: str, description: str | None = None, *, airflow: int | None = None, **settings: Any):
        if description is not None:
            settings["description"] = description
        dialect, self.dialect_is_open = dialects.choose(airflow, settings)
        super().__init__(dag_id, dialect, _defining_file(), settings)
        registry.dags[dag_id] = self

    @property
    def task(self) -> TaskDecorator:
        """`@dag.task`: `@task` for this DAG."""
        return TaskDecorator(dag=self)

    def run(
        self,
        logical_date: dates.When | None = None,
        conf: Mapping[str, Any] | None = None,
        *,
        manual: bool = False,
        executor: Any = "kernel",
        workers: int | None = None,
        fresh: bool = False,
        changed: bool = False,
        refresh: str | Collection[str] = (),
        mock: Mapping[str, Any] | None = None,
        callbacks: bool = False,
        allow: str | Collection[str] | None = None,
        connections: Mapping[str, str] | None = None,
        background: bool = False,
        dry_run: bool = False,
    ) -> DagRun:
        """Run every task, and return the run, failed or not: `sales.run("2025-03-10").task_instances`.

        logical_date: the scheduled run of that day or instant. By default the one last used, else the latest due.
        manual: imitate a trigger at that instant instead.
        executor: "kernel", "threads", "subprocess", "dask" or "celery", with `workers`, and `fresh` processes.
        changed: run only what is stale, and the tasks named in `refresh`; reuse the other results.
        mock: results that stand in for tasks, by task id.
        callbacks: call callbacks and send alerts, which are otherwise only listed.
        allow, connections: protected connections that tasks may use, and ids that stand for others.
        background: return at once.
        dry_run: run nothing, and return a DataFrame of the tasks with their rendered arguments and hosts.
        """
        record = launch.new_run(self, logical_date, conf, manual)
        how = options.How(executor=executor, workers=workers, fresh=fresh, mock=mock, callbacks=callbacks)
        how.update(options.How(allow=allow, connections=connections))
        chosen = options.interactive(self, **how)
        if dry_run:
            from flownb.api.runs.dry_run import rehearse

            return rehearse(self, record, chosen)  # type: ignore[return-value]
        reuse.prepare(self, record, open_store(), chosen, changed, options.names(refresh))
        runner = launch.start(self, record, chosen, background)
        run = DagRun(self, record, runner.store, runner)
        run.how = how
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
        chosen = options.interactive(self, executor=executor, callbacks=True, mock=dict.fromkeys(marked))
        chosen.retries = "wait"
        reuse.prepare(self, record, open_store(), chosen)
        runner = launch.start(self, record, chosen)
        return DagRun(self, record, runner.store, runner)

    @property
    def runs(self) -> DataFrame:
        """A row for each stored run, the oldest first."""
        from flownb.views import frames

        return frames.runs(open_store().runs(self.dag_id)[::-1])

    def get_run(self, run_id: str | None = None, logical_date: dates.When | None = None) -> DagRun:
        """A stored run, by id or date, or else the latest: `sales.get_run().resume()`."""
        store = open_store()
        found = store.runs(self.dag_id, run_id=run_id, tests=bool(run_id), limit=-1 if logical_date else 1)
        if logical_date:
            moment, whole_day = dates.parse(logical_date, self.timezone), dates.is_day(logical_date)
            found = [
                run
                for run in found
                if (at := run.logical_date)
                and (at.astimezone(self.timezone).date() == moment.date() if whole_day else at == moment)
            ]
        if not found:
            which = f" {run_id!r}" if run_id else f" for {logical_date}" if logical_date else " yet"
            hint = suggest(run_id, (run.run_id for run in store.runs(self.dag_id, limit=500))) if run_id else ""
            raise FlownbError(f"{self.dag_id} has no run{which} in {store.home}.{hint}")
        return DagRun(self, found[0], store)

    def cli(self) -> None:
        """Airflow's `dag.cli()` has no counterpart here."""
        raise FlownbError(f"Use flownb's own command: flownb run {self.fileloc} --dag {self.dag_id}")


def _defining_file() -> str:
    """The file of the nearest caller outside flownb. A notebook's DAG is taken to be in the working directory."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_AUTHOR:
        frame = frame.f_back
    return os.path.abspath(frame.f_globals.get("__file__") or "<notebook>")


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
