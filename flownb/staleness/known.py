"""What one test of a task cell found out about its DAG, so that the next need not look at every task again.

Only a notebook can tell whether other code has run between two tests, so only it keeps a `Known`.
"""

from __future__ import annotations

from contextvars import ContextVar

from flownb.fingerprint.cache import Remembering, Ties
from flownb.model.records import RunRecord
from flownb.model.workflow import Workflow
from flownb.staleness.results import Results
from flownb.store.database import Store


class Known:
    """It holds for as long as the DAG changes only as `replaced` is told, and `doubt` is told of any other code."""

    def __init__(self, dag: Workflow) -> None:
        self.dag = dag
        self._revision = dag.revision
        #: The tasks to validate. None for all.
        self.unvalidated: list[str] | None = None
        #: Tasks whose result was fresh, and depends on nothing but their code, `ties` and the results before them.
        self.fresh: set[str] = set()
        self.ties = Ties()
        #: The store, its counter and the DAG's source when the last test ended. None if that was on a pulled run.
        self._last_test: tuple[Store, int, str] | None = None
        self._results = Results({})
        #: The tasks that have been replaced or tested since `_results` were read.
        self._touched: set[str] = set()
        self._above: tuple[str, set[str]] | None = None
        self._is_doubted = False

    def holds_for(self, dag: Workflow) -> bool:
        return dag is self.dag and self._revision == dag.revision

    def replaced(self, task_id: str) -> None:
        """`Graph.replace_task` has just been called."""
        self._revision += 1
        self._touched.add(task_id)
        if self.unvalidated is not None:
            self.unvalidated += [task_id, *self.dag.upstream[task_id]]

    def doubt(self) -> None:
        """Code other than tasks has run, and may have changed any operator or function in place."""
        self.unvalidated = self._last_test = self._above = None
        self._is_doubted = True

    def above(self, task_id: str) -> set[str]:
        """All that is upstream of a task. The set must not be changed."""
        if not (self._above and self._above[0] == task_id):
            self._above = task_id, self.dag.reach([task_id], upstream=True)
        return self._above[1]

    def tested(self, task_id: str, test: RunRecord, store: Store) -> None:
        self._touched.add(task_id)
        self._last_test = None if test.setup.pulled_from else (store, store.counter(), test.source)

    def source_if_last(self, store: Store) -> str | None:
        """The DAG's source, if nothing has been stored since its last test."""
        last = self._last_test
        return last[2] if last and last[:2] == (store, store.counter()) else None

    def update(self, results: Results, taker: Remembering) -> None:
        """Take out of `fresh` what may no longer be."""
        changed = results.changed_since(self._results)
        if changed is None or not self._touched.issuperset(changed) or not taker.holds(self.ties):
            self.fresh, self.ties = set(), Ties()
        for task_id in self._touched:
            self.fresh -= {task_id, *self.dag.downstream[task_id]}
        if self._is_doubted:
            now = taker.unchanged(self.fresh)
            self.fresh = {task_id for task_id in now if now[task_id] == results.by_task[task_id].fingerprint}
        self._results, self._touched, self._is_doubted = results, set(), False


#: Set while a notebook tests a task cell.
offered: ContextVar[Known | None] = ContextVar("known", default=None)


def take(dag: Workflow) -> Known | None:
    """The one that is offered, if it holds for this DAG. A test that a task starts in turn does not get it."""
    known = offered.get()
    offered.set(None)
    return known if known and known.holds_for(dag) else None
