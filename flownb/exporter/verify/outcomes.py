"""A run's states and XComs as comparable text. Real Airflow's Python runs this file too, so it imports no flownb."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from typing import Any

_INTERNAL_KEYS = ("skipmixin_key", "_link_")
STATE = "the run's state"
Outcome = dict[str, str]


def outcome(state: Any, tasks: Iterable[Any], xcoms: Iterable[Any]) -> Outcome:
    """`tasks` are (task id, map index, state), and `xcoms` (task id, map index, key, value)."""

    def name(task_id: str, index: int) -> str:
        return f"{task_id}[{index}]" if index >= 0 else task_id

    found = {STATE: getattr(state, "value", state)}
    found |= {f"the state of {name(*task)}": str(getattr(state, "value", state)) for *task, state in tasks}
    for task_id, index, key, value in xcoms:
        if not key.startswith(_INTERNAL_KEYS):
            found[f"the XCom {key} of {name(task_id, index)}"] = repr(_plain(value))
    return found


def outcome_here(dag: Any, moment: str) -> Outcome:
    """Of a run on flownb, triggered as `dag.test()` does on Airflow."""
    run = dag.run(logical_date=moment, manual=True)
    tasks = run.task_instances[["task_id", "map_index", "state"]].itertuples(index=False)
    # Not `run.xcoms`, which masks secrets where Airflow's side has them.
    stored = ((each, key, text) for each in run.records() for key, text in (each.xcoms or {}).items())
    xcoms = [(each.task_id, each.map_index, key, run.codec.stored(text)) for each, key, text in stored]
    return outcome(run.state, tasks, xcoms)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, date | timedelta):
        return value.isoformat() if isinstance(value, date) else f"{value.total_seconds()} seconds"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _plain(dataclasses.asdict(value))
    if type(value).__name__ == "DataFrame":
        return f"DataFrame {value.shape} {hashlib.sha256(value.to_csv().encode()).hexdigest()[:10]}"
    return value.tolist() if hasattr(value, "tolist") else value


def differences(here: Mapping[str, Outcome], there: Mapping[str, Outcome], place: str) -> Iterator[str]:
    for dag_id, ours in here.items():
        theirs = there.get(dag_id, {})
        for name in sorted(ours.keys() | theirs.keys()):
            if (a := ours.get(name, "missing")) != (b := theirs.get(name, "missing")):
                yield f"{dag_id}: {name} is {a[:200]} here, and {b[:200]} {place}"
