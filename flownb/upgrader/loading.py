"""Loads a project's DAG files, one at a time, in a process that is there for nothing else."""

from __future__ import annotations

import gc
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, ParamSpec, TypeVar
from zoneinfo import ZoneInfo

from flownb import project
from flownb.model.code_location import PACKAGE_FOLDER, is_users_file
from flownb.model.errors import FlownbError
from flownb.model.releases import Target
from flownb.upgrader.deployment import Defaults

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

P = ParamSpec("P")
T = TypeVar("T")
# It does not get this process's import path, where the folders of another project may be.
_START = (
    "import sys; sys.path.insert(0, sys.argv[2]); import flownb; del sys.path[0]; "
    "from flownb.upgrader.loading import serve; serve(sys.argv[1])"
)
_TIME_LIMIT = 30  # Seconds for one file, as Airflow's dagbag_import_timeout.


class DagFile(NamedTuple):
    path: Path
    root: Path
    version: int
    #: Those that a strict load goes by.
    releases: Target | None = None


class Loaded(NamedTuple):
    dags: list[Workflow]
    #: Why it did not load, or what flownb put up with and Airflow would refuse, each with its file and line.
    errors: list[tuple[Path, int, str]]


def in_new_process(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """The project's code runs there, so it leaves nothing behind in a kernel, and writes no bytecode."""
    with tempfile.TemporaryDirectory() as scratch:
        exchange = Path(scratch, "call")
        exchange.write_bytes(pickle.dumps((function, args, kwargs)))
        # A set is in the same order in both processes.
        environment = os.environ | {"PYTHONHASHSEED": "0", "FLOWNB_HOME": str(project.home())}
        command = [sys.executable, "-P", "-c", _START, str(exchange), str(Path(PACKAGE_FOLDER).parent)]
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        if not (answer := exchange.with_name("answer")).exists():
            reason = done.stderr[-2000:].decode(errors="replace")
            raise FlownbError(f"The process that loads the project ended with {done.returncode}:\n{reason}")
        error, result = pickle.loads(answer.read_bytes())
    if error:
        raise error
    return result  # type: ignore[no-any-return]


def serve(exchange: str) -> NoReturn:
    gc.set_threshold(500_000)  # Syntax trees are many objects that stay, and collections would keep visiting them.
    function, args, kwargs = pickle.loads(Path(exchange).read_bytes())
    warnings.simplefilter("ignore")
    try:
        answer: tuple[Any, Any] = None, function(*args, **kwargs)
    except FlownbError as error:
        answer = error, None
    Path(exchange).with_name("answer").write_bytes(pickle.dumps(answer))
    os._exit(0)  # A DAG file may have started a thread.


def load_file(file: DagFile, defaults: Defaults, *, strict: bool) -> Loaded:
    from flownb.compat.loader.load import load
    from flownb.model import strictness

    errors: list[tuple[Path, int, str]] = []

    def refused(text: str) -> None:
        errors.append((*_place(traceback.extract_stack(), file), text))

    def too_slow(*_: object) -> NoReturn:
        raise TimeoutError(f"it was still loading after {_TIME_LIMIT} seconds")

    sys.dont_write_bytecode = True
    os.chdir(file.root)
    signal.signal(signal.SIGALRM, too_slow)
    signal.alarm(_TIME_LIMIT)
    try:
        with strictness.objecting(refused, file.releases) if strict else nullcontext():
            dags: list[Workflow] = list(load(file.path, airflow=file.version, root=file.root).values())
    except FlownbError as error:
        cause = error.__cause__ or error
        text = str(cause) if isinstance(cause, FlownbError) else f"{type(cause).__name__}: {cause}"
        return Loaded([], [(*_place(traceback.extract_tb(cause.__traceback__), file), text)])
    finally:
        signal.alarm(0)
    for dag in dags:
        _apply(defaults, dag)
    return Loaded(dags, errors)


def _place(frames: traceback.StackSummary, file: DagFile) -> tuple[Path, int]:
    """The innermost line that is the project's."""
    for frame in reversed(frames):
        if Path(frame.filename).is_relative_to(file.root) and is_users_file(frame.filename):
            return Path(frame.filename), frame.lineno or 0
    return file.path, 0


def _apply(defaults: Defaults, dag: Workflow) -> None:
    if dag.settings.get("catchup") is None and defaults.is_catchup_set:
        dag.catchup = defaults.catchup
    start = dag.settings.get("start_date") or (dag.settings.get("default_args") or {}).get("start_date")
    if defaults.timezone != "UTC" and not getattr(start, "tzinfo", None):
        dag.timezone = ZoneInfo(defaults.timezone)
