"""The look at the notebook that comes before each run and export."""

from __future__ import annotations

from typing import NamedTuple

from flownb.model.errors import FlownbError
from flownb.model.workflow import Workflow
from flownb.notebook.cell import Cell, is_task_cell
from flownb.notebook.document import unsaved
from flownb.notebook.document.document import Document
from flownb.notebook.document.unrun import Needs
from flownb.notebook.tracking import history
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.session import advice
from flownb.source import cells
from flownb.staleness.known import Known

_MOST_NAMED = 8


class Findings(NamedTuple):
    #: The cells that were edited or added and not run, with reasons.
    unrun: dict[Cell, str]
    #: Other cells to run again.
    outdated: dict[Cell, str]
    #: What running a cell would not put right.
    problems: list[str]

    @property
    def to_run(self) -> dict[Cell, str]:
        reasons = self.outdated | self.unrun
        return {cell: reasons[cell] for cell in sorted(reasons, key=lambda cell: cell.order)}


class Review:
    """`source.kernel.Notebook`: what the layers below can ask of the running notebook."""

    def __init__(self, document: Document) -> None:
        self._document, self._session = document, document.session

    def executed_cells(self) -> list[cells.Cell]:
        return history.executed_cells(self._session)

    def written_cells(self) -> list[cells.Cell]:
        return self._document.written_cells()

    def before_run(self, dag: Workflow) -> list[str]:
        if (state := self._state_of(dag)) is None:
            return []
        if question := self.question(state):
            raise FlownbError(question)
        found = self.findings(state)
        lines = _some([*advice(found.to_run), *found.problems])
        if not self._document.running:
            return lines
        self._session.notes += lines
        self._session.tell()
        return [f"{dag.dag_id} was not as the notebook has it. {line}" for line in lines[:1]]

    def export_refusal(self, dag: Workflow) -> str | None:
        if (state := self._state_of(dag)) is None:
            return None
        if question := self.question(state):
            return question
        found = self.findings(state)
        lines = _some([*advice(found.unrun), *found.problems])
        if found.unrun and not self._document.live:
            lines.append("If the saved file is behind the screen, save the notebook.")
        return "\n".join([f"{dag.dag_id} is not as the notebook has it.", *lines]) if lines else None

    def known_of(self, dag: Workflow) -> Known | None:
        return self._session.tests.known_of(dag)

    def question(self, state: DagState) -> str | None:
        """What the user has to settle before the DAG can be known."""
        if not self._document.live:
            return unsaved.open_question(self._session, state) if self._document.is_known else None
        if self._document.live.is_behind:
            return "The notebook's latest changes have not reached the kernel yet. Try again."
        return None

    def _state_of(self, dag: Workflow) -> DagState | None:
        """That of a DAG which a notebook's cell declares."""
        self._document.catch_up()
        state = next((state for state in self._session.states if state.dag is dag), None)
        return state if state and state.declarer and state.declarer.id else None

    def findings(self, state: DagState) -> Findings:
        needs, running = Needs(self._session, state), self._document.running
        outdated = {cell: why for cell, why in self._session.outdated(needs.outdated()).items() if cell is not running}
        problems = [*needs.lost(), *needs.misplaced()]
        found = Findings(needs.unrun(self._unrun_cells()), outdated, problems)
        self._document.named = list(found.to_run)
        return found

    def _unrun_cells(self) -> list[Cell]:
        """Someone who is working down the notebook, as Run All does, has yet to get to the cells below."""
        running, everything = self._document.running, self._session.cells
        found = [cell for cell in self._session.unrun_cells() if cell is not running]
        if found and running and running.place:
            lowest = max((cell.order for cell in everything if cell.source and cell.place), default=0)
            if running.order >= lowest or is_task_cell(running.written):
                return [cell for cell in found if cell.order < max(lowest, running.order)]
        return found


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_NAMED
    return [*lines[:_MOST_NAMED], f"There are {more} more like these."] if more > 1 else lines
