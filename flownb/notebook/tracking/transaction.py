"""One run of one cell, as a change to the notebook's DAGs that is either kept whole or undone."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, cast

from flownb.api import registry
from flownb.fingerprint.task import Fingerprinter
from flownb.model import scope
from flownb.model.dialect import Dialect
from flownb.model.errors import listed
from flownb.model.tasks.arguments import split_number
from flownb.model.tasks.group import TaskGroup
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.xcom_arg import referenced_tasks
from flownb.model.workflow import Workflow
from flownb.notebook.cell import Cell
from flownb.notebook.tracking.dag_state import DagState

if TYPE_CHECKING:
    from flownb.api.dag import DAG


class Edit(scope.Listener):
    """Begins by taking out what the cell put in last time, then records what it defines."""

    def __init__(self, states: list[DagState], cell: Cell, source: str) -> None:
        self.states = states
        self.cell = cell
        self.source = source
        self.notes: list[str] = []
        #: Nobody is typing: a program such as papermill is running a notebook's cells in order.
        self.unattended = False
        #: Each DAG that was touched, with the ids that it had before.
        self.opened: dict[DagState, set[str]] = {}
        self.declared: list[DagState] = []
        #: The DAGs whose tasks were made under other `default_args` or another dialect.
        self.new_defaults: set[DagState] = set()
        #: It only gave its task new code, which left nothing to take out or to tidy.
        self.is_in_place = False
        self._listed = list(states)
        #: The dialect and `default_args` that each opened DAG had before.
        self._defaults: dict[DagState, tuple[Dialect, dict[str, Any]]] = {}
        self._undo: list[Callable[[], None]] = []
        self.to_rerun: dict[Cell, str] = {}
        self._imported: list[Workflow] = []
        self._replaced: dict[DagState, set[str]] = {}
        self._numbering: set[tuple[DagState, str]] = set()
        self._conflict = ""
        self._latest: DagState | None = None

    def retract(self) -> None:
        """Take out what the cell put in last time. A task cell puts that off, since it may only replace its code."""
        # A DAG of the cell's own is left whole until the cell declares it again: it may be declaring another.
        for state in self.states if self.cell.source and not self.is_in_place else ():
            if state.declarer is not self.cell and state.has(self.cell):
                self.open(state)

    def open(self, state: DagState) -> DagState:
        if state not in self.opened:
            self.opened[state] = set(state.owners)
            self._defaults[state] = state.dag.dialect, state.dag.default_args
            self._undo.append(state.snapshot())
            state.retract(self.cell)
        return state

    def state_of(self, dag: Workflow) -> DagState:
        if not (self._latest and self._latest.dag is dag):
            found = next((state for state in self.states if state.dag is dag), None)
            if found is None:
                self.states.append(found := DagState(dag))
            self._latest = self.open(found)
        return self._latest

    def declare(self, dag: Workflow, earlier: DagState | None) -> DagState:
        """Record a declaration. One that repeats an `earlier` one keeps what other cells put in the DAG."""
        state = self.open(earlier or DagState(dag))
        if earlier:
            dialect, defaults = self._defaults[earlier]
            if dialect != dag.dialect or not Fingerprinter().same(defaults, dag.default_args):
                self.new_defaults.add(state)
            state.dag.replace_settings(dag.current_settings())
            self.states.remove(state)
        state.declarer, state.retired = self.cell, False
        self.states.append(state)
        self.declared.append(state)
        return state

    def declared_before(self, kind: type, dag_id: object) -> Workflow | None:
        for state in reversed(self._with_id(dag_id)):
            if (self._declared_here(state) or state.retired) and type(state.dag) is kind and not _importing():
                return self.open(state).dag
        return None

    def dag_created(self, dag: Workflow) -> None:
        if _importing():
            # Running the cell again won't import the module again, so what it defines is not the cell's.
            self._imported.append(dag)
            return
        same_id = self._with_id(dag.dag_id)
        earlier = next((state for state in same_id if state.dag is dag), None)
        for state in same_id if earlier is None else ():
            if names := listed(sorted(_added_by_others(state)), 8):
                self.notes.append(f"{dag.dag_id} starts afresh, without {names}, which other cells had added.")
            if not (state.declarer and state.declarer.id) or state.declarer is self.cell:
                self.states.remove(state)
        self.declare(dag, earlier).line = None

    def _with_id(self, dag_id: object) -> list[DagState]:
        """The DAGs with this id that were there before this run of the cell."""
        return [state for state in self.states if state.dag.dag_id == dag_id and state not in self.declared]

    def _is_imported(self, dag: Workflow) -> bool:
        return dag in self._imported and _importing()

    def _declared_here(self, state: DagState) -> bool:
        declarer = state.declarer
        return declarer is self.cell or bool(declarer and not declarer.id and declarer.source == self.source)

    def adding_task(self, dag: Workflow, task_id: str) -> None:
        if self._is_imported(dag):
            return
        state = self.state_of(dag)
        holder = state.owners.get(task_id)
        if holder and holder is not self.cell:
            if self.unattended and not holder.id and self._calls_again(state, task_id, holder):
                self._replace_own_calls(state, task_id)
            elif not (holder.id and self.cell.id):
                self._replace(state, task_id, holder)
            elif holder.order > self.cell.order or holder.is_unrun:
                state.remove_node(task_id)
                del state.places[task_id]
                which = "an earlier" if holder.order > self.cell.order else "another"
                self.to_rerun[holder] = f"{which} cell now defines {task_id}"
        holder = state.owners.get(task_id)
        self._conflict = (
            f"{task_id} comes from {holder}. If that cell is gone, save the notebook or use %flow forget {task_id}"
            if holder and holder is not self.cell
            else ""
        )
        self._number_as_in_order(state, split_number(task_id)[0])

    def _calls_again(self, state: DagState, task_id: str, holder: Cell) -> bool:
        """Whether this is another cell calling the same `@task` function, which Airflow would number."""
        task = state.dag.task_dict.get(task_id)
        function = getattr(task, "partial_kwargs", vars(task) if task else {}).get("python_callable")
        if not isinstance(function, FunctionType) or holder.source == self.source:
            return False
        return getattr(function.__globals__.get(function.__name__), "function", None) is function

    def _replace_own_calls(self, state: DagState, stem: str) -> None:
        """The same text as an earlier input is that input again."""
        for task_id in [f"{stem}__{number}" for number in state.dag._numbers.get(stem, ())]:
            holder = state.owners.get(task_id)
            if holder and holder is not self.cell and holder.source == self.source:
                self._replace(state, task_id, holder)

    def _replace(self, state: DagState, node_id: str, holder: Cell) -> None:
        """Without cell ids, a task is known by its own. An edge goes when the input that drew it is superseded."""
        replaced = self._replaced.setdefault(state, set())
        numbered = (f"{node_id}__{number}" for number in state.dag._numbers.get(node_id, ()))
        for each in [node_id, *(each for each in numbered if state.owners.get(each) is holder)]:
            if task := state.dag.task_dict.get(each):
                before = task.upstream_task_ids
                given = {source.task_id for source in referenced_tasks(list(vars(task).values()))}
                edges = [(other, each) for other in before & (replaced | given)]
                state.remove_edges(holder, edges + [(each, other) for other in task.downstream_task_ids & replaced])
                state.remove_edges(
                    holder, [edge for other in replaced for edge in state.waiting.get(other, ()) if each in edge]
                )
            state.remove_node(each)
            replaced.add(each)
        if holder not in state.owners.values():
            state.remove_edges(holder)

    def _number_as_in_order(self, state: DagState, stem: str) -> None:
        """A second `load()` is `load__1` whatever numbers later cells hold, since Run All has not got to them."""
        if (numbers := state.dag._numbers.get(stem)) and (state, stem) not in self._numbering:
            self._numbering.add((state, stem))
            earlier = (n for n in numbers if state.owners.get(f"{stem}__{n}", self.cell).order <= self.cell.order)
            state.dag._highest[stem] = max(earlier, default=0)

    def task_added(self, dag: Workflow, task: BaseOperator) -> None:
        if not self._is_imported(dag):
            self.state_of(dag).add_node(task.task_id, self.cell)

    def group_added(self, dag: Workflow, group: TaskGroup) -> None:
        if not self._is_imported(dag):
            self.state_of(dag).add_node(group.group_id, self.cell)

    def edge_added(self, dag: Workflow, upstream_id: str, downstream_id: str) -> None:
        if not self._is_imported(dag):
            label = dag.get_edge_info(upstream_id, downstream_id).get("label")
            self.state_of(dag).add_edge((upstream_id, downstream_id), self.cell, label)

    def undo(self) -> None:
        self.retract()
        for restore in reversed(self._undo):
            restore()
        self.states[:] = self._listed
        self.notes = [self._conflict] if self._conflict else []
        for state in self.opened:
            if state in self.states:
                registry.dags[state.dag.dag_id] = cast("DAG", state.dag)
                self.notes.append(f"The cell failed, so {state.dag.dag_id} is as it was.")

    def keep(self) -> None:
        """Tidy up after the cell, and note what is gone."""
        self.retract()
        self.cell.rerun_reason, self.cell.has_defined = "", bool(self.opened) or self.is_in_place
        for state in self.states:
            if state.declarer is self.cell and state not in self.declared and not state.retired:
                state.retired = True
                self.notes.append(f"Removed the DAG {state.dag.dag_id}.")
        for state, before in self.opened.items():
            self._settle(state, before)
        for cell, reason in self.to_rerun.items():
            cell.rerun_reason = reason

    def _settle(self, state: DagState, before: set[str]) -> None:
        dag = state.dag
        for node_id in state.owners.keys() - dag.task_dict.keys() - dag.task_group_dict.keys():
            state.remove_node(node_id)
        for cell, group_id in state.remove_orphaned_members().items():
            self.to_rerun[cell] = f"the group {group_id} is gone"
        if state in self.new_defaults:
            for node_id, cell in state.owners.items():
                if cell is not self.cell and node_id not in state.task_cells:
                    self.to_rerun[cell] = f"{dag.dag_id} has new defaults for its tasks"
        gone = before - state.owners.keys()
        for stem in {split_number(node_id)[0] for node_id in gone}:
            for node_id in (f"{stem}__{number}" for number in dag._numbers.get(stem, ())):
                if state.owners.get(node_id, self.cell).order > self.cell.order:
                    self.to_rerun[state.owners[node_id]] = f"{node_id} would get another number"
        dag._highest.update({stem: max(dag._numbers[stem], default=0) for of, stem in self._numbering if of is state})
        state.restore_order()
        if gone and not state.retired:
            self.notes.append(f"Removed {listed(sorted(gone), 8)} from {dag.dag_id}.")


def _added_by_others(state: DagState) -> set[str]:
    return {node_id for node_id, cell in state.owners.items() if cell is not state.declarer}


def _importing() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
