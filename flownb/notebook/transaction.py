"""One run of one cell, as a change to the notebook's DAGs that is either kept whole or undone."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, cast

from flownb.api import registry
from flownb.fingerprint.task import Fingerprinter
from flownb.model import scope
from flownb.model.arguments import split_number
from flownb.model.group import TaskGroup
from flownb.model.operator import BaseOperator
from flownb.model.workflow import Workflow
from flownb.model.xcom_arg import referenced_tasks
from flownb.notebook.cell import Cell
from flownb.notebook.dag_state import Book

if TYPE_CHECKING:
    from flownb.api.dag import DAG


class Edit(scope.Listener):
    """Begins by taking out what the cell put in last time, then records what it defines."""

    def __init__(self, books: list[Book], cell: Cell, source: str) -> None:
        self.books = books
        self.cell = cell
        self.source = source
        self.notes: list[str] = []
        #: Nobody is typing: a program such as papermill is running a notebook's cells in order.
        self.unattended = False
        #: Each book that was touched, with the ids that it had before.
        self.opened: dict[Book, set[str]] = {}
        self.declared: list[Book] = []
        #: Books whose tasks were made under other `default_args` or another dialect.
        self.new_defaults: set[Book] = set()
        self._listed = list(books)
        self._undo: list[Callable[[], None]] = []
        self._overtaken: dict[Cell, str] = {}
        self._imported: list[Workflow] = []
        self._replaced: dict[Book, set[str]] = {}
        self._numbering: set[tuple[Book, str]] = set()
        self._contested = ""
        self._latest: Book | None = None

    def begin(self) -> None:
        # A DAG of the cell's own is left whole until the cell declares it again: it may be declaring another.
        for book in self.books if self.cell.source else ():
            if book.declarer is not self.cell and book.has(self.cell):
                self.open(book)

    def open(self, book: Book) -> Book:
        if book not in self.opened:
            self.opened[book] = set(book.owners)
            self._undo.append(book.snapshot())
            book.retract(self.cell)
        return book

    def book_of(self, dag: Workflow) -> Book:
        if not (self._latest and self._latest.dag is dag):
            found = next((book for book in self.books if vars(book.dag) is vars(dag)), None)
            if found is None:
                self.books.append(found := Book(dag))
            self._latest = self.open(found)
        return self._latest

    def declare(self, dag: Workflow, earlier: Book | None, same_object: bool = False) -> Book:
        """Record a declaration. One that repeats an `earlier` one keeps what other cells put in the DAG."""
        book = self.open(earlier or Book(dag))
        if earlier:
            old = earlier.dag
            if old.dialect != dag.dialect or not Fingerprinter().same(old.default_args, dag.default_args):
                self.new_defaults.add(book)
            book.redeclare(dag, same_object)
            self.books.remove(book)
        book.declarer, book.retired = self.cell, False
        self.books.append(book)
        self.declared.append(book)
        return book

    def dag_created(self, dag: Workflow) -> None:
        if _importing():
            # Running the cell again won't import the module again, so what it defines is not the cell's.
            self._imported.append(dag)
            return
        namesakes = [book for book in self.books if book.dag.dag_id == dag.dag_id and book not in self.declared]
        earlier = next((book for book in reversed(namesakes) if self._declared_here(book) or book.retired), None)
        for book in namesakes if earlier is None else ():
            if left := _added_by_others(book):
                self.notes.append(f"{dag.dag_id} starts afresh, without {listing(left)}, which other cells had added.")
            if not (book.declarer and book.declarer.id):
                self.books.remove(book)
        self.declare(dag, earlier).line = None

    def _is_imported(self, dag: Workflow) -> bool:
        return dag in self._imported and _importing()

    def _declared_here(self, book: Book) -> bool:
        declarer = book.declarer
        return declarer is self.cell or bool(declarer and not declarer.id and declarer.source == self.source)

    def adding_task(self, dag: Workflow, task_id: str) -> None:
        if self._is_imported(dag):
            return
        book = self.book_of(dag)
        holder = book.owners.get(task_id)
        if holder and holder is not self.cell:
            if self.unattended and not holder.id and self._calls_again(book, task_id, holder):
                self._replace_own_calls(book, task_id)
            elif not (holder.id and self.cell.id):
                self._replace(book, task_id, holder)
            elif holder.order > self.cell.order:
                book.remove_node(task_id)
                del book.places[task_id]
                self._overtaken[holder] = f"an earlier cell now defines {task_id}"
        holder = book.owners.get(task_id)
        self._contested = (
            f"{task_id} comes from {holder}. If that cell is gone: %flow forget {task_id}"
            if holder and holder is not self.cell
            else ""
        )
        self._number_as_in_order(book, split_number(task_id)[0])

    def _calls_again(self, book: Book, task_id: str, holder: Cell) -> bool:
        """Whether this is another cell calling the same `@task` function, which Airflow would number."""
        task = book.dag.task_dict.get(task_id)
        function = getattr(task, "partial_kwargs", vars(task) if task else {}).get("python_callable")
        if not isinstance(function, FunctionType) or holder.source == self.source:
            return False
        return getattr(function.__globals__.get(function.__name__), "function", None) is function

    def _replace_own_calls(self, book: Book, stem: str) -> None:
        """The same text as an earlier input is that input again."""
        for task_id in [f"{stem}__{number}" for number in book.dag._numbers.get(stem, ())]:
            holder = book.owners.get(task_id)
            if holder and holder is not self.cell and holder.source == self.source:
                self._replace(book, task_id, holder)

    def _replace(self, book: Book, node_id: str, holder: Cell) -> None:
        """Without cell ids, a task is known by its own. An edge goes when the input that drew it is superseded."""
        replaced = self._replaced.setdefault(book, set())
        numbered = (f"{node_id}__{number}" for number in book.dag._numbers.get(node_id, ()))
        for each in [node_id, *(each for each in numbered if book.owners.get(each) is holder)]:
            if task := book.dag.task_dict.get(each):
                before = task.upstream_task_ids
                given = {source.task_id for source in referenced_tasks(list(vars(task).values()))}
                edges = [(other, each) for other in before & (replaced | given)]
                book.remove_edges(holder, edges + [(each, other) for other in task.downstream_task_ids & replaced])
                book.remove_edges(
                    holder, [edge for other in replaced for edge in book.waiting.get(other, ()) if each in edge]
                )
            book.remove_node(each)
            replaced.add(each)
        if holder not in book.owners.values():
            book.remove_edges(holder)

    def _number_as_in_order(self, book: Book, stem: str) -> None:
        """A second `load()` is `load__1` whatever numbers later cells hold, since Run All has not got to them."""
        if (numbers := book.dag._numbers.get(stem)) and (book, stem) not in self._numbering:
            self._numbering.add((book, stem))
            earlier = (n for n in numbers if book.owners.get(f"{stem}__{n}", self.cell).order <= self.cell.order)
            book.dag._highest[stem] = max(earlier, default=0)

    def task_added(self, dag: Workflow, task: BaseOperator) -> None:
        if not self._is_imported(dag):
            self.book_of(dag).add_node(task.task_id, self.cell)

    def group_added(self, dag: Workflow, group: TaskGroup) -> None:
        if not self._is_imported(dag):
            self.book_of(dag).add_node(group.group_id, self.cell)

    def edge_added(self, dag: Workflow, upstream_id: str, downstream_id: str) -> None:
        if not self._is_imported(dag):
            label = dag.get_edge_info(upstream_id, downstream_id).get("label")
            self.book_of(dag).add_edge((upstream_id, downstream_id), self.cell, label)

    def undo(self) -> None:
        for restore in reversed(self._undo):
            restore()
        self.books[:] = self._listed
        self.notes = [self._contested] if self._contested else []
        for book in self.opened:
            if book in self.books:
                registry.dags[book.dag.dag_id] = cast("DAG", book.dag)
                self.notes.append(f"The cell failed, so {book.dag.dag_id} is as it was.")

    def keep(self) -> None:
        """Tidy up after the cell, and note what is gone."""
        self.cell.overtaken, self.cell.has_defined = "", bool(self.opened)
        for book in self.books:
            if book.declarer is self.cell and book not in self.declared and not book.retired:
                book.retired = True
                self.notes.append(f"Removed the DAG {book.dag.dag_id}.")
        for book, before in self.opened.items():
            self._settle(book, before)
        for cell, reason in self._overtaken.items():
            cell.overtaken = reason

    def _settle(self, book: Book, before: set[str]) -> None:
        dag = book.dag
        for node_id in book.owners.keys() - dag.task_dict.keys() - dag.task_group_dict.keys():
            book.remove_node(node_id)
        for cell, group_id in book.clear_vacated().items():
            self._overtaken[cell] = f"the group {group_id} is gone"
        if book in self.new_defaults:
            for node_id, cell in book.owners.items():
                if cell is not self.cell and node_id not in book.task_cells:
                    self._overtaken[cell] = f"{dag.dag_id} has new defaults for its tasks"
        gone = before - book.owners.keys()
        for stem in {split_number(node_id)[0] for node_id in gone}:
            for node_id in (f"{stem}__{number}" for number in dag._numbers.get(stem, ())):
                if book.owners.get(node_id, self.cell).order > self.cell.order:
                    self._overtaken[book.owners[node_id]] = f"{node_id} would get another number"
        dag._highest.update({stem: max(dag._numbers[stem], default=0) for of, stem in self._numbering if of is book})
        book.restore_order()
        if gone and not book.retired:
            self.notes.append(f"Removed {listing(gone)} from {dag.dag_id}.")


def listing(names: set[str]) -> str:
    """A few names in a sentence."""
    shown = sorted(names)
    return ", ".join(shown[:8]) + (f" and {len(shown) - 8} more" if len(shown) > 8 else "")


def _added_by_others(book: Book) -> set[str]:
    return {node_id for node_id, cell in book.owners.items() if cell is not book.declarer}


def _importing() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
