"""The processes that a project's code runs in, so that it leaves nothing behind in a kernel.

A new process only reads the project. It is forked for each share of the DAG files, and only the forks run them.
"""

from __future__ import annotations

import gc
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from flownb import project
from flownb.model.code_location import PACKAGE_FOLDER
from flownb.model.errors import FlownbError

T = TypeVar("T")
R = TypeVar("R")
# It does not get this process's import path, where the folders of another project may be.
_START = (
    "import sys; sys.path.insert(0, sys.argv[2]); import flownb; del sys.path[0]; "
    "from flownb.upgrader.processes import serve; serve(sys.argv[1])"
)
_SMALLEST_SHARE = 20  # Files. Each fork imports the project's libraries for itself.
_MOST_SHARES = 8


def in_new_process(module: str, function: str, *args: Any) -> Any:
    """The function is given by name, so that this process need not import what it uses."""
    with tempfile.TemporaryDirectory() as scratch:
        call = Path(scratch, "call")
        call.write_bytes(pickle.dumps((module, function, args)))
        # A set is in the same order each time.
        environment = os.environ | {"PYTHONHASHSEED": "0", "FLOWNB_HOME": str(project.home())}
        command = [sys.executable, "-P", "-c", _START, str(call), str(Path(PACKAGE_FOLDER).parent)]
        with call.with_name("errors").open("w+b") as errors:
            done = subprocess.run(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors
            )
            try:
                return _result(call.with_name("answer"), done.returncode)
            except _Ended as ended:
                errors.seek(0)
                reason = errors.read()[-2000:].decode(errors="replace")
                raise FlownbError(f"The process that loads the project ended with {ended}:\n{reason}") from None


def serve(call: str) -> NoReturn:
    gc.set_threshold(500_000)  # Syntax trees are many objects that stay, and collections would keep visiting them.
    module, function, args = pickle.loads(Path(call).read_bytes())
    tempfile.tempdir = os.path.dirname(call)  # The caller removes it, even if this process is killed.
    warnings.simplefilter("ignore")
    _answer(Path(call).with_name("answer"), getattr(importlib.import_module(module), function), *args)


def shares(items: Sequence[T]) -> list[Sequence[T]]:
    """One for each processor. Neighbours stay together, since they tend to use the same modules."""
    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = max(1, min(processors, _MOST_SHARES, len(items) // _SMALLEST_SHARE))
    return [items[start:end] for start, end in pairwise(len(items) * part // count for part in range(count + 1))]


def in_forks(function: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
    """Call the function for each input, side by side. Only a process that has run none of the user's code may."""
    gc.freeze()
    with tempfile.TemporaryDirectory() as scratch:
        answers = [Path(scratch, str(number)) for number in range(len(inputs))]
        children = [os.fork() or _answer(answer, function, each) for answer, each in zip(answers, inputs, strict=True)]
        codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        return list(map(_result, answers, codes))


class _Ended(Exception):
    """A process gave no answer. The argument is its exit code."""


def _answer(path: Path, function: Callable[..., Any], *args: Any) -> NoReturn:
    try:
        try:
            answer: tuple[Any, Any] = None, function(*args)
        except (FlownbError, _Ended) as error:
            answer = error, None
        path.write_bytes(pickle.dumps(answer))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # A DAG file may have started a thread.


def _result(answer: Path, exit_code: int) -> Any:
    if exit_code or not answer.exists():
        raise _Ended(exit_code)
    error, result = pickle.loads(answer.read_bytes())
    if error:
        raise error
    return result
