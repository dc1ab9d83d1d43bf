"""The `Host` of a run: answers its tasks from the plan in memory, and from the store for other runs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from flownb.model import jsonb
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord, TaskRecord, TaskSummary, latest_of_each_date
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.secrets.variables import get_variable
from flownb.store import asset_events, run_variables

if TYPE_CHECKING:
    from flownb.engine.protocols import OtherDags
    from flownb.engine.runner import Runner

_REPEAT = re.compile(r"(?<=\+00:00)__\d+$")


class RunHost:
    """See `model.runtime.Host` for what each method means."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.decode = runner.info.codec.decode
        self._items: dict[str, list[str] | None] = {}

    def xcoms(
        self, task_id: str | None, key: str, dag_id: str | None = None, run_id: str | None = None, prior: bool = False
    ) -> list[tuple[int, str]]:
        store, run = self.runner.store, self.runner.run
        dag_id, run_id = dag_id or run.dag_id, run_id or run.run_id
        names = [task_id] if task_id else None
        if (dag_id, run_id) != (run.dag_id, run.run_id):
            other = self._other_run(dag_id, run_id)
            found = _pushed(store.tasks(other.key, names), key, task_id) if other else []
        elif task_id in self.runner.options.unavailable:
            raise FlownbError(self.runner.options.unavailable[task_id or ""])
        else:
            node = self.runner.plan.nodes.get(task_id or "")
            records = node.instances.values() if node else self._beyond_the_plan(task_id)
            found = _pushed(records, key, task_id)
        if prior and run.logical_date:
            found = self._with_earlier(found, dag_id, task_id, key)
        return found

    def _beyond_the_plan(self, task_id: str | None) -> Iterable[TaskRecord]:
        options, plan = self.runner.options, self.runner.plan
        everything = dict.fromkeys([*options.kept, *options.others(), *([] if task_id else plan.records())])
        return [record for record in everything if task_id in (None, record.task_id)]

    def _with_earlier(
        self, found: list[tuple[int, str]], dag_id: str, task_id: str | None, key: str
    ) -> list[tuple[int, str]]:
        """Airflow 2 takes the latest value; Airflow 3 lists those of every date."""
        store, run = self.runner.store, self.runner.run
        only_latest = self.runner.dag.dialect.query_style_pulls
        before = run.logical_date and run.logical_date + timedelta(microseconds=dag_id != run.dag_id and not found)
        pages = [found]
        for other in () if found and only_latest else self._latest_before(dag_id, before):
            pages.append(_pushed(store.tasks(other.key, [task_id] if task_id else None), key, task_id))
            if pages[-1] and only_latest:
                break
        return [pushed for page in reversed(pages) for pushed in page]

    def _latest_before(self, dag_id: str, before: datetime | None) -> Iterator[RunRecord]:
        """Each earlier date's run, the latest first. Few are read at first, since one is often enough."""
        count = 1
        while page := latest_of_each_date(self.runs(dag_id, before=before, limit=count)):
            yield from page
            before, count = page[-1].logical_date, count * 8

    def _other_run(self, dag_id: str, run_id: str) -> RunRecord | None:
        own = self.runner.run
        if run_id == own.run_id and own.logical_date:
            # On Airflow two DAGs' runs of one date share their id. Here either may be a numbered repeat.
            for run in self.runs(dag_id, logical_date=own.logical_date):
                if _REPEAT.sub("", run.run_id) == _REPEAT.sub("", run_id):
                    return run
        return next(iter(self.runs(dag_id, run_id=run_id, tests=True, limit=1)), None)

    def xcom(self, task_id: str, key: str, map_index: int) -> str | None:
        node = self.runner.plan.nodes.get(task_id)
        if node is None:
            raise FlownbError(
                f"It reads the output of {task_id}, which is no longer in the DAG. Define this task again."
            )
        record = node.instances.get(map_index)
        return record.xcoms.get(key) if record and record.xcoms else None

    def output_length(self, task_id: str) -> int | None:
        items = self._output_items(task_id)
        return None if items is None else len(items)

    def output_item(self, task_id: str, index: int) -> str:
        return (self._output_items(task_id) or [])[index]

    def _output_items(self, task_id: str) -> list[str] | None:
        """Split once, so that each of many mapped instances decodes only its own item."""
        if task_id in self._items:
            return self._items[task_id]
        node = self.runner.plan.nodes[task_id]
        texts = [text for _, text in self.xcoms(task_id, RETURN_KEY)]
        items = texts if node.expansion else self.runner.info.codec.items(texts[0]) if texts else None
        if node.own.done:
            self._items[task_id] = items
        return items

    def note_reordering(self, subject: str) -> None:
        jsonb.note_reordering(self.runner.run.notes, subject)

    def variable(self, key: str) -> str | None:
        setup = self.runner.run.setup
        value = run_variables.get(setup, key)
        if setup.is_rehearsal and key not in setup.variables:
            if value != get_variable(key):
                self._note_own_value(key)
            elif setup.pulled_from and value is not None:
                self.runner.note(f"It read this project's Variable {key}, which was not pulled.")
        return value

    def set_variable(self, key: str, value: str | None) -> None:
        run_variables.put(self.runner.run.setup, key, value)
        if self.runner.run.setup.is_rehearsal:
            self._note_own_value(key)

    def _note_own_value(self, key: str) -> None:
        self.runner.note(f"The Variable {key} has a value of its own in such rehearsals. The project's is unchanged.")

    def connection(self, conn_id: str) -> dict[str, Any]:
        from flownb.secrets.connections import get_connection

        return get_connection(conn_id, self.runner.options.access)

    def redirects(self) -> dict[str, str]:
        if not ((access := self.runner.options.access).redirect or access.only_dev):
            return {}
        from flownb.secrets.connections import redirects_as_environment

        return redirects_as_environment(access)

    def runs(self, dag_id: str, **filters: Any) -> list[RunRecord]:
        run = self.runner.run
        source = run.source if dag_id == run.dag_id else self._other_dags().source_of(self.runner, dag_id)
        found = self.runner.store.runs(dag_id, source=source, **{"seen_by": run.setup, **filters})
        if not run.setup.pulled_from:
            return found
        from flownb.engine import pulled_history

        return pulled_history.answer(run, dag_id, filters, found)

    def states(self, run_key: int) -> list[TaskSummary]:
        if self.runner.run.setup.pulled_from and not run_key:  # The last success, of which only the dates are here.
            from flownb.engine import pulled_history

            raise pulled_history.not_pulled(self.runner.run.dag_id)
        if run_key != self.runner.run.key:
            return self.runner.store.states(run_key)
        return [
            TaskSummary(*(getattr(task, name) for name in TaskSummary._fields)) for task in self.runner.plan.records()
        ]

    def template(self, folders: list[str], name: str) -> tuple[str, str]:
        from flownb.engine.templating.jinja import find_template

        return find_template(folders, name)

    def asset_events(self, key: str, latest: int = -1) -> list[dict[str, Any]]:
        return asset_events.events(self.runner.store, key, self.runner.run.setup, latest=latest)

    def trigger(self, request: Mapping[str, Any]) -> tuple[str, bool]:
        return self._other_dags().trigger(self.runner, request)

    def run_state(self, dag_id: str, run_id: str) -> str | None:
        return self._other_dags().state_of(self.runner, dag_id, run_id)

    def existing_tasks(
        self, dag_id: str, task_ids: Collection[str] | None, group_id: str | None
    ) -> Collection[str] | None:
        return self._other_dags().existing_tasks(self.runner, dag_id, task_ids, group_id)

    def _other_dags(self) -> OtherDags:
        assert self.runner.options.other_dags
        return self.runner.options.other_dags()


def _pushed(records: Iterable[TaskRecord], key: str, task_id: str | None) -> list[tuple[int, str]]:
    pushers = [
        (record, record.xcoms[key or next(reversed(record.xcoms))])
        for record in records
        if record.xcoms and (not key or key in record.xcoms)
    ]
    if task_id is None and pushers:
        latest = max(pushers, key=lambda pair: pair[0].end or 0)[0].task_id
        pushers = [pair for pair in pushers if pair[0].task_id == latest]
    return [(record.map_index, text) for record, text in pushers]
