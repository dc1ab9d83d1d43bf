"""Trigger rules: each is a pure function from counts of upstream states to a verdict.

A verdict is `scheduled` (run it), `skipped`, `upstream_failed`, or None (wait).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from flownb.model.states import State, TaskInstanceState, TriggerRule

Verdict = TaskInstanceState | None
RUN, SKIP, FAIL = State.SCHEDULED, State.SKIPPED, State.UPSTREAM_FAILED


@dataclass(slots=True)
class Counts:
    """Some task instances, by how they ended. Those that have not ended count only in `total`."""

    total: int = 0
    success: int = 0
    skipped: int = 0
    failed: int = 0
    upstream_failed: int = 0
    #: Those that were cleared to run, and have not yet ended or been set aside.
    active: int = 0

    @property
    def done(self) -> bool:
        return self.success + self.skipped + self.failed + self.upstream_failed >= self.total

    @property
    def bad(self) -> int:
        return self.failed + self.upstream_failed

    def end(self, state: Verdict) -> None:
        if state is State.SUCCESS:
            self.success += 1
        elif state is SKIP:
            self.skipped += 1
        elif state is State.FAILED:
            self.failed += 1
        elif state is FAIL:
            self.upstream_failed += 1

    def __add__(self, other: Counts) -> Counts:
        return Counts(
            self.total + other.total,
            self.success + other.success,
            self.skipped + other.skipped,
            self.failed + other.failed,
            self.upstream_failed + other.upstream_failed,
            self.active + other.active,
        )


def all_success(up: Counts) -> Verdict:
    if up.success == up.total:
        return RUN
    # A failure outranks a skip, so a skip waits for the tasks that were started beside it.
    return FAIL if up.bad else SKIP if up.skipped and not up.active else None


def _once_done(up: Counts, verdict: Verdict) -> Verdict:
    return verdict if up.done else None


def _min_one_success(up: Counts, otherwise: Verdict) -> Verdict:
    return _once_done(up, RUN if up.success else otherwise)


def after_setups(setups: Counts) -> Verdict:
    """For a teardown whose upstream is done: it runs unless it has setups and none succeeded."""
    return RUN if setups.success or not setups.total else SKIP if setups.skipped == setups.total else FAIL


RULES: dict[str, Callable[[Counts], Verdict]] = {
    TriggerRule.ALL_SUCCESS: all_success,
    TriggerRule.ALL_FAILED: lambda up: SKIP if up.success or up.skipped else _once_done(up, RUN),
    TriggerRule.ALL_SKIPPED: lambda up: SKIP if up.success or up.bad else _once_done(up, RUN),
    TriggerRule.ALL_DONE: lambda up: _once_done(up, RUN),
    TriggerRule.ALL_DONE_SETUP_SUCCESS: lambda up: _once_done(up, RUN),
    TriggerRule.ALL_DONE_MIN_ONE_SUCCESS: lambda up: SKIP if up.skipped else _min_one_success(up, FAIL),
    TriggerRule.ONE_SUCCESS: lambda up: RUN if up.success else _once_done(up, FAIL if up.bad else SKIP),
    TriggerRule.ONE_FAILED: lambda up: RUN if up.bad else _once_done(up, SKIP),
    TriggerRule.ONE_DONE: lambda up: RUN if up.success or up.failed else _once_done(up, SKIP),
    TriggerRule.NONE_FAILED: lambda up: FAIL if up.bad else _once_done(up, RUN),
    TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS: lambda up: FAIL if up.bad else _min_one_success(up, SKIP),
    TriggerRule.NONE_SKIPPED: lambda up: SKIP if up.skipped else _once_done(up, RUN),
    TriggerRule.ALWAYS: lambda up: RUN,
}
#: Rules that one upstream instance can satisfy.
EAGER = frozenset({TriggerRule.ONE_SUCCESS, TriggerRule.ONE_FAILED, TriggerRule.ONE_DONE})
#: Rules under which a task may start while some of its upstream is unfinished.
NOT_WAITING = EAGER | {TriggerRule.ALWAYS}


def strictest(verdicts: list[Verdict]) -> Verdict:
    """The verdict of several conditions that must all hold."""
    return next((verdict for verdict in (FAIL, SKIP, None) if verdict in verdicts), RUN)
