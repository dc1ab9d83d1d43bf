"""The kernel's side of one job in another process: it sends the job, answers questions, and hears the outcome."""

from __future__ import annotations

import codecs
import contextvars
import os
import pickle
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from flownb import project
from flownb.engine.protocols import Job, Outcome, RunInfo, Write
from flownb.engine.task import capture
from flownb.executors.worker import imports, pickling, protocol, setup
from flownb.model.errors import FlownbError
from flownb.model.runtime import Host
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.secrets import masking, vault
from flownb.secrets.environment import users_environment
from flownb.store import files

#: A bigger task is sent only to a worker that asks for it. A job's frame must fit in a socket's buffer.
_INLINE = 32_000
_MOST_ANSWERS = 8
_STREAMS: dict[bytes, Literal["out", "err", "log"]] = {b"o": "out", b"e": "err", b"l": "log"}
_FIELDS = ("map_index", "try_number", "last_try", "start", "is_mapped_over", "reschedules", "first_poke")
#: The options that tasks read as they run. Workers on other machines are given the kernel's.
_OPTIONS = {
    "core": ("max_map_length", "allowed_deserialization_classes", "allowed_deserialization_classes_regexp"),
    "email": ("email_conn_id", "from_email"),
}
_packing = threading.Lock()


class PackedRun:
    """What is packed once for a run."""

    def __init__(self, run: RunInfo, shares_machine: bool, shares_store: bool, statements: Sequence[str]) -> None:
        self.token = os.urandom(12)
        self._dag = dag = run.dag
        self._mapped: dict[str, bytes] = {}
        options = {
            f"AIRFLOW__{section}__{name}".upper(): str(value)
            for section, names in _OPTIONS.items()
            for name in names
            if (value := project.airflow_option(section, name, None)) is not None
        }
        here = protocol.ProcessState(os.getcwd(), users_environment(), list(sys.path)) if shares_machine else None
        self.modules = ["__main__", *([dag.origin.modules()[0].__name__] if dag.origin else [])]
        self.run = pickling.pack_run(dag, (run.record, run.codec.folder if shares_store else None, run.callbacks))
        found = setup.of(dag, statements)
        packed_setup = pickling.pack(dag, found, "The notebook's set-up") if found else b""
        #: Only workers that have run the same set-up, or none yet, can take its jobs.
        self.group = sha256(packed_setup).hexdigest() if found else ""
        #: What the worker needs before it can unpickle anything else.
        self.setting = (here, options, self.modules, packed_setup)

    def task(self, task: BaseOperator, is_one_of_many: bool) -> bytes:
        packed = self._mapped.get(task.task_id) or pickling.pack(self._dag, task, task.task_id)
        if is_one_of_many:
            self._mapped[task.task_id] = packed
        return packed


