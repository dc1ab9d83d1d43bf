"""Applies the rules of `source.declarations` to the DAGs of a kernel."""

from __future__ import annotations

from flownb.api import registry
from flownb.api.dag import DAG
from flownb.model import scope
from flownb.model.workflow import Workflow
from flownb.notebook.cell import Cell
from flownb.notebook.tracking.session import Session
from flownb.notebook.tracking.transaction import Edit
from flownb.source.declarations import Declaration, dag_of, declares
from flownb.source.magic_lines import DagLine, TaskLine


def declare(session: Session, edit: Edit, line: DagLine) -> Workflow:
    """The DAG of a `%dag` or `%%dag` line. One that is declared again stays the same object."""
    same_id = [state for state in session.states if state.dag.dag_id == line.dag_id]
    earlier = next((state for state in reversed(same_id) if not state.retired), same_id[-1] if same_id else None)
    # What this cell declared when it last ran is being edited, so it is no earlier declaration.
    if earlier and not earlier.retired and (earlier.declarer is not edit.cell or earlier in edit.declared):
        has_ids = bool(earlier.declarer and earlier.declarer.id and edit.cell.id)
        # The top half of a split cell has the declaration that the whole had.
        is_taken_over = bool(line.options and earlier.declarer and earlier.declarer.is_unrun)
        if not declares(line, earlier.declaration(), replaceable=not has_ids or is_taken_over):
            return edit.state_of(earlier.dag).dag
    # The magic is flownb's own spelling, so it settles what the imports leave open.
    choice = scope.dialect_choice.get()
    choice = choice._replace(spelled=3) if choice.spelled == "open" else choice
    with scope.listening(scope.Listener()), scope.choosing_dialect(choice):
        dag = DAG(line.dag_id, airflow=line.airflow, **line.arguments)
    state = edit.declare(dag, earlier if earlier and earlier.declarer else None)
    if state.variable not in (None, line.variable) and session.namespace.get(state.variable or "") is state.dag:
        del session.namespace[state.variable or ""]
    state.variable, state.line = line.variable, line
    registry.dags[line.dag_id] = state.dag  # type: ignore[assignment]
    return state.dag


def dag_for(session: Session, cell: Cell, line: TaskLine) -> Workflow:
    """The DAG of a task cell. Where the order is not known, one that has run before stays with its DAG."""
    declared = session.declared()
    dags = {state.dag.dag_id: state.dag for state in declared}
    if (line.dag_id or cell.dag_id) not in dags or not (line.dag_id or session.declared_above(cell)) or not cell.number:
        dags = session.dags()  # That goes through all the variables.
    if line.dag_id and line.dag_id not in dags and isinstance(held := session.namespace.get(line.dag_id), Workflow):
        return held
    is_placed = bool(cell.place) and all(state.declarer and state.declarer.place for state in declared)
    if line.dag_id or cell.dag_id not in dags or is_placed:
        above = [state.declaration() for state in session.declared_above(cell)]
        # Otherwise a cell that runs for the first time is taken to follow what has just run.
        if line.dag_id or not (above and (cell.number or is_placed)):
            above = [Declaration(dag_id, "") for dag_id in dags]
        cell.dag_id = dag_of(line, f"Task {line.task_id}", above, [state.declaration() for state in declared])
    dag = dags[cell.dag_id or ""]
    if line.dag_id:
        cell.dag_id = None
    return dag
