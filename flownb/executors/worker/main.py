"""A worker process. It runs jobs one at a time on its main thread, under whichever executor started it."""

from __future__ import annotations

import builtins
import dataclasses
import faulthandler
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from flownb.engine.isolation import settings, stopping
from flownb.engine.protocols import Job, Outcome, RunInfo
from flownb.engine.task import capture, outside, timeouts, tracebacks
from flownb.engine.task.run import run_task
from flownb.executors.worker import imports, process_tree, protocol, unpickling
from flownb.executors.worker.client import FetchingCodec, KernelClient
from flownb.model.errors import AirflowTaskTimeout
from flownb.model.tasks.operator import BaseOperator
from flownb.secrets import masking

#: How long a task has to end once its timeout has been raised, and how long `on_kill` has.
_GRACE = 3
_SECONDS_FOR_ON_KILL = 15
_SECONDS_TO_UNWIND = 0.3
_RUNS_KEPT = 16
_SET_FOR_EACH_JOB = (b"AIRFLOW_CTX_", process_tree.MARK.encode())
_OUTCOME = [field.name for field in dataclasses.fields(Outcome)]


class _Run(NamedTuple):
    info: RunInfo
    state: protocol.ProcessState
    modules: list[str]
    setup: bytes


class Worker:
    def __init__(self, client: KernelClient, name: str) -> None:
        self._client, self._name = client, name
        self._jobs = 0
        self._own = protocol.ProcessState(os.getcwd(), dict(os.environ), list(sys.path))
        self._scratch = process_tree.scratch(name)
        self._finder = imports.Finder(client.ask_if_working)
        self._runs: dict[bytes, _Run] = {}
        self._latest_run = b""
        self._latest_task: tuple[Any, BaseOperator | None] = (None, None)
        self._wanted: dict[str, str] = {}
        self._encoded: dict[bytes, bytes] = {}
        self._session = ExitStack()
        #: What puts settings back to how the notebook's set-up left them. None until that has been run.
        self._setup: list[settings.Restore] | None = None
        self._digest_key = b""
        self._job: Job | None = None
        self.is_stopping = False
        self._unwound = threading.Event()
        sys.meta_path.insert(0, self._finder)
        unpickling.current.fetch = lambda *what: unpickling.unpack(client.ask(*what))
        outside.key = self._kernel_key
        tracebacks.namers.append(unpickling.current.file_names.get)
        masking.refresh()
        masking.listeners.append(lambda secret, source: client.ask_if_working("secret", secret, source))
        timeouts.watchers.append(lambda seconds: self._set_deadline(seconds and seconds + _GRACE))

    def _kernel_key(self) -> bytes:
        self._digest_key = self._digest_key or self._client.ask("digest_key")
        return self._digest_key

    def work(self) -> None:
        pid, imported = os.getpid(), protocol.preloadable()
        with suppress(EOFError, OSError, KeyboardInterrupt):
            while not self.is_stopping:
                frame = self._attempt(*self._client.next_job())
                if os.getpid() != pid:
                    os._exit(0)  # The task forked, and this is the child coming back out of it.
                self._job = None
                if self._client.was_cut:
                    self._client.send(protocol.RETIRE)
                if (now := protocol.preloadable()) != imported:
                    imported = now
                    self._client.send(protocol.IMPORTED + " ".join(now).encode())
                self._client.end_job(frame)
        self._unwound.set()

    def _attempt(
        self, token: bytes, task_id: str, task: bytes | None, has_extras: bool, fields: dict[str, Any]
    ) -> bytes:
        client = self._client
        self._jobs += 1
        try:
            run = self._enter(token)
            # A large task is kept for its next instance, and the guard puts back what each changes in it.
            if task or self._latest_task[0] != (token, task_id):
                self._latest_task = (token, task_id), unpickling.unpack(task or client.ask("own_task"))
            extras = unpickling.current.fetch("extras") if has_extras else {}
            job = self._job = Job(run, self._latest_task[1], **fields, **extras)  # type: ignore[arg-type]
        except (Exception, SystemExit) as error:
            client.write(tracebacks.describe(error) + "\n", "log")
            fix = " Install it where the worker runs." if isinstance(error, ModuleNotFoundError) else ""
            return protocol.LOST + f"The worker could not load {task_id}: {tracebacks.summary(error)}.{fix}".encode()
        try:
            return protocol.OUTCOME + self._run(job)
        except (Exception, KeyboardInterrupt) as error:
            reason = f"{task_id} left no outcome that could be sent back: {tracebacks.summary(error)}"
            return protocol.LOST + reason.encode(errors="replace")
        finally:
            if isinstance(run.codec, FetchingCodec):
                process_tree.clear_scratch(self._name)

    def _run(self, job: Job) -> bytes:
        earlier = dict(job.xcoms or {})
        with capture.session():
            outcome = run_task(job, self._client, self._client.write)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")
        if isinstance(outcome.exception, AirflowTaskTimeout):
            self._client.send(protocol.RETIRE)  # What it started must not go on.
        outcome.exception = None
        if outcome.xcoms and isinstance(job.run.codec, FetchingCodec):
            job.run.codec.upload(outcome.xcoms, earlier)
        values = [getattr(outcome, name) for name in _OUTCOME]
        return unpickling.pack(values) if outcome.deferral else pickle.dumps(values)

    def _enter(self, token: bytes) -> RunInfo:
        """Take on a run's folder, environment and set-up, undoing whatever the last task did to them."""
        is_other, self._latest_run = token != self._latest_run, b""
        if is_other:
            self._digest_key = b""
            if self._finder.refresh():
                self._setup = None
                self._runs.clear()
        run = self._runs.get(token) or self._load(token)
        if is_other:
            unpickling.current.dag = run.info.dag
            unpickling.mirror(run.modules)
        self._apply(run.state)
        if self._setup is None:
            self._setup = unpickling.unpack(run.setup).apply() if run.setup else []
        for restore in self._setup:
            restore()
        self._latest_run = token
        return run.info

    def _load(self, token: bytes) -> _Run:
        (state, options, modules, setup), packed = self._client.ask("run")
        state = state or self._own._replace(environment=self._own.environment | options)
        self._apply(state)
        unpickling.mirror(modules)
        dag, (record, folder, callbacks) = unpickling.unpack(packed)
        info = RunInfo(dag, record, folder or Path(self._scratch), callbacks)
        if not folder:
            info.codec = FetchingCodec(dag.dialect, info.codec.folder, self._client)
        if len(self._runs) >= _RUNS_KEPT:
            del self._runs[next(iter(self._runs))]
        self._runs[token] = _Run(info, state, modules, setup)
        return self._runs[token]

    def _apply(self, state: protocol.ProcessState) -> None:
        os.chdir(state.folder)
        sys.path[:] = state.path
        # Comparing the encoded variables is a hundred times quicker than reading them.
        wanted, encoded = state.environment, os.environ._data  # type: ignore[attr-defined]
        changed = encoded.items() ^ self._encoded.items()
        if wanted is not self._wanted or not all(name.startswith(_SET_FOR_EACH_JOB) for name, _ in changed):
            self._session.close()
            for name in os.environ.keys() - wanted.keys():
                del os.environ[name]
            os.environ.update(wanted)
            time.tzset()
            self._wanted, self._encoded = wanted, dict(encoded)
            # While this is open, a job's own session has little to set up and nothing to put back.
            self._session.enter_context(capture.session())
        os.environ[process_tree.MARK] = process_tree.mark(self._name, self._jobs)

    def _set_deadline(self, seconds: float | None) -> None:
        if not self.is_stopping:
            self._client.send(protocol.DEADLINE + (b"%f" % seconds if seconds else b""))

    def watch(self, stop_socket: int) -> None:
        """Wait until the parent wants this process gone, or is gone itself. Then end it, and all that it started."""
        cut_short = None
        try:
            os.read(stop_socket, 1)
            cut_short = self._jobs if self._client.has_job else None
            with suppress(OSError):
                self._set_deadline(_SECONDS_FOR_ON_KILL)
            self.is_stopping = True
            if job := self._job:
                job.run.callbacks = False  # It has not failed, so nobody is to be paged.
                if on_kill := job.on_kill:
                    on_kill()
                stopping.end_work([threading.main_thread()], ())  # A database server would go on without us.
                with suppress(OSError):
                    self._client.send(protocol.DEADLINE + b"%f" % (_SECONDS_TO_UNWIND + 0.2))
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
                self._unwound.wait(_SECONDS_TO_UNWIND)
        finally:
            process_tree.kill(os.getpid(), self._name, cut_short)


def serve(name: str, channel: int, stop_socket: int) -> None:
    """All that a process does once `fork_server` has made it."""
    for descriptor in (channel, stop_socket):
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.enable()
    vars(builtins)["display"] = _display
    worker = Worker(KernelClient(Connection(channel)), name)
    watcher = threading.Thread(target=worker.watch, args=[stop_socket], name="flownb stop watcher", daemon=True)
    watcher.start()
    try:
        worker.work()
    except BaseException:
        traceback.print_exc()
    with suppress(KeyboardInterrupt):
        watcher.join(0.5)
    while worker.is_stopping:  # The watcher ends the process once `on_kill` is done.
        with suppress(KeyboardInterrupt):
            watcher.join()
            break
    os._exit(1)


def _display(*values: object, **_: object) -> None:
    """Code from cells takes IPython's `display` for granted."""
    for value in values:
        print(repr(value))
