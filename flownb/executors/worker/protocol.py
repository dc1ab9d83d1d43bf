"""What the kernel and a worker say to each other: frames of bytes, each starting with its kind.

Only the two ends unpickle a frame. Whatever lies between them, a pipe, Dask or Redis, just carries it.
"""

from __future__ import annotations

import sys
from typing import NamedTuple

from flownb.model.errors import FlownbError

# To the worker
JOB = b"J"
ANSWER = b"A"
#: For a relay: stop the job.
STOP = b"S"
#: For a relay: whose job follows, and whether it is to have a new process. That line is JSON.
HEADER = b"T"

# From the worker
QUESTION = b"?"
#: Bytes that the task, or anything that it started, wrote.
OUTPUT = b"O"
OUTCOME = b"="
#: There will be no outcome, and the text says why.
LOST = b"!"
#: For the worker's own parent: kill it in so many seconds unless told otherwise.
DEADLINE = b"D"
#: For the worker's own parent: end it, and what its task started, after this job.
RETIRE = b"X"
#: For the worker's own parent: the `preloadable` modules that its tasks have imported.
IMPORTED = b"I"
#: From another machine, to offer to run a job.
HELLO = b"H"

#: In output, this and a stream's first letter open a passage of that stream. One pipe keeps all streams in order.
#: The letter f goes back to stdout, and shows a line that is not finished.
SWITCH = b"\x00\x1e\x1f"
#: Files cross between machines in pieces of this many bytes.
CHUNK = 4_000_000
#: The length of every request to the fork server.
REQUEST_SIZE = 512
#: Modules that are slow to import, and known to work in a fork of a process that has only imported them.
_PRELOADABLE = (
    *("numpy", "numpy.random", "pandas", "pyarrow", "pyarrow.parquet", "pyarrow.pandas_compat", "pendulum", "jinja2"),
    *("flownb.store.xcom.frames", "flownb.engine.templating.jinja"),
)


def preloadable() -> list[str]:
    """Those that this process has imported. They start threads, after which only Linux's own libraries bear a fork."""
    return [name for name in _PRELOADABLE if name in sys.modules] if sys.platform == "linux" else []


class WorkerLost(FlownbError):
    """A try ended without an outcome."""


class ProcessState(NamedTuple):
    """What a process on the kernel's machine takes over from it."""

    folder: str
    environment: dict[str, str]
    path: list[str]
