"""`%%edit`: a cell that stands for the code of one task of an opened file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand

from flownb.model.errors import FlownbError
from flownb.notebook import errors
from flownb.notebook.cell import Cell
from flownb.notebook.hooks import ShellHooks
from flownb.source.magic_lines import LineParser

if TYPE_CHECKING:
    from flownb.editing.task_edits import TaskEdit


@magics_class
class EditMagic(Magics):
    shell: Any

    def __init__(self, shell: Any, hooks: ShellHooks) -> None:
        super().__init__(shell)
        self._hooks = hooks
        #: By what its first line says. A cell keeps its edit after that is saved, or its task is renamed.
        self._edits: dict[tuple[str, str, str], TaskEdit] = {}
        self._cells: dict[TaskEdit, Cell] = {}
        shell.events.register("pre_run_cell", self._drop_deleted)

    @no_var_expand
    @cell_magic
    def edit(self, line: str, cell: str) -> Any:
        """Run an opened DAG file with this code in the place of one task's. `%flow save` writes it to the file.

        `%flow edit TASK` makes such a cell. Add `--run` to its first line to test the task each time. ::

            %%edit total --dag sales --from 3fa2c1
            @task
            def total(rows):
                return sum(rows)
        """
        with errors.below_the_magic(self.shell):
            parser = LineParser("%%edit")
            parser.add_argument("task_id", metavar="TASK")
            parser.add_argument("--dag", dest="dag_id", required=True)
            parser.add_argument("--from", dest="checksum", required=True)
            parser.add_argument("--call", action="store_true", default=False)
            parser.add_argument("--run", action="store_true", default=False)
            given = parser.read(line)
            is_tested = given.pop("run")
            edit = self._edit_for(cell, **given)
            edit.replace(cell)
            self._cells[edit] = self._hooks.editing().cell
            self._hooks.keep()
            print(f"This cell stands for {edit.place}. %flow save writes it there.")
        return self.shell.run_line_magic("flow", f"test {edit.task_id} --dag {edit.dag.dag_id}") if is_tested else None

    def _edit_for(self, code: str, task_id: str, dag_id: str, checksum: str, call: bool) -> TaskEdit:
        from flownb.editing import task_edits

        if (dag := self._hooks.session.dags().get(dag_id)) is None:
            raise FlownbError(f"The DAG {dag_id} is not open. Run %flow open with its file first.")
        known = self._edits.get((dag_id, task_id, checksum))
        # After a save the file may go back to what it was, and a new cell then has the same first line.
        if known and known.dag.fileloc == dag.fileloc and (known.checksum == checksum or known.is_in_file):
            known.dag = dag
            return known
        edit = task_edits.edit(dag, task_id, call=call)
        # An old cell must not undo what was done to the file since.
        if edit.checksum != checksum and edit.excerpt.code.strip() != code.strip():
            raise FlownbError(
                f"{edit.place} has changed since this cell was made. Run %flow edit {task_id} for the file's code, "
                "and make your change again there."
            )
        self._edits[dag_id, task_id, checksum] = edit
        return edit

    def _drop_deleted(self, info: Any) -> None:
        """An edit ends when its cell is deleted, or is run with something else in it."""
        for edit, cell in list(self._cells.items()):
            if cell.id and not cell.source.lstrip().startswith("%%edit"):
                del self._cells[edit]
                edit.discard()
