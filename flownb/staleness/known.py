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
    """It holds for as long as the DAG only has tasks replaced, and `doubt` is told of any other code."""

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
        #: The key of the last test, and its task.
        self.test_key, self._tested = 0, ""
        self.results = Results({})
        #: The tasks that have been replaced or tested since `results` were read.
        self._touched: set[str] = set()
        self._above: tuple[str, set[str]] | None = None
        self._is_doubted = False

    def follow(self, dag: Workflow) -> bool:
        """Take note of the tasks that have been replaced. False if it no longer holds, or is for another DAG."""
        replaced = dag.replaced_since(self._revision) if dag is self.dag else None
        if replaced is None:
            return False
        self._revision = dag.revision
        self._touched.update(replaced)
        if self.unvalidated is not None:
            self.unvalidated += [each for task_id in replaced for each in (task_id, *dag.upstream[task_id])]
        return True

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
        self.test_key, self._tested = test.key, task_id
        self._last_test = None if test.setup.pulled_from else (store, store.counter(), test.source)

    def source_if_last(self, store: Store) -> str | None:
        """The DAG's source, if nothing has been stored since its last test."""
        last = self._last_test
        return last[2] if last and last[:2] == (store, store.counter()) else None

    def add_fresh(self, task_id: str, taker: Remembering) -> None:
        """The task that is being worked on is left out, or each of its edits would add to `ties`."""
        if task_id != self._tested and taker.tie(task_id, self.ties):
            self.fresh.add(task_id)

    def update(self, results: Results, taker: Remembering) -> None:
        """Take out of `fresh` what may no longer be."""
        changed = results.changed_since(self.results)
        if changed is None or not self._touched.issuperset(changed) or not taker.holds(self.ties):
            self.fresh, self.ties = set(), Ties()
        for task_id in self._touched:
            self.fresh -= {task_id, *self.dag.downstream[task_id]}
        if self._is_doubted:
            now = taker.unchanged(self.fresh)
            self.fresh = {task_id for task_id in now if now[task_id] == results.by_task[task_id].fingerprint}
        self.results, self._touched, self._is_doubted = results, set(), False


#: Set while a notebook tests a task cell.
offered: ContextVar[Known | None] = ContextVar("known", default=None)


def take(dag: Workflow) -> Known | None:
    """The one that is offered, if it holds for this DAG. A test that a task starts in turn does not get it."""
    known = offered.get()
    offered.set(None)
    return known if known and known.follow(dag) else None
