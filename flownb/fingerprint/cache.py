"""Fingerprints for the edit loop, which asks for the same ones again and again.

Seeing that all that a fingerprint was made from is still in place is several times quicker than making it anew.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from operator import is_
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from flownb.fingerprint.bytecode import facts
from flownb.fingerprint.modules import library_version
from flownb.fingerprint.names_in_text import READS_TEXT
from flownb.fingerprint.scratch_variables import LEFT
from flownb.fingerprint.task import NO_BEARING, Fingerprinter
from flownb.fingerprint.values import PLAIN, Incomparable, NoBearing, Unrunnable
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.xcom_arg import PlainXComArg
from flownb.model.workflow import Workflow

#: An object's id, the object and its digest. The id is kept since a call of `id` is slow once there is an audit hook.
_Total = tuple[int, Any, bytes]


class _Function(NamedTuple):
    function: FunctionType
    code: CodeType
    defaults: tuple[Any, ...] | None
    #: Its globals, and the objects that they named.
    names: tuple[str, ...]
    values: list[Any]


class _Memo(NamedTuple):
    task: BaseOperator
    fingerprint: str
    #: The task's attributes, with copies of the lists and dicts among them.
    state: dict[str, Any]
    upstream: set[str]
    functions: list[_Function]
    #: Whatever else it leads to, with the digests. Tasks share most of these, and each is looked at once.
    totals: list[_Total]


class Ties:
    """What some remembered fingerprints lead to outside their tasks. Each thing is here once, however many share it."""

    def __init__(self) -> None:
        self.subject: tuple[Any, ...] | None = None
        #: By the id of a namespace and a name: the namespace and the object.
        self.names: dict[tuple[int, str], tuple[dict[str, Any], Any]] = {}
        self.totals: dict[int, _Total] = {}


class _Opaque(Exception):
    """An argument could change without that showing in a comparison."""


class Remembering(Fingerprinter):
    """Keeps what it found for the next one, as long as that is for the same DAG and setting.

    With `only_if_repeated` it keeps nothing the first time, since most DAGs are run only once in a process.
    """

    _memos: dict[str, _Memo] = {}
    _last: dict[str, BaseOperator] = {}
    _subject: tuple[Any, ...] | None = None

    def __init__(self, dag: Workflow, only_if_repeated: bool = False) -> None:
        super().__init__(dag)
        self._dag = dag
        try:
            subject = dag.dag_id, self._total(self._setting)[0], self._table_patches
        except (Incomparable, Unrunnable):
            subject = None
        is_repeated = subject is not None and subject == Remembering._subject
        if not is_repeated:
            Remembering._subject, Remembering._memos, Remembering._last = subject, {}, {}
        self._keeps = is_repeated or not only_if_repeated
        self._memos, self._subject = Remembering._memos, subject

    def of(self, task: BaseOperator) -> str:
        fingerprint = super().of(task)
        self._memos.pop(task.task_id, None)
        # A task that is made anew for each test, as by a cell that makes them all, would never use its memo.
        is_lasting = Remembering._last.get(task.task_id, task) is task
        Remembering._last[task.task_id] = task
        if self._keeps and is_lasting and not task.get_needs_expansion():
            with suppress(_Opaque, RecursionError):
                self._memos[task.task_id] = self._memo(task, fingerprint)
        return fingerprint

    def unchanged(self, task_ids: Iterable[str]) -> dict[str, str]:
        """The remembered fingerprints that still hold."""
        tasks, upstream, memos = self._dag.task_dict, self._dag.upstream, self._memos
        found = {}
        for task_id in task_ids:
            memo = memos.get(task_id)
            try:
                if memo and memo.task is tasks[task_id] and memo.upstream == upstream[task_id] and self._holds(memo):
                    found[task_id] = memo.fingerprint
            except (Incomparable, Unrunnable, ValueError, TypeError):  # The last two: an argument is now an array.
                continue
        return found

    def tie(self, task_id: str, ties: Ties) -> bool:
        """Add those of a task whose fingerprint has just been taken or confirmed. False if they are not known."""
        if not (self._subject and (memo := self._memos.get(task_id))):
            return False
        if not all(LEFT.keys().isdisjoint(function.names) for function in memo.functions):
            return False
        ties.subject = self._subject
        for function, _, _, names, values in memo.functions:
            for name, value in zip(names, values, strict=True):
                ties.names[id(function.__globals__), name] = function.__globals__, value
        for total in memo.totals:
            ties.totals[total[0]] = total
        return True

    def holds(self, ties: Ties) -> bool:
        names = ties.names.items()
        if ties.subject != self._subject or any(
            at.get(name) is not was or name in LEFT for (_, name), (at, was) in names
        ):
            return False
        try:
            return self._has_same_digests(ties.totals.values())
        except (Incomparable, Unrunnable, ValueError, TypeError):
            return False

    def _holds(self, memo: _Memo) -> bool:
        task, _, state, _, functions, totals = memo
        if task.__dict__ != state:
            return False
        for function, code, defaults, names, values in functions:
            if function.__code__ is not code or function.__defaults__ is not defaults or function.__dict__:
                return False
            now = map(function.__globals__.get, names)
            if names and not (all(map(is_, now, values)) and LEFT.keys().isdisjoint(names)):
                return False
        return self._has_same_digests(totals)

    def _has_same_digests(self, totals: Iterable[_Total]) -> bool:
        for key, value, total in totals:  # noqa: SIM110 - a generator would take as long as all the rest
            if (self._totals.get(key) or self._total(value))[0] != total:
                return False
        return True

    def _memo(self, task: BaseOperator, fingerprint: str) -> _Memo:
        roots: list[Any] = [type(task)]
        state = {name: value if name in NO_BEARING else _copied(value, roots) for name, value in vars(task).items()}
        functions, others = [], []
        for root in roots:
            if type(root) is FunctionType and not READS_TEXT.isdisjoint(facts(root.__code__).names):
                raise _Opaque  # Which globals it reads depends on texts.
            if _is_simple(root):
                names = tuple(facts(root.__code__).globals)
                values = [root.__globals__.get(name) for name in names]
                functions.append(_Function(root, root.__code__, root.__defaults__, names, values))
                others += [value for _, value in self._parts[id(root)][1] if type(value) not in PLAIN]
            else:
                others.append(root)
        totals = [(id(value), value, (self._totals.get(id(value)) or self._total(value))[0]) for value in others]
        return _Memo(task, fingerprint, state, set(task.upstream_task_ids), functions, totals)


def _is_simple(root: Any) -> bool:
    """A function with no file behind it, whose only ties to the outside are its globals."""
    if type(root) is not FunctionType or root.__closure__ or root.__kwdefaults__ or root.__dict__:
        return False
    return (
        root.__globals__.get("__spec__") is None
        and library_version(root.__globals__.get("__name__")) is None
        and PLAIN.issuperset(map(type, root.__defaults__ or ()))
        and not facts(root.__code__).imports
    )


def _copied(value: Any, roots: list[Any]) -> Any:
    kind = type(value)
    if kind is dict:
        return {_copied(key, roots): _copied(item, roots) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind(_copied(item, roots) for item in value)
    if kind is FunctionType:
        roots.append(value)
    elif not (kind in PLAIN or kind is PlainXComArg or isinstance(value, timedelta | date | Enum | NoBearing)):
        raise _Opaque
    return value
