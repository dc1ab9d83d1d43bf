"""The variables outside a task that it could change: seeing that it has, and putting them back.

A task that runs alone is the only one who can have made a change. On a thread it is not, and then a change that can't
be traced to it fails the task: putting it back could undo the user's own work.
"""

from __future__ import annotations

import sys
import threading
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from flownb.engine.isolation.reach import Assignment, Reach
from flownb.fingerprint.bytecode import cell_value, facts
from flownb.fingerprint.modules import library_version
from flownb.fingerprint.plain_data import Kind, is_plain, kind_of
from flownb.fingerprint.snapshot import Snapshot, TooLarge
from flownb.fingerprint.writes import writes
from flownb.model.errors import AirflowFailException
from flownb.model.params import NOTSET

#: A larger value is watched only if the task's code has a way to change it.
_ALWAYS_WATCHED = 2000


class _Binding:
    """What a name stands for, with the methods of a `Snapshot`."""

    def __init__(self, assignment: Assignment) -> None:
        self._owner, self._name, _ = assignment
        self._before = self._now()

    def _now(self) -> Any:
        if isinstance(self._owner, CellType):
            return cell_value(self._owner, NOTSET)
        return (self._owner if isinstance(self._owner, dict) else vars(self._owner)).get(self._name, NOTSET)

    def changed(self) -> bool:
        return self._now() is not self._before

    def gained_client(self) -> bool:
        now = self._now()
        if isinstance(self._owner, ModuleType):
            if isinstance(now, ModuleType):
                return True  # A package gains its modules as they are imported.
            if library_version(self._owner.__name__) is not None:
                return False  # Such as `sys.stdout`.
        return now is not NOTSET and not all(map(is_plain, Snapshot(now).others))

    def restore(self) -> None:
        owner, before = self._owner, self._before
        if isinstance(owner, dict):
            owner.pop(self._name) if before is NOTSET else owner.update({self._name: before})
        else:
            name = "cell_contents" if isinstance(owner, CellType) else self._name
            delattr(owner, name) if before is NOTSET else setattr(owner, name, before)


class _Watch:
    """One variable. Tries that run side by side share it, since only the first saw it untouched."""

    def __init__(self, key: object, name: str, before: Snapshot | _Binding) -> None:
        self.key, self.name, self.before = key, name, before
        self.users = self.times_changed = 0
        self.was_shared = False
        #: The statements that the notebook ran meanwhile, if it was free to run any.
        self.statements: list[CodeType] | None = None

    def is_changed_by_notebook(self) -> bool:
        if self.statements is None:
            return False
        frames, frame = [], sys._current_frames().get(threading.main_thread().ident or 0)
        while frame:
            if library_version(frame.f_globals.get("__name__")) is None:
                frames.append(frame.f_code)
            frame = frame.f_back
        namespace = vars(sys.modules["__main__"])
        called = Reach(FunctionType(code, namespace) for code in self.statements if not code.co_freevars)
        assigned = any(self.name in code.co_names for code in self.statements) and type(self.before) is _Binding
        return assigned or called.changes(self.name) or any(self.name in writes(code).changed for code in frames)


#: Per process, since the variables are.
_watches: dict[object, _Watch] = {}
_lock = threading.RLock()


def notice_statement(code: CodeType) -> None:
    """The notebook is about to run this, beside the tasks of a background run."""
    for watch in list(_watches.values()):
        if watch.statements is not None:
            watch.statements.append(code)


class Variables:
    """Those of one try."""

    def __init__(self, reach: Reach, in_background: bool) -> None:
        self._reach = reach
        #: Each with how often it had been changed when this try began.
        self._watches: dict[_Watch, int] = {}
        with _lock:
            for name, value in reach.data:
                if before := self._shared(id(value)) or _snapshot(name, value, reach):
                    self._join(id(value), name, before, in_background)
            for each in reach.assignments:
                key = (id(each.owner), each.name)
                self._join(key, each.name, self._shared(key) or _Binding(each), in_background)

    def _shared(self, key: object) -> Snapshot | _Binding | None:
        watch = _watches.get(key)
        if watch and watch not in self._watches and watch.is_changed_by_notebook():
            del _watches[key]
            return None
        return watch.before if watch else None

    def _join(self, key: object, name: str, before: Snapshot | _Binding, in_background: bool) -> None:
        watch = _watches.setdefault(key, _Watch(key, name, before))
        if watch not in self._watches:
            self._watches[watch] = watch.times_changed
            watch.was_shared |= watch.users > 0
            watch.users += 1
            if in_background and watch.statements is None:
                watch.statements = []

    def check(self) -> None:
        """Raise if a variable changed that other code was using too."""
        with _lock:
            for watch in self._changed(
                [each for each in self._watches if each.was_shared or each.statements is not None]
            ):
                if watch.statements is not None and self._reach.changes(watch.name) == watch.is_changed_by_notebook():
                    raise AirflowFailException(
                        f"{watch.name} changed while this task ran in the background, and flownb can't tell whether "
                        f"the task or the notebook did it, so it is left as it is. Run the DAG in the foreground, or "
                        f"have the task work on a copy of {watch.name}."
                    )
                watch.times_changed += watch.was_shared and self._is_its_own(watch)
            for watch, times in self._watches.items():
                if watch.times_changed != times:
                    raise AirflowFailException(
                        f"{watch.name} was changed by one of the tasks that were using it side by side, on threads. On "
                        f'Airflow each has a copy of its own. Return the value instead, or use executor="subprocess".'
                    )

    def restore(self) -> list[str]:
        """Put back what the task changed, stop watching, and give the names."""
        with _lock:
            try:
                changed = [watch for watch in self._changed(list(self._watches)) if self._is_its_own(watch)]
                for watch in changed:
                    watch.before.restore()
                    watch.times_changed += 1
                return sorted({watch.name for watch in changed})
            finally:
                while self._watches:
                    watch = self._watches.popitem()[0]
                    watch.users -= 1
                    if not watch.users and _watches.get(watch.key) is watch:
                        del _watches[watch.key]

    def _is_its_own(self, watch: _Watch) -> bool:
        return watch.statements is None or (self._reach.changes(watch.name) and not watch.is_changed_by_notebook())

    def _changed(self, watches: list[_Watch]) -> list[_Watch]:
        """Without clients, and without what is set up with them: that code will not run again."""
        changed = [watch for watch in watches if watch.before.changed()]
        if not changed:
            return []
        clients = {watch.name for watch in changed if watch.before.gained_client()}
        once = [each.by for each in self._reach.assignments if each.name in clients] + self._reach.cached
        kept = clients.union(*(facts(code).assigned | writes(code).changed for code in once))
        return [watch for watch in changed if watch.name not in kept]


def _snapshot(name: str, value: Any, reach: Reach) -> Snapshot | None:
    try:
        return Snapshot(value, _ALWAYS_WATCHED)
    except TooLarge:
        return Snapshot(value) if _may_change(name, value, reach) else None


def _may_change(name: str, value: Any, reach: Reach) -> bool:
    found = [writes(function.__code__) for function, _ in reach.functions]
    if not any(each.changes_anything for each in found):
        return False
    if any(name in each.changed or name in each.passed_on for each in found):
        return True
    # Only its items are taken out, which matters if those can be changed.
    kind = kind_of(type(value))
    if kind not in (Kind.MAPPING, Kind.COLLECTION, Kind.FROZEN):
        return True
    items = value.values() if kind is Kind.MAPPING else value
    return any(kind_of(cls) is not Kind.CONSTANT for cls in set(map(type, items))) or hasattr(value, "default_factory")
