"""What worker processes need of the notebook, and whether a backfill can use them without being asked to."""

from __future__ import annotations

import gc
import os
import sys
from typing import TYPE_CHECKING, Any

from flownb.engine.isolation.reach import Reach
from flownb.engine.protocols import Executor
from flownb.executors import choose
from flownb.model import runtime
from flownb.model.errors import FlownbError
from flownb.source import kernel
from flownb.source.process_setup import process_setup

if TYPE_CHECKING:
    from flownb.engine.runner import Runner
    from flownb.model.records import RunRecord
    from flownb.model.workflow import Workflow

#: More than a small machine's cores, since slow dates mostly wait for a database.
_FEWEST_BACKFILL_WORKERS = 8


def executor_for(dag: Workflow, run: RunRecord, **execution: Any) -> Executor | None:
    """`choose.executor_for`, with the notebook's set-up. It refuses at once if workers can't be given that."""
    known: dict[str, list[str]] = {}

    def statements_for(each: Workflow) -> list[str]:
        if each.dag_id not in known:
            known[each.dag_id] = _statements(each, run)
        return known[each.dag_id]

    executor = choose.executor_for(**execution, find_setup=statements_for)
    if choose.uses_processes(execution["executor"]):
        if patched := _patched_providers():
            raise FlownbError(
                f"{patched[0]} is patched in this process only, so a worker would call the real one. "
                'Use executor="kernel".'
            )
        statements_for(dag)
    return executor


def _statements(dag: Workflow, run: RunRecord) -> list[str]:
    found = process_setup(dag)
    if found and found.unknown:
        lines = "".join(f"\n  {line}" for line in found.unknown)
        problem = (
            f"Workers repeat the set-up that tasks need, and flownb can't tell if these lines are part of it:{lines}\n"
            "Put `# flownb: keep` after each that the tasks need, and `# flownb: skip` after the others."
        )
        if kernel.shell() or dag.origin:
            raise FlownbError(f'{problem} Or use executor="kernel".')
        run.notes.append(problem)  # Most lines of a script are about running the DAG, not about its tasks.
    return list(found.statements) if found else []


def _patched_providers() -> list[str]:
    patches = sys.modules.get("flownb.providers.proxies.patches")
    return patches.in_force() if patches else []


def for_backfill(runner: Runner, limit: int) -> Executor | None:
    """Processes for the dates from `runner`'s on. None, with a note, if tasks might not do there what they do here."""
    if reason := _reason_to_stay(runner):
        runner.note(f'The dates ran one at a time, since {reason}. executor="subprocess" runs them side by side.')
        return None
    workers = min(limit, max(os.cpu_count() or 1, _FEWEST_BACKFILL_WORKERS), choose.MAX_WORKERS)
    return executor_for(runner.dag, runner.run, executor="subprocess", workers=workers)


def _reason_to_stay(runner: Runner) -> str | None:
    from flownb.executors.worker import pickling, server

    dag = runner.dag
    if runtime.is_test_suite or _patched_providers() or _has_patches():
        return "workers would lack the patches that are in force here"
    setup = process_setup(dag)
    if setup is None or setup.unknown:
        return f"workers might need {setup.unknown[0]}" if setup else "the code that sets up the DAG was not found"
    tasks = [task for task in dag.tasks if task.task_id not in runner.options.mock]
    try:
        server.PackedRun(runner.info, True, True, setup.statements)
        for task in tasks:
            if Reach([*vars(task).values()]).has_client:
                return f"{task.task_id} uses an object whose state would stay behind in a worker"
            pickling.pack(dag, task, task.task_id)
    except pickling.Unsendable:
        return "a task holds something that can't be sent to a worker"
    return None


def _has_patches() -> bool:
    """Whether `mock.patch` or pytest's `monkeypatch` is in force. A worker would call the real thing."""
    if not {"unittest.mock", "mock", "_pytest"} & sys.modules.keys():
        return False
    for each in gc.get_objects():
        name = type(each).__name__
        if (name == "_patch" and "is_local" in vars(each)) or (name == "_patch_dict" and each._original is not None):
            return True
        if name == "MonkeyPatch" and getattr(each, "_setattr", None):
            return True
    return False