class JobServer:
    """Give `handle` each frame from the worker, from one thread at a time, and send back what it returns."""

    def __init__(
        self,
        job: Job,
        host: Host,
        write: Write,
        shares_machine: bool,
        shares_store: bool,
        find: setup.FindStatements | None,
    ) -> None:
        """Raises `Unsendable`."""
        self.future: Future[Outcome] = Future()
        self.job, self._host, self.write = job, host, write
        with _packing:
            if "packed" not in job.run.cache:
                job.run.cache["packed"] = PackedRun(
                    job.run, shares_machine, shares_store, find(job.run.dag) if find else ()
                )
        self._packed: PackedRun = job.run.cache["packed"]
        self.group = self._packed.group
        self._task: bytes = self._packed.task(job.task, job.map_index >= 0)
        self._extras = b""
        if job.resume or job.xcoms:
            extras = {"resume": job.resume, "xcoms": job.xcoms}
            self._extras = pickling.pack(job.run.dag, extras, f"What {job.task.task_id} is handed")
        # Jupyter tells by the context which cell to print in, and a warm worker's thread began in an earlier one.
        context = contextvars.copy_context()
        self._output = capture.Output(lambda text, stream: context.run(write, text, stream))
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        self._stream: Literal["out", "err", "log"] = "out"
        self._unread = b""
        self._uploads: set[Path] = set()
        self._log_error: Exception | None = None

    def job_frame(self) -> bytes:
        job = self.job
        fields = {name: getattr(job, name) for name in _FIELDS}
        task = self._task if len(self._task) < _INLINE else None
        parts = (self._packed.token, job.task.task_id, task, bool(self._extras), fields, self._upstream_xcoms())
        return protocol.JOB + pickle.dumps(parts)

    def _upstream_xcoms(self) -> dict[tuple[Any, ...], Any]:
        upstream = self.job.task.upstream_task_ids
        answers = {}
        for task_id in upstream if len(upstream) <= _MOST_ANSWERS else ():
            with suppress(FlownbError):
                text = self._host.xcom(task_id, RETURN_KEY, -1)
                if text and len(text) < _INLINE / _MOST_ANSWERS:
                    answers["xcom", task_id, RETURN_KEY, -1] = text
        return answers

    def handle(self, frame: bytes) -> bytes | None:
        kind, body = frame[:1], frame[1:]
        if kind == protocol.QUESTION:
            return protocol.ANSWER + body[:8] + self._answer(body[8:])
        try:
            if kind == protocol.OUTPUT:
                self._print(body)
            elif kind == protocol.OUTCOME:
                self._finish(body)
            elif kind == protocol.LOST:
                raise protocol.WorkerLost(body.decode(errors="replace"))
        except Exception as error:
            if kind == protocol.OUTPUT:
                self._log_error = error  # Such as a full disk. It fails the try once that has ended.
            else:
                self.fail(error)
        return None

    def fail(self, error: BaseException) -> None:
        if not self.future.done():
            with suppress(Exception):
                self._output.close()
            for path in self._uploads:
                path.unlink(missing_ok=True)
            self.future.set_exception(error)

    def _finish(self, body: bytes) -> None:
        self._output.close()
        if self._log_error:
            raise self._log_error
        outcome = Outcome(*pickling.unpack(body))
        # The kernel knows secrets that the worker never asked for.
        outcome.error = outcome.error and masking.mask(outcome.error)
        outcome.rendered = outcome.rendered and masking.mask_value(outcome.rendered)
        self.future.set_result(outcome)

    def _print(self, data: bytes) -> None:
        data, self._unread = self._unread + data, b""
        for size in range(len(protocol.SWITCH), 0, -1):
            if data.endswith(protocol.SWITCH[:size]):
                data, self._unread = data[:-size], data[-size:]
                break
        first, *passages = data.split(protocol.SWITCH)
        self._add(first)
        for passage in passages:
            self._stream = _STREAMS.get(passage[:1], "out")
            self._add(passage[1:])
            if passage[:1] == b"f":
                self._output.flush()

    def _add(self, data: bytes) -> None:
        if data:
            self._output.add(self._decode(data), self._stream)  # type: ignore[arg-type]

    # Questions

    def _answer(self, question: bytes) -> bytes:
        try:
            name, args, kwargs = pickling.unpack(question)
            method = getattr(self, f"_answer_{name}", None) or getattr(self._host, name)
            return pickle.dumps((True, method(*args, **kwargs)))
        except Exception as error:
            try:
                pickle.loads(answer := pickle.dumps((False, error)))
            except Exception:
                answer = pickle.dumps((False, FlownbError(f"{type(error).__name__}: {error}")))
            return answer

    def _answer_run(self) -> tuple[Any, bytes]:
        return self._packed.setting, self._packed.run

    def _answer_own_task(self) -> bytes:
        return self._task

    def _answer_extras(self) -> bytes:
        return self._extras

    def _answer_task(self, task_id: str) -> bytes:
        dag = self.job.run.dag
        return pickling.pack(dag, dag.get_task(task_id), task_id)

    def _answer_class(self, module: str, name: str) -> bytes:
        found = getattr(sys.modules[module], name)
        if not isinstance(found, type):
            raise AttributeError(f"{module} has no class {name!r}.")
        return pickling.pack(self.job.run.dag, found, name)

    _answer_find_module = staticmethod(imports.find)
    _answer_modules_are_current = staticmethod(imports.are_current)
    _answer_digest_key = staticmethod(vault.digest_key)
    _answer_secret = staticmethod(masking.remember)

    def _answer_download(self, name: str, offset: int) -> tuple[bytes, bool]:
        """A piece of a stored file, and whether it is the last."""
        with open(self._stored(name), "rb") as file:
            file.seek(offset)
            data = file.read(protocol.CHUNK)
        return data, len(data) < protocol.CHUNK

    def _answer_upload(self, name: str, data: bytes) -> None:
        path = self._stored(name)
        path.parent.mkdir(exist_ok=True)
        if path not in self._uploads:
            path.touch(exist_ok=False)
            self._uploads.add(path)
        with files.writing(path), open(path, "ab") as file:
            file.write(data)

    def _stored(self, name: str) -> Path:
        if not files.NAME.fullmatch(name):
            raise FlownbError(f"{name!r} is no file of the store.")
        return self.job.run.codec.folder / name
