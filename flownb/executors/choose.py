"""From `executor=`, `workers=` and `fresh=` to an executor."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from flownb.engine.protocols import Executor
from flownb.model.errors import FlownbError, suggest

if TYPE_CHECKING:
    from flownb.executors.worker.setup import FindStatements

NAMES = ("kernel", "threads", "subprocess", "dask", "celery", "kubernetes")
#: Airflow's executors, without the word "executor".
_AIRFLOWS = {
    "sequential": "kernel",
    "debug": "kernel",
    "local": "subprocess",
    "localkubernetes": "subprocess",
    "celerykubernetes": "celery",
}
#: The packages of each executor that is an extra.
_EXTRAS = {"dask": ["distributed"], "celery": ["celery", "redis"], "kubernetes": ["kubernetes"]}
MAX_WORKERS = 1024
#: Airflow's `parallelism`. A DAG's `max_active_tasks` is 16 unless it says otherwise.
_PARALLELISM = 32
#: A few more than a small machine's cores, so that a poking sensor does not hold up the task that it waits for.
_FEWEST_PROCESSES = 4


def executor_for(
    executor: Any = "kernel", workers: int | None = None, fresh: bool = False, find_setup: FindStatements | None = None
) -> Executor | None:
    """None stands for the kernel. Besides a name, `executor` may be a Dask client or address, or a broker's URL."""
    name, place = _parse(executor)
    check_workers(workers)
    if fresh and name in ("kernel", "threads"):
        raise FlownbError(f'fresh gives each task a new process, and {name!r} starts none. Add executor="subprocess".')
    if name == "kernel":
        if workers not in (None, 1):
            raise FlownbError(
                f'The kernel runs one task at a time. For {workers}, add executor="threads" or "subprocess".'
            )
        return None
    from flownb.executors.sharing import SharedExecutor

    return SharedExecutor(_build(name, place, workers, fresh, find_setup))


def _build(name: str, place: Any, workers: int | None, fresh: bool, find_setup: FindStatements | None) -> Executor:
    processes = workers or max(os.cpu_count() or 1, _FEWEST_PROCESSES)
    if name == "threads":
        from flownb.engine.threads import ThreadExecutor

        return ThreadExecutor(workers or _PARALLELISM)
    if name == "subprocess":
        from flownb.executors.subprocess import SubprocessExecutor

        return SubprocessExecutor(processes, fresh, find_setup)
    from flownb.executors.remote.executor import RemoteExecutor

    require_extra(name)
    if name == "dask":
        from flownb.executors.dask import connect

        cluster = connect(place, processes)
        return RemoteExecutor(
            cluster, processes if cluster.shares_machine else workers or _PARALLELISM, fresh, find_setup
        )
    if name == "kubernetes":
        from flownb.executors.kubernetes.cluster import KubernetesCluster

        return RemoteExecutor(KubernetesCluster(), workers or _PARALLELISM, True, find_setup)
    from flownb.executors.celery import Broker

    return RemoteExecutor(Broker.at(place), workers or _PARALLELISM, fresh, find_setup)


def uses_processes(executor: Any) -> bool:
    return _parse(executor)[0] not in ("kernel", "threads")


def check_workers(workers: object) -> None:
    if workers is not None and (type(workers) is not int or not 1 <= workers <= MAX_WORKERS):
        raise FlownbError(f"workers must be a whole number from 1 to {MAX_WORKERS:,}, not {workers!r}.")


def require_extra(name: str) -> None:
    from importlib.util import find_spec

    if not all(map(find_spec, _EXTRAS[name])):
        raise FlownbError(f'The {name} executor is an extra. Install it with: pip install "flownb[{name}]"')


def _parse(executor: Any) -> tuple[str, Any]:
    """The executor's name, and where its workers are if that was given."""
    if executor is None:
        return "kernel", None
    if not isinstance(executor, str):
        if hasattr(executor, "scheduler_info"):
            return "dask", executor
        raise FlownbError(f"executor takes one of {', '.join(NAMES)}, or a distributed.Client, not {executor!r:.80}.")
    text = executor.strip()
    if "://" in text:
        return "celery" if text.lower().startswith(("redis", "amqp", "pyamqp")) else "dask", text
    name = text.rpartition(".")[2].lower().removesuffix("executor").rstrip("_")
    name = _AIRFLOWS.get(name, name)
    if name not in NAMES:
        raise FlownbError(f"There is no executor {text!r}.{suggest(name, NAMES) or ' They are: ' + ', '.join(NAMES)}")
    return name, None
