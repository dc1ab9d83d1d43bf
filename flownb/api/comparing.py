"""`run.compare`: finds the other run, and hands both to the comparison."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from flownb.model.errors import FlownbError
from flownb.model.states import DagRunType
from flownb.source import history
from flownb.store.xcom.codec import Codec
from flownb.views.results.comparison import Side, compare

if TYPE_CHECKING:
    from pandas import DataFrame

    from flownb.api.dagrun import DagRun
    from flownb.api.taskinstance import TaskInstance


def differences(run: DagRun, other: DagRun | TaskInstance | str | None) -> DataFrame:
    """See `DagRun.compare`. The table's `attrs` name the two runs, as `this` and `other`."""
    if other is None:
        other = run.record.setup.pulled_from or _run_before(run)
    if isinstance(other, str) and "://" in other:
        found = _with_server(run, other)
        name = other.partition("?")[0]
    else:
        stored = run.dag.get_run(other) if isinstance(other, str) else getattr(other, "run", other)
        if not isinstance(stored, type(run)):
            raise FlownbError(f"compare takes a run, a test's result, a run's id or an address, not {other!r:.80}.")
        tested = _tested(run) | _tested(stored)
        found, name = compare(_side(run, tested), _side(stored, tested)), stored.run_id
    found.attrs = {"this": run.run_id, "other": name}
    return found


def _run_before(run: DagRun) -> str:
    earlier = (each for each in history.runs_of(run.dag, limit=1000) if each.key < run.record.key)
    if before := next(earlier, None):
        return before.run_id
    raise FlownbError(f"{run.dag_id} has no run before {run.run_id}. Name the run to compare it with.")


def _with_server(run: DagRun, url: str) -> DataFrame:
    from flownb.pull import steps

    tested = _tested(run)
    with tempfile.TemporaryDirectory() as folder:
        codec = Codec(run.dag.dialect, Path(folder))
        records = steps.read(run.dag, url, codec)
        chosen = [each for each in records if not tested or (each.task_id, each.map_index) in tested]
        return compare(_side(run, tested), Side(chosen, codec))


def _tested(run: DagRun) -> set[tuple[str, int]]:
    """The instances that a test of one task ran, which are all that it can be compared by. Empty for a whole run."""
    if run.run_type is not DagRunType.TEST:
        return set()
    return {(each.task_id, each.map_index) for each in run.records() if each.state and not each.origin}


def _side(run: DagRun, tested: set[tuple[str, int]]) -> Side:
    return Side([each for each in run.records() if not tested or (each.task_id, each.map_index) in tested], run.codec)
