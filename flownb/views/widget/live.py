"""Keeps the views on screen up to date: with runs as they go, and with DAGs after every cell.

A run only queues its news. One thread draws them, in batches that grow as drawing gets dearer, so a view never holds
a run up for long. A cell only notes that it ran: the views are refreshed once the kernel has been idle for a moment.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar, cast

from flownb import project
from flownb.engine import events
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.workflow import Workflow
from flownb.views import frontend
from flownb.views.request import Request
from flownb.views.state.tracker import Change
from flownb.views.widget.view_model import StaleByRun, ViewModel

_GATHER = 0.03
_TICK = 0.5
#: Nothing is drawn for this long after a cell starts or ends, so that quick cells never wait for a view.
_QUIET = 0.1
#: The thread rests this many times as long as it has worked. That also keeps it under Jupyter's limit on messages.
_REST = 7
_LONGEST_REST = 2

#: Held by whoever reads or changes a view.
lock = threading.RLock()


class View(Protocol):
    view_model: ViewModel

    def redraw(self, after_cell: bool = False) -> None: ...


V = TypeVar("V", bound=View)


class _Feed(events.Listener):
    def __init__(self) -> None:
        self.views: dict[Hashable, View] = {}
        #: For each id that has a view, the newest DAG of that id when one was last drawn.
        self.newest: dict[str, Workflow] = {}
        self.changes: deque[Change] = deque()
        self.has_news = threading.Event()
        self.thread: threading.Thread | None = None
        #: The ids of the DAGs that the running cell has run.
        self.run_by_cell: set[str] = set()
        #: Whether a cell or a run has ended since the views were last refreshed.
        self.is_due = False
        self._is_scheduled = False
        self.loop: Any = None
        self._quiet_at = 0.0
        self._last_logged: TaskRecord | None = None
        self._execution = ""
        self._asked: dict[Hashable, int] = {}

    def run_changed(self, run: RunRecord, tasks: Collection[TaskRecord]) -> None:
        if run.dag_id in self.newest:
            self.changes.append(Change(run, tasks, is_start=run.state in ("queued", "running")))
            if run.state != "running":
                self.refresh_soon()
            elif frontend.is_in_cell():
                self.run_by_cell.add(run.dag_id)
            self.has_news.set()

    def tasks_changed(self, run: RunRecord, tasks: Collection[TaskRecord]) -> None:
        if run.dag_id in self.newest:
            self.changes.append(Change(run, tasks))
            if not self.has_news.is_set():
                self.has_news.set()

    def logged(self, run: RunRecord, task: TaskRecord, text: str) -> None:
        # A view that opened after the task began has only the stored copy of its record, whose log does not grow.
        if task is not self._last_logged and run.dag_id in self.newest:
            self._last_logged = task
            self.tasks_changed(run, (task,))

    def start(self) -> None:
        if self.thread is None:
            events.subscribe(self)
            self.thread = threading.Thread(target=self._pump, name="flownb views", daemon=True)
            self.thread.start()
        shell = frontend.shell()
        if shell and self._after_cell not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("pre_run_cell", self._before_cell)
            shell.events.register("post_run_cell", self._after_cell)
        self.loop = frontend.event_loop()
        self._last_logged = None

    def place_of(self, options: Hashable) -> Hashable:
        """The running cell, and how many views with other options it has shown so far."""
        cell, execution = frontend.running_cell()
        if execution != self._execution:
            self._execution, self._asked = execution, {}
        return cell, self._asked.setdefault(options, len(self._asked))

    def views_of(self, dag_id: str) -> list[View]:
        return [view for view in self.views.values() if view.view_model.tracker.dag.dag_id == dag_id]

    def absorb(self) -> set[str]:
        """Hand the queued changes to the trackers, and return the ids of the DAGs that had any."""
        by_dag: dict[str, list[Change]] = {}
        for _ in range(len(self.changes)):
            change = self.changes.popleft()
            by_dag.setdefault(change.run.dag_id, []).append(change)
        for dag_id, changes in by_dag.items():
            for view in self.views_of(dag_id):
                view.view_model.tracker.absorb(changes)
        return set(by_dag)

    def draw_news(self) -> None:
        touched = self.absorb()
        for view in list(self.views.values()):
            tracker = view.view_model.tracker
            if tracker.dag.dag_id in touched or tracker.running():
                with _contained():
                    if tracker.dag.dag_id in self.run_by_cell:  # The kernel may not have been idle since an edit.
                        view.view_model.follow(self._dag_for(view))
                    tracker.reread_foreign()
                    view.redraw()

    def _pump(self) -> None:
        is_ticking = False
        while True:
            # While a run is going, logs and clocks move even when no state does.
            self.has_news.wait(_TICK if is_ticking else None)
            time.sleep(_GATHER)
            while (seconds := self._quiet_at - time.monotonic()) > 0:
                time.sleep(seconds)
            self.has_news.clear()
            began = time.thread_time()
            with lock:
                self.draw_news()
                is_ticking = any(view.view_model.tracker.running() for view in self.views.values())
            time.sleep(min(_REST * (time.thread_time() - began), _LONGEST_REST))

    def _before_cell(self, _info: object) -> None:
        self._quiet_at = time.monotonic() + _QUIET

    def _after_cell(self, _result: object) -> None:
        self._quiet_at, self.run_by_cell = time.monotonic() + _QUIET, set()
        self.loop = frontend.event_loop()
        self.refresh_soon() if self.loop else self.refresh()

    def refresh_soon(self) -> None:
        self.is_due = True
        if self.loop and not self._is_scheduled:
            self._is_scheduled = True
            self.loop.add_callback(self._refresh_when_quiet, self.loop)

    def _refresh_when_quiet(self, loop: Any) -> None:
        if (seconds := self._quiet_at - time.monotonic()) > 0:
            loop.call_later(seconds, self._refresh_when_quiet, loop)
            return
        self._is_scheduled = False
        if self.is_due:
            self.refresh()

    def refresh(self) -> None:
        with lock:
            self.is_due = False
            self.absorb()
            found: StaleByRun = {}
            for view in list(self.views.values()):
                with _contained():
                    view.view_model.refreshed(self._dag_for(view), found)
                    view.redraw(after_cell=True)
            for view in self.views.values():
                dag = view.view_model.tracker.dag
                self.newest[dag.dag_id] = view.view_model.actions.latest(dag)

    def _dag_for(self, view: View) -> Workflow:
        """A cell without magics declares a new DAG each time it runs, and that is the one to show."""
        dag = view.view_model.tracker.dag
        newest = view.view_model.actions.latest(dag)
        return dag if newest is self.newest[dag.dag_id] else newest


#: One for the process, as the engine's listeners and the kernel's events are.
_feed = _Feed()


def view_for(request: Request, make: Callable[[ViewModel], V]) -> V:
    """Every plain graph of a DAG is the same view. One with options is its cell's, so that a rerun finds it again."""
    dag, _, run, focus, chart = request
    with lock:
        place = _feed.place_of((dag.dag_id, run and run.key, focus, chart)) if run or focus else None
        key = (make, project.home(), dag.dag_id, chart, place)
        _feed.start()
        _feed.absorb()
        _feed.newest[dag.dag_id] = request.actions.latest(dag)
        if is_known := key in _feed.views:
            _feed.views[key].view_model.show_request(request)
        else:
            _feed.views[key] = make(ViewModel(request))
        for view in _feed.views_of(dag.dag_id):
            view.view_model.follow(dag)
        if is_known and _feed.loop and frontend.mode() == "widget":
            _feed.refresh_soon()
        else:
            _feed.views[key].view_model.refreshed()
        _feed.views[key].redraw()
        if _feed.views[key].view_model.tracker.running():
            _feed.has_news.set()
        return cast("V", _feed.views[key])


def refresh() -> None:
    """Bring every view up to date with its DAG, and with what is stale."""
    _feed.refresh()


def catch_up() -> None:
    """Do now what is waiting to be done, for a caller that is about to read a view."""
    with lock:
        _feed.refresh() if _feed.is_due else _feed.draw_news()


def is_run_by_cell(dag_id: str) -> bool:
    """Whether the running cell has run this DAG. The kernel then answers no click, so only an interrupt stops it."""
    return dag_id in _feed.run_by_cell


def forget(view: View) -> None:
    with lock:
        _feed.views = {key: other for key, other in _feed.views.items() if other is not view}
        _feed.newest = {dag_id: dag for dag_id, dag in _feed.newest.items() if _feed.views_of(dag_id)}


@contextmanager
def _contained() -> Iterator[None]:
    """One view's fault must stop neither the others nor the user's cell."""
    try:
        yield
    except Exception:
        logging.getLogger(__name__).exception("flownb could not update a view")
