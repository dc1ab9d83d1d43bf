"""`ti`: the task instance as its own code sees it while it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from threading import Thread
from typing import Any, NamedTuple

from flownb.engine.isolation.guard import Guard
from flownb.engine.protocols import Job, Outcome, RunInfo
from flownb.engine.task import outside
from flownb.engine.task.accessors import DagRunView, instant
from flownb.engine.task.capture import Output
from flownb.engine.task.context import Context
from flownb.engine.task.lookups import Lookups
from flownb.engine.task.reads import Reads
from flownb.engine.templating.render import Renderer
from flownb.model import limits
from flownb.model.dialect import ONLY_IN_2, lacking_in_3
from flownb.model.errors import XComNotFound, suggest
from flownb.model.params import NOTSET
from flownb.model.runtime import Host
from flownb.model.states import State, TaskInstanceState
from flownb.model.tasks.operator import BaseOperator, LoggingMixin
from flownb.model.tasks.xcom_arg import RETURN_KEY, LazySequence
from flownb.store.xcom.encoding import Written


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int
    map_index: int


#: How to work out each of `ONLY_IN_2` that is not simply its task's.
_IN_2: dict[str, Callable[[RuntimeTaskInstance], Any]] = {
    "key": lambda ti: TaskInstanceKey(ti.dag_id, ti.task_id, ti.run_id, ti.try_number, ti.map_index),
    "execution_date": lambda ti: ti.context["dag_run"].logical_date,
    "logical_date": lambda ti: ti.context["dag_run"].logical_date,
    "dag_run": lambda ti: ti.context["dag_run"],
    "get_dagrun": lambda ti: lambda: ti.context["dag_run"],
    "operator": lambda ti: ti.task.task_type,
    "duration": lambda ti: ti.end_date and ti.end_date.timestamp() - ti.job.start,
    "current_state": lambda ti: lambda: ti.state,
}


def digest(template: object) -> str:
    """What `TaskRecord.uses` holds for a template file. It is code, so unlike a value it needs no key to compare."""
    return blake2b(repr(template).encode(errors="replace"), digest_size=12).hexdigest()


class _OnlyIn2:
    """One of `ONLY_IN_2`. A `__getattr__` would do too, but it slows the reading of every other attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, ti: RuntimeTaskInstance | None, cls: type) -> Any:
        if ti is None:
            return self
        if not ti.run.dag.dialect.database_models:
            raise AttributeError(lacking_in_3("ti", self._name))
        return _IN_2[self._name](ti) if self._name in _IN_2 else getattr(ti.task, self._name)


