"""What commands see of the notebook."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from flownb.api.debugging import Failures
from flownb.fingerprint import scratch_variables
from flownb.fingerprint.dag import Fingerprints
from flownb.model.params import NOTSET
from flownb.model.workflow import Workflow
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.session import Session
from flownb.source.magic_lines import identifier

if TYPE_CHECKING:
    from flownb.api.dag import DAG


class CommandContext:
    """The running notebook as commands use it: `commands.table.Notebook` and `commands.test.Editable`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.namespace = session.namespace
        self.failures = Failures()
        self._focus: tuple[str, list[DagState]] = "", []

    def dags(self) -> Mapping[str, DAG]:
        dags = self.session.dags()
        dag_id, declared = self._focus
        if dag_id in dags and declared == self._declared():
            dags[dag_id] = dags.pop(dag_id)
        return cast("Mapping[str, DAG]", dags)

    def focus(self, dag_id: str) -> None:
        """Have commands mean this DAG, until another is declared or opened. Task cells still join the latest."""
        self._focus = dag_id, self._declared()

    def _declared(self) -> list[DagState]:
        return self.session.declared()[-1:]

    def adopt(self, dags: Mapping[str, DAG]) -> None:
        for dag_id, dag in dags.items():
            name = identifier(dag_id)
            while not self.is_free(name):
                name += "_dag"
            self.session.states[:] = [
                state for state in self.session.states if state.declarer or state.dag.dag_id != dag_id
            ]
            self.session.states.append(state := DagState(dag))
            state.variable, self.namespace[name] = name, dag
            if name != dag_id:
                self.session.notes.append(f"The DAG {dag_id} is in the variable {name}.")

    def is_free(self, name: str) -> bool:
        """Whether a DAG may be bound to this variable."""
        held = scratch_variables.own_value(self.namespace, name)
        return held is NOTSET or isinstance(held, Workflow)

    def leave(self, dag: Workflow, task_id: str, variables: dict[str, Any]) -> list[str]:
        """A variable of the notebook's is overwritten only if it is plain data that no task reads."""
        own = {
            name for name in variables if name in self.namespace and not scratch_variables.find(self.namespace, name)
        }
        own = {name for name in own if self.namespace[name] is not variables[name]}
        kept = {name for name in own if isinstance(self.namespace[name], Workflow)}
        for each in self.session.dags().values() if own else ():
            read = Fingerprints(each).globals_read()
            kept |= {name for name in own if (self.namespace.get("__name__"), name) in read}
        for name in sorted(kept):
            self.session.notes.append(
                f"The notebook keeps its own {name}, which the DAG needs, rather than that of {task_id}."
            )
        left = [name for name in variables if name not in kept]
        for name in left:
            if name in own or name not in self.namespace or scratch_variables.find(self.namespace, name):
                scratch_variables.leave(self.namespace, name, variables[name], task_id)
        return left

    def forget(self, dag: Workflow, node_id: str | None) -> None:
        self.session.forget(dag, node_id)
