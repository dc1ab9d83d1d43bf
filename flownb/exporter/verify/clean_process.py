"""Loads an export in a process that has never seen the notebook, and says what it finds."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from flownb.exporter.errors import Refused

if TYPE_CHECKING:
    from flownb.exporter.verify.libraries import Watched
    from flownb.model.releases import Target

_START = "import sys; sys.path[:] = sys.argv[1:]; from flownb.exporter.verify.clean_process import serve; serve()"
# Importing these does nothing else, so it can be done before the file's own first lines.
_SLOW_IMPORTS = frozenset({"pandas", "numpy", "polars", "pyarrow", "pendulum"})


class FreshProcess:
    """It starts at once, so that its imports overlap the making of the file. Requests and replies are JSON lines."""

    def __enter__(self) -> Self:
        self._log = tempfile.TemporaryFile()
        command = [sys.executable, "-c", _START, *map(str, sys.path)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._log, self._process:
            pass

    def prepare(self, packages: Iterable[str]) -> None:
        """Have it import the slow ones of these while the source's DAGs are being made here."""
        self._send(sorted(_SLOW_IMPORTS.intersection(packages)))

    def load(self, text: str, path: Path, target: Target, with_policies: bool) -> None:
        """Start loading `text` as if it were the file `path`, with this process's folder and environment."""
        around = {"cwd": os.getcwd(), "environment": dict(os.environ), "import_path": list(map(str, sys.path))}
        self._send({"text": text, "path": str(path), "airflow": str(target), "with_policies": with_policies, **around})

    def facts(self) -> Any:
        """Those of the DAGs that were loaded, by id."""
        return self._reply()

    def library_facts(self, wanted: Watched) -> dict[str, str]:
        self._send({"watched": wanted})
        return dict(self._reply())

    def run(self, moment: str) -> Any:
        """The outcome of a run of each."""
        self._send({"moment": moment})
        return self._reply()

    def _send(self, request: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # The missing reply says why.
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()

    def _reply(self) -> Any:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            self._log.seek(0)
            raise Refused(
                f"The process that verifies the file ended:\n{self._log.read()[-2000:].decode(errors='replace')}"
            )
        error, answer = json.loads(line)
        if error:
            raise Refused(error)
        return answer


def serve() -> None:
    """The other process's side."""
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", 1)
    # The DAG's code gets neither.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    import flownb.api.dag  # noqa: F401 - now, while the request is being prepared
    from flownb.compat.loader.load import load_source
    from flownb.exporter.verify.libraries import library_facts
    from flownb.exporter.verify.outcomes import outcome_here
    from flownb.exporter.verify.snapshot import Describer
    from flownb.model import strictness
    from flownb.model.errors import FlownbError
    from flownb.model.releases import Target
    from flownb.secrets.masking import mask

    for library in json.loads(requests.readline()):
        with suppress(Exception):  # Loading the file will say what is wrong.
            import_module(library)
    request = json.loads(requests.readline())
    os.chdir(request["cwd"])
    os.environ.update(request["environment"])
    sys.path[:], lines, airflow = request["import_path"], request["text"].split("\n"), request["airflow"]
    try:
        with strictness.objecting(strictness.refuse, Target.named(airflow)):
            dags = load_source(
                request["text"],
                request["path"],
                airflow=airflow,
                with_policies=request["with_policies"],
                where=lambda at: f"`{lines[at - 1].strip()}`",
            )
    except FlownbError as error:
        print(json.dumps([mask(f"The file would not load on Airflow {airflow}, at {error}"), None]), file=replies)
        return
    describer = Describer(request["path"])
    print(json.dumps([None, {dag_id: describer.dag(dag) for dag_id, dag in dags.items()}]), file=replies)
    for request in map(json.loads, requests):
        answer: Any
        if "watched" in request:
            origin = next(dag.origin for dag in dags.values() if dag.origin)
            answer = library_facts(request["watched"], vars(origin.modules()[0]))
        else:
            answer = {dag_id: outcome_here(dag, request["moment"]) for dag_id, dag in dags.items()}
        print(json.dumps([None, answer]), file=replies)
