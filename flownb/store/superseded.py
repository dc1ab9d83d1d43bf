"""Deleting the big values of tests that later tests have replaced, so that the edit loop does not fill the disk."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from flownb.model.records import PARTIAL, RunRecord
from flownb.store import files
from flownb.store.database import Store

#: Of each task, the latest test and the one before it, which the user may want to compare it with.
_TESTS_KEPT = 2
_TESTS_LOOKED_AT = 200
_WORTH_FREEING = 1_000_000
_XCOMS = "coalesce(output, '') || ' ' || coalesce(more, '')"
#: Tests that differ in any of these don't replace each other.
_KIND = (
    "json_array(task_id, map_index, source, logical_date, data_interval_start, data_interval_end, conf,"
    " json_remove(setup, '$.private_id'), fingerprint IS ?)"
)


def free(store: Store, test: RunRecord) -> None:
    """After a test. A file stays while any other result needs it, and while its DAG is running, here or elsewhere."""
    with store.transaction():
        if store.runs(test.dag_id, state="running", tests=True, limit=1):
            return
        replaced, oldest, unused = _replaced(store, test.dag_id)
        # Only what was stored since can name them.
        query = f"SELECT key, task_id, map_index, {_XCOMS} AS text FROM runs CROSS JOIN tasks ON run = key"
        query += " WHERE runs.sequence >= ? AND (instr(text, '.arrow') OR instr(text, '.json'))"
        for *instance, text in store.sql(query, (oldest,)) if unused else ():
            if tuple(instance) not in replaced:
                unused.difference_update(files.NAME.findall(text))
        for name in unused:
            with suppress(OSError):
                (store.files / name).unlink()


def _replaced(store: Store, dag_id: str) -> tuple[set[tuple[int, str, int]], int, set[str]]:
    """The instances, the store's counter when the first that has big files was stored, and the files that they made."""
    latest = (
        "SELECT * FROM runs WHERE dag_id = ? AND run_type = 'test' AND json_extract(setup, '$.inputs') IS NULL"
        " ORDER BY key DESC LIMIT ?"
    )
    query = (
        f"SELECT key, task_id, map_index, tests.sequence, tasks.state, {_KIND}, {_XCOMS}"
        f" FROM ({latest}) AS tests CROSS JOIN tasks ON run = key ORDER BY key DESC"
    )
    later: Counter[str] = Counter()
    replaced, sequences, made = set(), [], set()
    for key, task_id, index, sequence, state, kind, text in store.sql(query, (PARTIAL, dag_id, _TESTS_LOOKED_AT)):
        if later[kind] >= _TESTS_KEPT:
            replaced.add((key, task_id, index))
            if big := {name for name in files.made_for(text) if _size(store, name) >= _WORTH_FREEING}:
                made |= big
                sequences.append(sequence)
        later[kind] += state == "success"
    return replaced, min(sequences, default=0), made


def _size(store: Store, name: str) -> int:
    try:
        return (store.files / name).stat().st_size
    except FileNotFoundError:
        return 0
