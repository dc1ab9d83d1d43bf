"""The operator that runs a `%%task` cell: the function that export writes, compiled in the cell's own lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from flownb.engine.protocols import Outcome
from flownb.engine.task.reads import Reads
from flownb.fingerprint import scratch_variables
from flownb.fingerprint.mutation import built_in_bytes, watch
from flownb.fingerprint.snapshot import private_copy
from flownb.fingerprint.values import NoBearing
from flownb.model import scope
from flownb.model.errors import AirflowFailException, FlownbError
from flownb.model.params import NOTSET
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.secrets import masking
from flownb.source.task_cells.cell import NEXT_CELL
from flownb.source.task_cells.function import global_definitions, is_exact
from flownb.source.task_cells.helpers import close_figures, holds_twice, overlaps
from flownb.source.task_cells.namespace import restricted
from flownb.source.task_cells.task import Overlap, Wiring, lost_change
from flownb.store.xcom.cell_values import from_xcom, to_xcom
from flownb.store.xcom.encoding import Unstorable, Written
from flownb.store.xcom.limit import require_room

#: Set while one task is being tested. Each task cell that runs puts its variables here, under its id.
_tests: ContextVar[dict[str, Tested] | None] = ContextVar("tests", default=None)


@contextmanager
def testing() -> Iterator[dict[str, Tested]]:
    """Task cells that run inside the `with` store their spare variables too, and report here by their ids."""
    outer = _tests.get()
    with scope.holding(_tests, tested := {} if outer is None else outer):
        yield tested


@dataclass
class Tested:
    """What a test of a task cell ended with."""

    variables: dict[str, Any]
    outcome: Outcome
    #: The XComs that its own code pushed.
    pushed: dict[str, str]
    #: For each input that it does not hand on, a function that tells whether it was changed in place.
    watched: dict[str, Callable[[], bool]]
    reads: Reads


@dataclass
class Step:
    """For `--run` on a task of several cells: what to run in place of the whole task."""

    function: FunctionType
    #: The test of the cells before this one. Without it, `function` runs those too.
    previous: Tested | None
    #: How many cells `function` runs first, and what hides their output.
    cells_before: int
    hidden: Callable[[], AbstractContextManager[Any]]


@dataclass
class Handover(NoBearing):
    """What depends on the cells after this one. It is no part of the fingerprint: a new reader changes no result."""

    source: str
    #: The variables that it stores: those that a task cell reads, and those of `--out`.
    outputs: frozenset[str]
    handed_on: frozenset[str]
    out: tuple[str, ...]
    #: Every variable that a later cell could ask for.
    offered: frozenset[str]
    read_later: dict[str, str]
    #: The plain cells' variables that it may change without naming them.
    may_change: frozenset[str] = frozenset()
    #: Inputs that a try in this process changed in place without handing them on.
    changed: set[str] = field(default_factory=set)
    #: Why variables that no task read yet could not be stored.
    unstorable: dict[str, str] = field(default_factory=dict)
    #: Variables that a test did not store, since they are private or hold a secret.
    withheld: set[str] = field(default_factory=set)
    #: Why it can't run: what its wiring says, or that it would miss a change that another task was seen to make.
    refusal: str = ""
    #: Pairs of variables that may share memory, those that must not, and those that a try in this process saw to.
    related: frozenset[tuple[str, str]] = frozenset()
    separate: tuple[Overlap, ...] = ()
    overlapping: set[tuple[str, str, bool]] = field(default_factory=set)
    has_parts: bool = False
    #: Some of its functions and classes must be globals of a module.
    needs_module: bool = False
    step: Step | None = None

    @classmethod
    def of(cls, wiring: Wiring) -> Handover:
        cell = wiring.cell
        offered = wiring.produced - cell.code.keys() - {cell.returned}
        return cls(
            source=cell.body,
            outputs=frozenset(wiring.outputs),
            handed_on=frozenset(wiring.handed_on),
            out=cell.line.out,
            offered=frozenset(offered),
            read_later=wiring.read_later,
            may_change=frozenset(wiring.may_change),
            refusal=wiring.refusal,
            related=frozenset(wiring.related),
            separate=tuple(wiring.separate),
            has_parts=bool(cell.parts),
            needs_module=bool(global_definitions(wiring)),
        )


class Borrowed:
    """The notebook's values of names that the cell reads and then binds. It pickles as what they are at the time."""

    def __init__(self, namespace: dict[str, Any], names: list[str]) -> None:
        self.namespace = namespace
        self.names = names

    def values(self) -> dict[str, Any]:
        found = {name: scratch_variables.own_value(self.namespace, name) for name in self.names}
        return {name: value for name, value in found.items() if value is not NOTSET}

    def __reduce__(self) -> tuple[Any, ...]:
        return Borrowed, (self.values(), self.names)


