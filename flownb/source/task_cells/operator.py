"""The operator that runs a `%%task` cell: the function that export writes, compiled in the cell's own lines."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

from flownb.fingerprint import scratch_variables
from flownb.model.errors import AirflowFailException, FlownbError
from flownb.model.operator import BaseOperator
from flownb.model.params import NOTSET
from flownb.model.xcom_arg import RETURN_KEY
from flownb.secrets import masking
from flownb.source.magic_lines import identifier
from flownb.source.task_cells.mutation import watch
from flownb.source.task_cells.wiring import Wiring
from flownb.store.xcom.encoding import Written

#: The local that takes the value of a cell's last expression.
SHOWN = "_last_expression"
#: Set while one task is being tested. Each task cell that runs puts its variables here, under its id.
trial: ContextVar[dict[str, dict[str, Any]] | None] = ContextVar("trial", default=None)


@dataclass
class Handover:
    """What depends on the cells after this one. It is no part of the fingerprint: a new reader changes no result."""

    source: str
    outputs: frozenset[str]
    #: Every variable that a later cell could ask for.
    offered: frozenset[str]
    read_later: dict[str, str]
    #: Inputs that a try in this process changed in place without handing them on.
    changed: set[str] = field(default_factory=set)
    #: Why variables that no task read yet could not be stored.
    unstorable: dict[str, str] = field(default_factory=dict)
    #: Why it can't run: it would miss another task's change in place.
    refusal: str = ""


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

    def __init__(
        self,
        *,
        python_callable: Callable[..., dict[str, Any]],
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
        return found | (self.borrowed.values() if self.borrowed else {}) | self.op_kwargs

    def execute(self, context: Any) -> Any:
        handover = self.handover
        if handover.refusal:
            raise AirflowFailException(handover.refusal)
        watched = {name: watch(value) for name, value in self.op_kwargs.items() if name not in handover.offered}
        variables = self.python_callable(**self.arguments(context))
        self._refuse_lost_changes([name for name, changed in watched.items() if changed()], context["ti"])
        if missing := sorted(handover.outputs - variables.keys()):
            raise FlownbError(f"{self.task_id} ended without a value for {missing[0]}, which it has to hand on.")
        if (tested := trial.get()) is not None:
            tested[self.task_id] = variables
        if self.returned:
            return variables[self.returned]
        outputs = {name: variables[name] for name in sorted(handover.outputs)}
        if tested is None:
            return outputs or None
        self._push_with_spares(outputs, variables, context["ti"])
        return None

    def steer(self, context: Any, value: Any) -> Any:
        """What it returns when mocked. A cell that hands on one variable may be given that alone."""
        outputs = sorted(self.handover.outputs)
        if self.returned or value is None or (isinstance(value, Mapping) and value.keys() >= set(outputs)):
            return value
        if len(outputs) > 1:
            raise FlownbError(f"{self.task_id} hands on {', '.join(outputs)}, so it takes a dict with those keys.")
        return {outputs[0] if outputs else "value": value}

    def _refuse_lost_changes(self, changed: list[str], ti: Any) -> None:
        self.handover.changed.update(changed)
        for name in changed:
            ti.use(f"changed:{name}", True)
            if reader := self.handover.read_later.get(name):
                raise AirflowFailException(lost_change(self.task_id, name, reader))

    def _push_with_spares(self, outputs: dict[str, Any], variables: dict[str, Any], ti: Any) -> None:
        """Store every variable that can be, so that the next cell can be tested without running this one again."""
        written: Written = {}
        xcoms = {name: ti.run.codec.encode(value, name, written) for name, value in outputs.items()}
        for name in sorted((self.handover.offered & variables.keys()).difference(outputs, ti.outcome.xcoms or ())):
            if not (name.startswith("_") or name == RETURN_KEY or _is_secret(name, variables[name])):
                try:
                    xcoms[name] = ti.run.codec.encode(variables[name], name, written)
                    ti.use(f"spare:{name}", None)
                except FlownbError as error:
                    self.handover.unstorable[name] = str(error)
        if xcoms:
            returned = ti.run.codec.encode({name: variables[name] for name in xcoms}, self.task_id, written)
            ti.outcome.xcoms = {**(ti.outcome.xcoms or {}), **xcoms, RETURN_KEY: returned}


def _is_secret(name: str, value: Any) -> bool:
    text = repr(value) if isinstance(value, str | list | tuple | dict) else ""
    return masking.is_sensitive(name) or masking.mask(text) != text


def lost_change(task_id: str, name: str, reader: str) -> str:
    return (
        f"{task_id} changes {name} in place, and {reader} would read it without that change. "
        f"Hand it on with `%%task {task_id} --out {name}`, or work on a copy."
    )


def compile_cell(
    wiring: Wiring, namespace: dict[str, Any], rewrite: Callable[[ast.Module], ast.Module]
) -> FunctionType:
    """A function of the cell's inputs that returns all its variables. Its globals are the notebook's."""
    # A borrowed name that the notebook lacks starts unbound, as it would in a cell.
    borrowed = sorted(wiring.borrowed)
    parameters = [*sorted(wiring.inputs), *sorted(wiring.context), *(f"{name}=..." for name in borrowed)]
    opening = [*sorted(wiring.imports), *(f"if {name} is ...: del {name}" for name in borrowed)]
    lines = [f"def {identifier(wiring.cell.task_id)}({', '.join(parameters)}):", *opening, "return locals()"]
    module = ast.parse("\n ".join(lines))
    for node in ast.walk(module):
        vars(node).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
    body = list(wiring.cell.tree.body)
    if body and isinstance(body[-1], ast.Expr) and not wiring.cell.body.rstrip().endswith(";"):
        target = ast.copy_location(ast.Name(SHOWN, ast.Store()), body[-1])
        body[-1] = ast.copy_location(ast.Assign([target], body[-1].value), body[-1])
    definition: Any = module.body[0]
    definition.body[-1:-1] = body
    constants = compile(rewrite(module), wiring.cell.filename, "exec", dont_inherit=True).co_consts
    code = next(constant for constant in constants if isinstance(constant, CodeType))
    # Tracebacks and debuggers look for a `def` in the source of any code but a module's.
    return FunctionType(code.replace(co_name="<module>"), namespace, code.co_name, argdefs=(...,) * len(borrowed))
