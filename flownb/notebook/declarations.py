"""Which DAG a magic's line means, and whether it declares that DAG or adds to it."""

from __future__ import annotations

from flownb.api import registry
from flownb.api.dag import DAG
from flownb.model import scope
from flownb.model.errors import FlownbError
from flownb.model.workflow import Workflow
from flownb.notebook.cell import Cell
from flownb.notebook.dag_state import Book
from flownb.notebook.session import Ledger
from flownb.notebook.transaction import Edit
from flownb.source.magic_lines import DagLine, TaskLine


def declare(ledger: Ledger, edit: Edit, line: DagLine) -> Workflow:
    """The DAG of a `%dag` or `%%dag` line. One that is declared again stays the same object."""
    namesakes = [book for book in ledger.books if book.dag.dag_id == line.dag_id]
    earlier = next((book for book in reversed(namesakes) if not book.retired), namesakes[-1] if namesakes else None)
    if earlier and not earlier.retired and _adds(earlier, edit, line):
        return edit.book_of(earlier.dag).dag
    # The magic is flownb's own spelling, so it settles what the imports leave open.
    choice = scope.dialect_choice.get()
    choice = choice._replace(spelled=3) if choice.spelled == "open" else choice
    with scope.listening(scope.Listener()), scope.choosing_dialect(choice):
        dag = DAG(line.dag_id, airflow=line.airflow, **line.arguments)
    book = edit.declare(dag, earlier if earlier and earlier.declarer else None, same_object=True)
    if book.variable not in (None, line.variable) and ledger.namespace.get(book.variable or "") is book.dag:
        del ledger.namespace[book.variable or ""]
    book.variable, book.line = line.variable, line
    registry.dags[line.dag_id] = book.dag  # type: ignore[assignment]
    return book.dag


def _adds(book: Book, edit: Edit, line: DagLine) -> bool:
    declarer, options = book.declarer, _options(line)
    if declarer is edit.cell and book not in edit.declared:
        return False
    if not options:
        return True
    if not (declarer and declarer.id and edit.cell.id) or (book.line and not _options(book.line)):
        return False
    if book.line and options == _options(book.line):
        return True
    raise FlownbError(
        f"{line.dag_id} is declared with other options in {declarer}. Change them there, and start this cell with a "
        f"bare %%dag {line.dag_id}. If that cell is gone: %flow forget {line.dag_id}"
    )


def _options(line: DagLine) -> dict[str, object]:
    return line.arguments | ({"airflow": line.airflow} if line.airflow else {})


def dag_for(ledger: Ledger, cell: Cell, line: TaskLine) -> Workflow:
    """Without `--dag` it is the DAG last declared, which for a cell that has run before means declared above it."""
    if line.dag_id:
        cell.dag_id = None
        return ledger.dag_named(line.dag_id)
    dags = ledger.dags()
    if not dags:
        raise FlownbError(f"Task {line.task_id} needs a DAG, and none is declared. Declare one first: %dag NAME")
    if cell.dag_id not in dags:
        above = {
            book.declarer.order: book
            for book in ledger.declared()
            if book.declarer and book.declarer.order < cell.order
        }
        cell.dag_id = above[max(above)].dag.dag_id if above and cell.number else list(dags)[-1]
    return dags[cell.dag_id or ""]
