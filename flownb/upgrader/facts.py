"""What must be the same of a DAG before and after: its tasks, edges, next runs and rendered templates."""

from __future__ import annotations

import functools
import inspect
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.engine.protocols import Job, RunInfo
from flownb.engine.task.instance import RuntimeTaskInstance
from flownb.model import dates
from flownb.model.dialect import DIALECTS
from flownb.model.records import RunRecord
from flownb.model.states import DagRunType
from flownb.model.tasks.given import callable_of, supplied_arguments
from flownb.model.timetables import runs
from flownb.model.timetables.base import TimeRestriction
from flownb.operators.calling import wants
from flownb.source.needs import TEMPLATE_CODE
from flownb.upgrader.templates import Template

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow

RUNS = 10
_VARIES = re.compile(r"\b(now|utcnow|today|uuid|random|time|datetime_diff_for_humans)\b")
_ADDRESS = re.compile(r" at 0x\w+")
_FROM_OUTSIDE = ("var", "conn", "inlet_events", *(key for key in DIALECTS[2].context_keys if key.endswith("_success")))


#: When a run starts, and its data interval. Thousands go between processes, and a plain tuple pickles quickest.
Run = tuple[datetime, ...]


class Facts(NamedTuple):
    #: Each task's trigger rule and upstream tasks.
    graph: dict[str, tuple[str, list[str]]]
    start: datetime | None
    #: None if its schedule makes no runs to catch up on.
    catchup: bool | None
    runs: list[Run]
    #: By task, what each piece of its templates gives. A piece that fails gives None.
    rendered: dict[str, dict[str, str | None]]
    #: By task, the parameters of its function that its context has no value for.
    unfilled: dict[str, set[str]]


def facts_of(dag: Workflow, templates: Mapping[str, list[Template]], now: datetime) -> Facts:
    """`templates` are by task."""
    restriction = runs.restriction_of(dag)
    is_scheduled = dag.timetable.periodic and restriction.earliest is not None
    coming = _coming(dag, restriction, now)
    # Templates are rendered for a scheduled run, even if the DAG has ended.
    sample = coming or _coming(dag, TimeRestriction(now, None, True), now)
    info = _run_info(dag, sample[0] if sample else (now, now, now))
    rendered, unfilled = {}, {}
    for task in dag.tasks:
        pieces = {piece for _, text in templates[task.task_id] for piece in _pieces(text)}
        if pieces or callable_of(task):
            context = RuntimeTaskInstance(Job(info, task, -1, 1, 1, 0.0), None).context  # type: ignore[arg-type]
            rendered[task.task_id] = _rendered(sorted(pieces), dag, context) if pieces else {}
            unfilled[task.task_id] = {name for name in _context_parameters(task) if name not in context}
    return Facts(
        {task.task_id: (str(task.trigger_rule), sorted(task.upstream_task_ids)) for task in dag.tasks},
        restriction.earliest,
        dag.catchup if is_scheduled else None,
        coming,
        rendered,
        unfilled,
    )


def first_date(start: datetime | None, now: datetime) -> datetime:
    """Where the runs that are compared begin. A start date with microseconds was read from the clock."""
    return max(start, now) if start and not start.microsecond else now


def _coming(dag: Workflow, restriction: TimeRestriction, now: datetime) -> list[Run]:
    if restriction.earliest is None or not dag.timetable.can_be_scheduled:
        return []
    found = runs.walk(
        dag.timetable, TimeRestriction(first_date(restriction.earliest, now), restriction.latest, True), now
    )
    return [tuple(map(dates.utc, (each.run_after, *each.data_interval))) for each in islice(found, RUNS)]


def _run_info(dag: Workflow, run: Run) -> RunInfo:
    is_undated = type(dag.timetable).__name__ == "AssetTriggeredTimetable" and not dag.dialect.always_dated
    start, end = (None, None) if is_undated else run[1:]
    record = RunRecord(dag.dag_id, DagRunType.SCHEDULED, start, start, end, run[0], run_id="a run")
    return RunInfo(dag, record, Path(), callbacks=False)