class CellTask(BaseOperator):
    """A task written as a cell. Its `op_kwargs` are the variables that it takes from other tasks."""

    template_fields = ("op_kwargs",)
    custom_operator_name = "@task"
    ui_color = "#ffefeb"
    #: Set while a test stops short of the task's last cell, so that its result is not taken for the task's.
    stops_after: int | None = None

    def __init__(
        self,
        *,
        python_callable: FunctionType,
        op_kwargs: dict[str, Any],
        context_names: list[str],
        borrowed: Borrowed | None,
        handover: Handover,
        returned: str | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "multiple_outputs": not returned})
        self.python_callable = python_callable
        self.op_kwargs = op_kwargs
        self.context_names = context_names
        self.borrowed = borrowed
        self.handover = handover
        self.returned = returned

    def arguments(self, context: Any) -> dict[str, Any]:
        """The variables that the cell starts with."""
        dialect = self.dag.dialect
        for name in self.context_names:
            if name not in dialect.context_keys:
                raise FlownbError(f"{self.task_id} reads {name}, which Airflow {dialect.version}'s context lacks.")
        found = {name: context.get(name) for name in self.context_names}
        handed = {name: _as_handed_on(value) for name, value in self.op_kwargs.items()}
        return found | (private_copy(self.borrowed.values()) if self.borrowed else {}) | handed

    def refusal(self) -> str:
        """Why the task can't run or be exported as its cell is written, as far as is known. Empty if it can."""
        read_later = self.handover.read_later
        lost = (
            lost_change(self.task_id, name, read_later[name])
            for name in sorted(self.handover.changed & read_later.keys())
        )
        return self.handover.refusal or next(lost, "")

    def execute(self, context: Any) -> Any:
        handover, ti, tested = self.handover, context["ti"], _tests.get()
        if handover.refusal:
            raise AirflowFailException(handover.refusal)
        result = self._run(self.arguments(context), ti.outcome, ti.reads, handover.step)
        variables = result.variables
        changed = [name for name, changed in result.watched.items() if name not in handover.offered and changed()]
        self._refuse_lost_changes(changed, ti)
        self._refuse_overlaps(variables, every_pair=tested is not None)
        if tested is not None:
            tested[self.task_id] = result
        if self.stops_after is not None:
            return None
        if missing := sorted(handover.outputs - variables.keys()):
            raise FlownbError(f"{self.task_id} ended without a value for {missing[0]}, which it has to hand on.")
        if self.returned:
            return variables[self.returned]
        if ti.job.is_mapped_over or not self.do_xcom_push:
            return {name: self._converted(name, variables[name]) for name in sorted(handover.outputs)} or None
        self._push(variables, ti, with_spares=tested is not None)
        return None

    def _run(self, arguments: dict[str, Any], outcome: Outcome, reads: Reads, step: Step | None) -> Tested:
        watched, function = {}, step.function if step else self.python_callable
        if previous := step and step.previous:
            arguments, watched = arguments | previous.variables, previous.watched
            uses = (previous.outcome.uses or {}).items()
            outcome.uses = {name: use for name, use in uses if not name.startswith(("spare:", "path:"))}
            reads.go_on_from(previous.reads)
            outcome.xcoms = previous.pushed
        unwatched = self.op_kwargs.keys() - self.handover.offered - watched.keys()
        watched = watched | {name: watch(arguments[name]) for name in unwatched}
        for name in self.handover.may_change - watched.keys():
            watched[name] = watch(arguments[name] if name in arguments else function.__globals__.get(name))
        with ExitStack() as hiding:
            to_hide = iter(range(step.cells_before - 1, -1, -1) if step else ())

            def next_cell() -> None:
                close_figures()
                if next(to_hide, None) == 0:
                    hiding.close()

            if step and step.cells_before:
                hiding.enter_context(step.hidden())
            between = {NEXT_CELL: next_cell} if self.handover.has_parts else {}
            in_text = (
                {name: arguments[name] for name in self.borrowed.names if name in arguments} if self.borrowed else {}
            )
            with restricted(function, in_text, self.handover.needs_module) as runnable:
                variables = runnable(**arguments, **between)
        for name in (NEXT_CELL, "__name__"):
            variables.pop(name, None)
        return Tested(variables, outcome, dict(outcome.xcoms or {}), watched, reads)

    def steer(self, context: Any, value: Any) -> Any:
        """What it returns when mocked. A cell that hands on one variable may be given that alone."""
        outputs = sorted(self.handover.outputs)
        if self.returned or value is None:
            return value
        if not (isinstance(value, Mapping) and value.keys() >= set(outputs)):
            if len(outputs) > 1:
                raise FlownbError(f"{self.task_id} hands on {', '.join(outputs)}, so it takes a dict with those keys.")
            value = {outputs[0] if outputs else "value": value}
        return {name: self._converted(name, each) for name, each in value.items()}

    def _refuse_lost_changes(self, changed: list[str], ti: Any) -> None:
        self.handover.changed.update(changed)
        for name in changed:
            ti.use(f"changed:{name}", True)
            if reader := self.handover.read_later.get(name):
                raise AirflowFailException(lost_change(self.task_id, name, reader))

    def _refuse_overlaps(self, variables: dict[str, Any], every_pair: bool) -> None:
        """A test looks at `every_pair`, since its result may be reused for cells that are yet to be written."""
        handover = self.handover
        pairs = handover.related if every_pair else [each[:2] for each in handover.separate]
        handover.overlapping.difference_update([each for each in handover.overlapping if each[:2] in pairs])
        for one, other in pairs:
            if one == other:
                handover.overlapping.update([(one, one, True)] if holds_twice(variables.get(one)) else [])
            elif one in variables and other in variables and overlaps(variables[one], variables[other], True):
                depths = (True, False) if overlaps(variables[one], variables[other], False) else (True,)
                handover.overlapping.update((one, other, is_deep) for is_deep in depths)
        for overlap in handover.separate:
            if overlap[:3] in handover.overlapping:
                raise AirflowFailException(str(overlap))

    def _converted(self, name: str, value: Any) -> Any:
        exact = name not in self.handover.outputs or is_exact(name, value, self.handover.handed_on, self.handover.out)
        require_room(value, name)
        try:
            return to_xcom(value, exact)
        except RecursionError:
            what = "nested too deep, or inside itself"
        except Exception as error:
            what = error.args[-1] if type(error) is TypeError else f"a value that can't be converted ({error})"
        raise self._unstorable(name, Unstorable(what, ""))

    def _unstorable(self, name: str, error: Unstorable) -> Unstorable:
        way_out = (
            f"Keep it inside one task: start the cell that uses it with `%%task {self.task_id} --append`. "
            "Or hand on plain data, or the path of a file."
        )
        what = error.args[0]
        refusal = Unstorable(what, way_out, "" if "['parts']" in error.path else error.path)
        refusal.subject = f"a part of {name}" if error.path != refusal.path else name
        return refusal

    def _push(self, variables: dict[str, Any], ti: Any, with_spares: bool) -> None:
        """Spares are the variables that no task reads yet: a test stores them for the next cell that is written."""
        handover, codec = self.handover, ti.run.codec
        written: Written = {}
        stored, xcoms = {}, {}

        def store(name: str) -> None:
            value = self._converted(name, variables[name])
            try:
                xcoms[name], stored[name] = codec.encode(value, name, written, ti.note_reordering), value
            except Unstorable as error:
                raise self._unstorable(name, error) from None

        for name in sorted(handover.outputs):
            store(name)
        spares = (handover.offered & variables.keys()).difference(stored, ti.outcome.xcoms or (), [RETURN_KEY])
        for name in sorted(spares) if with_spares else ():
            if name.startswith("_") or masking.holds_secret(name, variables[name]):
                handover.withheld.add(name)
                continue
            try:
                store(name)
                ti.use(f"spare:{name}", None)
            except FlownbError as error:
                handover.unstorable[name] = str(error)
        if xcoms:
            returned = codec.encode(stored, self.task_id, written)
            ti.outcome.xcoms = {**(ti.outcome.xcoms or {}), **xcoms, RETURN_KEY: returned}


def _as_handed_on(stored: Any) -> Any:
    """Searching plain data for a converted part is much quicker than going through it."""
    content = built_in_bytes(stored)
    return stored if content and b"__converted__" not in content and b"__order__" not in content else from_xcom(stored)
