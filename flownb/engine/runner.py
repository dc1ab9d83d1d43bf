"""One run's loop: ask the plan what is next, start it, wait, and record what happened.

Changes are gathered and committed together just before a task starts or the loop waits. So a finished task is stored
before the next one begins, at one commit for each task.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Literal

from flownb.engine import events
from flownb.engine.host import RunHost
from flownb.engine.isolation import stopping
from flownb.engine.protocols import Executor, Job, Outcome, RunInfo, RunOptions
from flownb.engine.scheduling.nodes import Node
from flownb.engine.scheduling.plan import Plan
from flownb.engine.scheduling.queue import Ready, ReadyQueue
from flownb.engine.scheduling.task_dates import tasks_in_date
from flownb.engine.task import capture
from flownb.engine.task.after_try import acting_as, after_lost_try, after_run
from flownb.engine.task.run import run_task
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunState, DagRunType, State, TaskInstanceState
from flownb.model.workflow import Workflow
from flownb.secrets.masking import mask, remember_within
from flownb.store import files, logs
from flownb.store.database import Store

if TYPE_CHECKING:
    from concurrent.futures import Future

#: How long the kernel waits for a sensor before it goes on with other tasks beside it.
_PATIENCE = 0.25
#: How often to look again at a limit that another run holds.
_POLL = 0.05
_PATIENCE_TO_STOP = 0.75
_EXCEPTIONS_KEPT = 100


class Runner:
    """Runs `run`, a new record or a stored one to go on with, in the thread that calls `execute`."""

    def __init__(self, dag: Workflow, run: RunRecord, store: Store, options: RunOptions) -> None:
        self.dag = dag
        self.run = run
        self.store = store
        self.options = options
        self.info = RunInfo(dag, run, store.files, options.callbacks)
        self.host = RunHost(self)
        if run.conf:
            remember_within(run.conf, f"the conf of a run of {dag.dag_id}")
        only = tasks_in_date(dag, run, options.only, self.note)
        self.plan = Plan(dag, self.host, only, options.forced, options.map_index, options.part)
        self.plan.begin(options.kept)
        self.done = threading.Event()
        #: The runs that its tasks started, each on a thread of its own.
        self.triggered: list[Runner] = []
        tasks = dag.tasks if options.part is None else [dag.task_dict[task_id] for task_id in options.part]
        self._ready = ReadyQueue(dag, tasks, store, self._past_allows, self.note)
        #: Things to do in the loop's thread, sent from others.
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        #: Gets this runner when there is something for it to do. The runs of a backfill share one.
        self.woken: queue.SimpleQueue[Runner] = queue.SimpleQueue()
        #: It has been stopped, and waits for work that a task on a thread had begun.
        self.is_stopping = False
        self._timers: list[tuple[float, int, Ready]] = []
        self._order = itertools.count()
        #: Jobs that run elsewhere, and triggers, each with the way to end it.
        self._pending: dict[TaskRecord, Callable[[], object]] = {}
        self._busy = 0
        #: The last job of each instance that will have another.
        self._jobs: dict[TaskRecord, Job] = {}
        self._ending: DagRunState | None = None
        self._deadline: float | None = None
        self._failures = 0
        self.timed_out = False
        self._log_lock = threading.Lock()

    # From any thread

    def stop(self, state: DagRunState = DagRunState.INTERRUPTED) -> None:
        """End the run: interrupted, so that it can be resumed, or failed, as a cancelled run is on Airflow."""
        self._send(functools.partial(self._halt, state, None if state is DagRunState.INTERRUPTED else State.FAILED))

    def _send(self, action: Callable[[], None]) -> None:
        self._inbox.put(action)
        self.woken.put(self)

    def note(self, text: str) -> None:
        if text not in self.run.notes:
            self.run.notes.append(text)

    # The loop

    def begin(self, only_if: Callable[[], bool] | None = None) -> bool:
        """Store the run as running, and say whether that was done. `execute` calls this if nothing has.

        No other process can write between `only_if` and the storing.
        """
        if self.dag.origin:
            self.dag.origin.require_runnable()
        run, is_new = self.run, not self.run.key
        with self.store.transaction():
            if only_if and not only_if():
                return False
            run.state, run.start, run.end = DagRunState.RUNNING, run.start or time.time(), None
            self.store.add_run(run) if is_new else self.store.claim_run(run)
            if self.options.kept and run.run_type is not DagRunType.TEST:
                self.store.replace_tasks(run.key, list(self.plan.records()))
        if self.dag.dagrun_timeout:
            self._deadline = time.time() + self.dag.dagrun_timeout.total_seconds()
        self._announce()
        return True

    def execute(self) -> None:
        """Run to the end. If that is cut short, as by KeyboardInterrupt, the run is left as interrupted."""
        with closing(self.steps()) as steps:
            for seconds in steps:
                with suppress(queue.Empty):
                    self.woken.get(timeout=seconds)

    def steps(self) -> Generator[float, None, None]:
        """`execute`, for a caller that does the waiting: for the seconds yielded, or until `woken` gets this runner."""
        if self.run.state is not DagRunState.RUNNING:
            self.begin()
        with capture.session():
            try:
                yield from self._loop()
            except BaseException:
                self.interrupt()
                raise
            finally:
                self._finish_once_stopped()
                self._join_triggered()

    def interrupt(self) -> None:
        """`stop`, at once, from the loop's own thread."""
        self._halt(DagRunState.INTERRUPTED, None)

    def _finish_once_stopped(self) -> None:
        """While a killed task's work goes on, the run stays running in the store, so that nothing can resume it."""

        def finish_later() -> None:
            stopping.wait_until_stopped(self.info)
            self._finish()

        self.is_stopping = True
        try:
            self.is_stopping = not stopping.wait_until_stopped(self.info, _PATIENCE_TO_STOP)
        finally:
            if self.is_stopping:
                threading.Thread(target=finish_later, name="flownb stopping", daemon=True).start()
            else:
                self._finish()

    def _join_triggered(self) -> None:
        """Wait for the runs that this one started. If it was stopped, or the wait is, they stop too."""
        try:
            for other in [] if self._ending is DagRunState.INTERRUPTED else self.triggered:
                other.done.wait()
        finally:
            for other in self.triggered:
                other.stop()
                other.done.wait()

    def _loop(self) -> Iterator[float]:
        plan, ready, executor = self.plan, self._ready, self.options.executor
        slots = min(executor.slots, self.dag.max_active_tasks) if executor else 1
        while True:
            while not self._inbox.empty():
                self._inbox.get()()
            if self._deadline and time.time() >= self._deadline and not self._ending:
                self.timed_out = True
                self.note(f"The run outlived its dagrun_timeout of {self.dag.dagrun_timeout}.")
                self._halt(DagRunState.FAILED, State.SKIPPED)
            if self._ending:
                return
            # With one slot, a round's tasks all run before the next round is decided, as in `dag.test()`.
            may_decide = slots > 1 or not self._busy
            if may_decide and (slots > 1 or not ready):
                self._next_round()
            if self._busy < slots and (taken := ready.take()):
                self._start(*taken)
            elif may_decide and (plan.dirty or (self._timers and self._timers[0][0] <= time.time())):
                self._next_round()
            elif ready or self._pending or self._timers:
                next_timer = self._timers[0][0] if self._timers and may_decide else None
                yield self._pause(_POLL if ready and self._busy < slots else 1, next_timer)
            else:
                return

    def _next_round(self) -> None:
        for cleared in self.plan.decide():
            self._ready.add(cleared)
        while self._timers and self._timers[0][0] <= time.time():
            self._ready.add(heapq.heappop(self._timers)[2])

    def _pause(self, longest: float, next_timer: float | None) -> float:
        self.commit()
        waits = [moment - time.time() for moment in (self._deadline, next_timer) if moment]
        return max(0, min([longest, *waits]))

    def _past_allows(self, node: Node) -> bool:
        if node.is_forced:
            return True
        from flownb.engine.scheduling import past

        answer = past.allows(self.store, self.dag, self.run, node.task)
        if isinstance(answer, str):
            self.note(answer)
            node.is_blocked = True
        return bool(answer)

    # One job

    def _start(self, node: Node, record: TaskRecord) -> None:
        if node.is_blocked or record.state in State.finished:
            self._ready.release(node)
            return
        job = self._job(node, record)
        record.state = State.RUNNING
        self.plan.changed[record] = None
        self.commit()
        write, executor = functools.partial(self.write, record), self.options.executor
        if executor:
            self._submit(executor, node, record, job, write, holds_slot=True)
        elif getattr(job.task, "operator_class", job.task).waits and not node.is_forced:
            from concurrent.futures import wait

            from flownb.engine.threads import ThreadExecutor

            wait([self._submit(ThreadExecutor(1), node, record, job, write, holds_slot=False)], _PATIENCE)
        else:
            job.deadline = self._deadline
            try:
                outcome = run_task(job, self.host, write)
            finally:
                self._ready.release(node)
            self._record(node, record, job, outcome)

    def _job(self, node: Node, record: TaskRecord) -> Job:
        options, task_id = self.options, record.task_id
        job = self._jobs.pop(record, None) if self._jobs else None
        if job and record.state is not State.UP_FOR_RETRY:
            return job
        task = options.substitutes.get(task_id) or node.task
        record.try_number += 1
        record.start, record.end, record.xcoms = time.time(), None, None
        if record.try_number > 1:
            record.error = record.exception = record.rendered = record.origin = record.uses = None
            self.write(record, f"--- try {record.try_number} ---\n", "log")
        last_try = job.last_try if job else record.try_number + (0 if options.retries == "never" else task.retries)
        new = Job(self.info, task, record.map_index, record.try_number, last_try, record.start, node.is_mapped_over)
        if job:
            new.first_poke = job.first_poke
        if task_id in options.mock:
            new.mock, record.origin = (options.mock[task_id],), "mocked"
        return new

    def _submit(
        self, executor: Executor, node: Node, record: TaskRecord, job: Job, write: Any, holds_slot: bool
    ) -> Future[Outcome]:
        future = executor.submit(job, self.host, write)

        def let_go() -> None:
            self._busy -= holds_slot
            self._ready.release(node)

        def kill() -> None:
            let_go()
            executor.kill(future)

        def collect() -> None:
            if self._pending.get(record) is kill:
                del self._pending[record]
                let_go()
                error = future.exception()
                self._record(node, record, job, self._lost(record, job, error) if error else future.result())

        self._busy += holds_slot
        self._pending[record] = kill
        future.add_done_callback(lambda _: self._send(collect))
        return future

    def _lost(self, record: TaskRecord, job: Job, error: BaseException) -> Outcome:
        """The outcome of a job that gave none, with the callbacks that its worker could not call."""
        return after_lost_try(job, self.host, functools.partial(self.write, record), error)

    def _record(self, node: Node, record: TaskRecord, job: Job, outcome: Outcome) -> None:
        now, state = time.time(), outcome.state
        record.xcoms, record.rendered, record.uses = outcome.xcoms, outcome.rendered, outcome.uses
        record.map_label, record.asset_events, record.error = outcome.map_label, outcome.asset_events, outcome.error
        record.end = now
        if outcome.notes:
            record.notes = list(dict.fromkeys([*(record.notes or ()), *map(mask, outcome.notes)]))
        if job.deadline and outcome.error and now >= job.deadline - 0.01:
            self._deadline = now
            return
        if state is State.FAILED:
            self._failures += 1
            record.exception = outcome.exception if self._failures <= _EXCEPTIONS_KEPT else None
        if state in State.finished:
            self.plan.end(node, record, state)
            if outcome.asset_events and state is State.SUCCESS:
                from flownb.engine.task.asset_events import publish

                publish(self, record)
            if state is State.FAILED and self.dag.fail_fast:
                self._cut_short(State.FAILED, spare_teardowns=True)
            return
        record.state, self._jobs[record], self.plan.changed[record] = state, job, None
        if outcome.deferral:
            self._defer(node, record, job, outcome)
        elif outcome.wake_at:
            job.first_poke, job.reschedules, job.resume = job.first_poke or job.start, job.reschedules + 1, None
            record.xcoms = job.xcoms = None  # Each poke starts without the XComs of the last, as on Airflow.
            self._later(outcome.wake_at, node, record)
        else:
            self._later(now + self._retry_delay(job), node, record)

    def _retry_delay(self, job: Job) -> float:
        from flownb.engine.scheduling import retries

        seconds = retries.delay(job.task, job.try_number)
        if self.options.retries == "wait" or not seconds:
            return seconds
        self.note(
            f"{job.task.task_id} was retried at once. Airflow would wait its retry_delay, {job.task.retry_delay}."
        )
        return 0

    def _later(self, moment: float, node: Node, record: TaskRecord) -> None:
        self.plan.set_aside(node, record)
        heapq.heappush(self._timers, (moment, next(self._order), (node, record)))

    def _defer(self, node: Node, record: TaskRecord, job: Job, outcome: Outcome) -> None:
        from flownb.engine import triggerer

        assert outcome.deferral
        deferral, limit = outcome.deferral, job.task.execution_timeout
        if limit is not None:
            left = job.start + limit.total_seconds() - time.time()
            deferral = deferral._replace(timeout=min(left, left if deferral.timeout is None else deferral.timeout))
        with acting_as(job, self.host, functools.partial(self.write, record)):
            future = triggerer.wait(deferral)

        def resume() -> None:
            if self._pending.pop(record, None):
                job.resume, job.xcoms = future.result(), outcome.xcoms
                self._ready.add((node, record))

        self._pending[record] = future.cancel
        future.add_done_callback(lambda _: self._send(resume))

    def write(self, record: TaskRecord, text: str, stream: Literal["out", "err", "log"]) -> None:
        text = mask(text)
        with self._log_lock:
            was_in_row = not record.log_file
            logs.append(record, text, self.store.files)
        if was_in_row and self.run.key and self.run.run_type is not DagRunType.TEST:
            self.store.save_log(self.run.key, record)  # Other processes can then read it, and it outlives a kill.
        if self.options.echo and stream != "log":
            capture.echo(text, stream)
        for listener in events.listeners:
            listener.logged(self.run, record, text)

    # Ending

    def _halt(self, ending: DagRunState, running_becomes: TaskInstanceState | None) -> None:
        self._ending = ending
        if running_becomes:
            self._cut_short(running_becomes, spare_teardowns=False)
        while self._pending:
            self._pending.popitem()[1]()

    def _cut_short(self, running_becomes: TaskInstanceState, spare_teardowns: bool) -> None:
        """End what is running, and skip what has not started."""
        for node in self.plan.nodes.values():
            if not (spare_teardowns and node.task.is_teardown):
                for record in node.instances.values():
                    if record.state not in State.finished:
                        if kill := self._pending.pop(record, None):
                            kill()
                        was_running = record.state is State.RUNNING
                        record.end = time.time() if was_running else record.end
                        self.plan.end(node, record, running_becomes if was_running else State.SKIPPED)
        self._timers = [timer for timer in self._timers if timer[2][1].state not in State.finished]
        heapq.heapify(self._timers)

    def _finish(self) -> None:
        run = self.run
        try:
            run.state, run.end = self._ending or self.plan.outcome(), time.time()
            is_partial = self.options.only is not None and len(self.options.only) < len(self.dag.task_dict)
            if is_partial and run.state is DagRunState.SUCCESS and run.run_type is not DagRunType.TEST:
                run.state = DagRunState.INTERRUPTED  # A backfill or a sensor must not take its date for done.
            for record in self.plan.records():
                if record.state not in State.finished:
                    record.state, self.plan.changed[record] = None, None
            is_whole = run.state is not DagRunState.INTERRUPTED and self.options.only is None
            if is_whole and not self._ending and self.plan.may_have_raced():
                from flownb.engine.scheduling import races

                races.note(self.plan, self.dag)
            if is_whole and (self.dag.on_success_callback or self.dag.on_failure_callback):
                after_run(self)
            with self.store.transaction():
                self.commit()
                self.store.save_run(run)
            if run.run_type is DagRunType.TEST and files.named_by(self.plan.records()):
                from flownb.store import superseded

                superseded.free(self.store, run)
        except BaseException:
            run.state = DagRunState.INTERRUPTED
            self.store.abandoned.add(run.key)
            raise
        finally:
            self._ready.close()
            if self.options.executor:
                self.options.executor.release(self.info)
            self._announce()
            self.done.set()

    def commit(self) -> None:
        """Store the instances that have changed, and tell the listeners."""
        plan = self.plan
        while plan.expanded:
            self.store.drop_placeholder(self.run.key, plan.expanded.pop())
        if changed := plan.changed:
            for record in changed:
                record.fingerprint, record.sequence = self.options.fingerprints.get(record.task_id), None
            self.store.save_tasks(self.run.key, changed)
            plan.changed = {}
            for listener in events.listeners:
                listener.tasks_changed(self.run, changed)

    def _announce(self) -> None:
        for listener in events.listeners:
            listener.run_changed(self.run, list(self.plan.records()))
