"""Why a stored result can't be reused."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, Self


class Cause(Enum):
    """The kinds of reason. Code decides by these, never by the words."""

    NOT_RUN = auto()
    FAILED = auto()
    #: The caller asked for it to run again.
    REFRESHED = auto()
    #: The caller gave a result that stands in for it.
    MOCKED = auto()
    #: Its result came from mocked or hand-made values.
    NOT_REAL = auto()
    #: Its code, its arguments or something that it read has changed.
    CHANGED = auto()
    #: It uses something whose changes can't be seen.
    UNCERTAIN = auto()
    #: It would be refused if it were run now.
    REFUSED = auto()
    #: Its result lacks a variable that another task has begun to read.
    INCOMPLETE = auto()
    #: Only a task upstream of it has a reason.
    FOLLOWS = auto()


_OUTDATED = frozenset({Cause.CHANGED, Cause.UNCERTAIN, Cause.REFUSED, Cause.INCOMPLETE})


class Reason(str):
    """A phrase that follows a task's id, with its `cause`. It is text, and equal to its phrase.

    >>> Reason(Cause.NOT_RUN, "has not run") == "has not run"
    True
    """

    cause: Cause

    def __new__(cls, cause: Cause, phrase: str) -> Self:
        reason = super().__new__(cls, phrase)
        reason.cause = cause
        return reason

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.cause, str(self)

    @property
    def outdates_result(self) -> bool:
        """Whether the task has a real, successful result that can no longer be trusted. Views mark such a task."""
        return self.cause in _OUTDATED


def changed(what: str) -> Reason:
    return Reason(Cause.CHANGED, f"is stale: {what}")