def _context_parameters(task: BaseOperator) -> set[str]:
    if not inspect.isfunction(function := callable_of(task)):
        return set()
    return set(DIALECTS[2].context_keys.intersection(wants(function).names)) - supplied_arguments(task)


def _pieces(text: str) -> list[str]:
    """Each `{{ … }}` is rendered alone if it can be: many tasks share it, and a difference then names it."""
    return [text] if "{%" in text or "{#" in text else TEMPLATE_CODE.findall(text)


class _Unknown:
    """Stands for what only a real run has: an XCom, a Variable, a connection."""

    def __init__(self, **known: Any) -> None:
        vars(self).update(known)

    def __getattr__(self, name: str) -> _Unknown:
        if name.startswith("_") or name in ("unsafe_callable", "alters_data", "jinja_pass_arg"):  # Jinja asks these.
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> _Unknown:
        return self

    def __getitem__(self, key: Any) -> _Unknown:
        return self

    def __iter__(self) -> Iterator[_Unknown]:
        yield self

    def __repr__(self) -> str:
        return "…"


def _rendered(pieces: list[str], dag: Workflow, context: Any) -> dict[str, str | None]:
    from flownb.engine.templating import jinja

    ti = _Unknown(execution_date=context.get("logical_date"))
    unknown = {"ti": ti, "task_instance": ti, **{name: _Unknown() for name in _FROM_OUTSIDE if name in context}}
    names = ChainMap(unknown, context)
    found: dict[str, str | None] = dict.fromkeys(pieces)
    with suppress(Exception):
        environment = _without_files(jinja.environment(dag, native=False))
        for piece in pieces:
            with suppress(Exception):
                text = jinja.render(environment, piece, names, dag.user_defined_macros)
                found[piece] = "…" if _varies(piece) else _ADDRESS.sub("", text)
    return found


@functools.cache
def _varies(piece: str) -> bool:
    return _VARIES.search(" ".join(TEMPLATE_CODE.findall(piece))) is not None


@functools.cache
def _without_files(environment: Any) -> Any:
    """Included files are rendered by themselves."""
    import jinja2

    return environment.overlay(loader=jinja2.FunctionLoader(lambda name: ""))


def run_differences(before: Facts, after: Facts, elapsed: timedelta) -> Iterator[str]:
    """In what runs, and when. `elapsed` is how far a start date that reads the clock may have moved."""
    for task_id in sorted(before.graph.keys() | after.graph.keys()):
        old, new = before.graph.get(task_id), after.graph.get(task_id)
        if not (old and new):
            yield f"the task {task_id} would be {'gone' if old else 'new'}"
        elif old != new:
            yield f"{task_id} would run on {new[0]} of {new[1]}, not on {old[0]} of {old[1]}"
    if before.catchup != after.catchup and None not in (before.catchup, after.catchup):
        yield f"catchup would be {after.catchup}"
    has_moved = before.start and after.start and timedelta() <= after.start - before.start <= elapsed
    if before.start != after.start and not has_moved:
        yield f"its start date would be {after.start}, not {before.start}"
    for old_run, new_run in zip_longest(before.runs, after.runs):
        if old_run != new_run:
            yield f"a run {_shown(old_run)} would be {_shown(new_run)}"
            break


def _shown(run: Run | None) -> str:
    return "at {:%Y-%m-%d %H:%M}, for {:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M} UTC".format(*run) if run else "missing"


def value_differences(before: Facts, after: Facts) -> Iterator[str]:
    """In what tasks are given. The pieces of a template are rewritten, so only what they give can be matched."""
    for task_id, old in before.rendered.items():
        new = after.rendered.get(task_id, {})
        for piece, text in old.items():
            if text is not None and text not in new.values():
                shown = f"{piece:.80}" if "{%" not in piece else "a template with {% … %}"
                yield f"in {task_id}, {shown} would no longer give {text[:60]!r}"
    for task_id, names in after.unfilled.items():
        for name in sorted(names - before.unfilled.get(task_id, set())):
            yield f"the function of {task_id} takes {name}, which its context would not have"