class RuntimeTaskInstance(Lookups, LoggingMixin):
    """It gathers the try's `outcome` as the task goes."""

    state: TaskInstanceState = State.RUNNING
    end_date: datetime | None = None
    log_url = mark_success_url = ""
    job: Job
    host: Host
    run: RunInfo
    task: BaseOperator
    task_id: str
    map_index: int
    try_number: int
    stats_tags: Mapping[str, str] = {}
    #: The threads that the task has started.
    threads: tuple[Thread, ...] = ()
    #: The programs and database connections that it has started: see `stopping.end_work`.
    started: tuple[Any, ...] = ()
    output: Output | None = None
    in_foreground = False
    _reads: Reads | None = None

    def __init__(self, job: Job, host: Host) -> None:
        self.job = job
        self.host = host
        self.run = job.run
        self.task = job.task
        self.task_id = job.task.task_id
        self.map_index = job.map_index
        self.try_number = job.try_number
        self.outcome = Outcome(xcoms=job.xcoms)
        self.context = Context(self)
        self.guard = Guard()

    @cached_property
    def context(self) -> Context:
        """For whoever still holds `ti` after the try, at whose end the first one is dropped."""
        return Context(self)

    @property
    def reads(self) -> Reads:
        """The files and environment variables that it reads. Most tasks read none, so it is made on first use."""
        self._reads = self._reads or Reads(str(self.run.codec.folder))
        return self._reads

    def record_reads(self) -> None:
        if reads := self._reads:
            self.outcome.uses = {**(self.outcome.uses or {}), **reads.finish()} or None
            self._reads = None

    @property
    def dag_id(self) -> str:
        return self.run.record.dag_id

    @property
    def run_id(self) -> str:
        return self.run.record.run_id

    @property
    def max_tries(self) -> int:
        return self.job.last_try - 1

    @property
    def start_date(self) -> datetime | None:
        return instant(self.job.start)

    @property
    def queue(self) -> str:
        return self.task.queue

    @property
    def is_mapped(self) -> bool:
        return self.job.task.is_mapped

    @property
    def hostname(self) -> str:
        import socket

        return socket.gethostname()

    @property
    def rendered_map_index(self) -> str | None:
        return self.outcome.map_label

    def __repr__(self) -> str:
        index = f" map_index={self.map_index}" if self.map_index >= 0 else ""
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id}{index} [{self.state}]>"

    def get_template_context(self) -> Context:
        return self.context

    def get_previous_dagrun(self, state: str | None = None) -> DagRunView | None:
        """The run with the latest logical date before this one's."""
        date = self.run.record.logical_date
        earlier = self.host.runs(self.dag_id, before=date, state=state, limit=1) if date else []
        return DagRunView(earlier[0], self.host, self.run.dag) if earlier else None

    def get_first_reschedule_date(self, context: Any = None) -> datetime | None:
        return instant(self.job.first_poke)

    # XComs

    def xcom_push(self, key: str, value: Any) -> None:
        """Keep a value for later tasks: `ti.xcom_push("rows", 42)`."""
        if not isinstance(key, str) or not key:
            raise TypeError(f"An XCom's key must be text that is not empty, not {key!r}.")
        self.push_all({key: value})

    def push_all(self, values: Mapping[str, Any]) -> None:
        """A frame that several of the values hold is written once."""
        xcoms = self.outcome.xcoms = self.outcome.xcoms or {}
        written: Written = {}
        for key, value in values.items():
            if key != RETURN_KEY:
                limits.require_xcom_key(key, self.run.dag.dialect)
            subject = f"the output of {self.task_id}" if key == RETURN_KEY else key
            xcoms[key] = self.run.codec.encode(value, subject, written, self.note_reordering)

    def note_reordering(self, subject: str) -> None:
        if "reordered" not in self.run.cache:
            self.run.cache["reordered"] = True
            self.host.note_reordering(subject)

    def label(self, task: BaseOperator) -> None:
        """Render the name that Airflow shows in place of the map index."""
        label = str(Renderer(task, (), self.context, native=False).value(task.map_index_template))
        limits.require_fits("map label", label)
        self.outcome.map_label = label

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RETURN_KEY,
        include_prior_dates: bool = False,
        *,
        map_indexes: int | Iterable[int] | None = NOTSET,
        default: Any = None,
        run_id: str | None = None,
    ) -> Any:
        """A value that a task pushed, or a list of them for several tasks or indexes: `ti.xcom_pull("extract")`."""
        query_style, decode = self.run.dag.dialect.query_style_pulls, self.run.codec.decode
        if key is None and not query_style:
            raise TypeError("Airflow 3's xcom_pull needs a key. Leave key= out to pull the return value.")
        one_task = task_ids is None or isinstance(task_ids, str)
        names: list[Any] = [task_ids or (None if query_style else self.task_id)] if one_task else list(task_ids or ())
        found = [self._pushed(name, key or "", dag_id, run_id, include_prior_dates) for name in names]
        if map_indexes is NOTSET or (query_style and map_indexes is None):
            texts = [text for pushed in found for _, text in pushed or ([] if query_style else [(-1, "null")])]
            single = one_task and (not found[0] or found[0][0][0] < 0 if query_style else len(texts) == 1)
        else:
            one_index = map_indexes is None or isinstance(map_indexes, int)
            wanted: Any = -1 if map_indexes is None else map_indexes
            indexes = [wanted] if one_index else list(wanted)
            texts = [by_index.get(index, "") for by_index in map(dict, found) for index in indexes]
            single = one_task and one_index
            if not query_style:
                values = [default if text in ("", "null") else decode(text) for text in texts]
                return values[0] if single else values
            texts = list(filter(None, texts))
        if single:
            return decode(texts[0]) if texts else default
        values_in_order = self._lazy(texts)
        return values_in_order if query_style else list(values_in_order)

    async def axcom_push(self, key: str, value: Any) -> None:
        self.xcom_push(key, value)

    async def axcom_pull(self, *args: Any, **kwargs: Any) -> Any:
        return self.xcom_pull(*args, **kwargs)

    def _pushed(
        self, task_id: str | None, key: str, dag_id: str | None, run_id: str | None, prior: bool
    ) -> list[tuple[int, str]]:
        here = dag_id in (None, self.dag_id) and run_id in (None, self.run_id)
        own = (self.outcome.xcoms or {}).get(key) if here and task_id in (self.task_id, None) else None
        if not here or prior:
            self.use("elsewhere:xcom", None)
        elif task_id and task_id not in self.run.dag.task_dict:
            hint = suggest(task_id, self.run.dag.task_dict)
            self.note(f"xcom_pull found nothing, because {self.dag_id} has no task {task_id!r}.{hint}")
        elif task_id != self.task_id:
            self.use(f"xcom:{task_id or ''}", None)
        found = self.host.xcoms(task_id, key, dag_id, run_id, prior)
        return found if own is None else sorted({**dict(found if task_id else ()), self.map_index: own}.items())

    def _lazy(self, texts: list[str]) -> LazySequence:
        return LazySequence(len(texts), lambda index: self.run.codec.decode(texts[index]))

    def output_of(self, task: BaseOperator, key: str) -> Any:
        """What an `XComArg` stands for."""
        index, query_style = self._index_in(task), self.run.dag.dialect.query_style_pulls
        if index is None:
            texts = [text for _, text in self.host.xcoms(task.task_id, key)]
            return None if query_style and not texts else self._lazy(texts)
        text = self.host.xcom(task.task_id, key, index)
        if text is not None and (query_style or text != "null"):  # Airflow 3 takes a pushed None for no XCom.
            return self.run.codec.decode(text)
        if key == RETURN_KEY or task.multiple_outputs:
            return None
        raise XComNotFound(
            f"{task.task_id} pushed no XCom {key!r}. To pass on one entry of a returned dict, give it "
            "multiple_outputs=True."
        )

    def output_length(self, task_id: str) -> int | None:
        items = self._own_items(task_id)
        return self.host.output_length(task_id) if items is None else len(items)

    def output_item(self, task_id: str, index: int) -> Any:
        items = self._own_items(task_id)
        return self.run.codec.decode(self.host.output_item(task_id, index) if items is None else items[index])

    def expanded_count(self) -> int | None:
        expansion = getattr(self.job.task.get_closest_mapped_task_group() or self.job.task, "expansion", None)
        return expansion.length(self.output_length) if expansion else None

    def _index_in(self, task: BaseOperator) -> int | None:
        """Which instance of an upstream task this one reads. None means all of them."""
        group = task.get_closest_mapped_task_group()
        if group is None:
            return None if task.is_mapped else -1
        mine = self.task.get_closest_mapped_task_group()
        return self.map_index if mine and mine.group_id == group.group_id else None

    def _own_items(self, task_id: str) -> list[str] | None:
        """The items of an output that was made for this map index alone."""
        index = self._index_in(self.run.dag.get_task(task_id))
        text = self.host.xcom(task_id, RETURN_KEY, index) if index is not None and index >= 0 else None
        return self.run.codec.items(text) if text else None

    # What operators reach through `runtime.running()`

    def render(self, content: Any, task: BaseOperator, context: Mapping[str, Any]) -> Any:
        return Renderer(self.task, task.template_ext, context).value(content)

    def render_fields(self, task: BaseOperator, context: Mapping[str, Any]) -> None:
        if task.template_fields:
            shown = Renderer(self.task, task.template_ext, context).fields(task, task.template_fields)
            if shown:
                self.outcome.rendered = {**(self.outcome.rendered or {}), **shown}

    def template_env(self) -> Any:
        return Renderer(self.task, (), self.context).environment()

    def use(self, name: str, value: object) -> None:
        uses = self.outcome.uses = self.outcome.uses or {}
        uses[name] = digest(value) if name.startswith("file:") else outside.digest(value)

    def note(self, text: str) -> None:
        if text not in (self.outcome.notes or ()):
            self.outcome.notes = [*(self.outcome.notes or ()), text]


for _name in ONLY_IN_2["ti"]:
    setattr(RuntimeTaskInstance, _name, _OnlyIn2(_name))
