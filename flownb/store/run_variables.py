"""Variables as one run sees them. What a rehearsal sets stays with rehearsals like it, in the project's vault."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable

from flownb.model.records import RunSetup
from flownb.secrets import masking, variables, vault

_SECTION = "rehearsal:"


def get(setup: RunSetup, key: str) -> str | None:
    """What rehearsals set comes first, then the run's own, then the project's. No `put` hides AIRFLOW_VAR_*."""
    is_in_environment = variables.PREFIX + key.upper() in os.environ
    if not setup.is_rehearsal or (is_in_environment and key not in setup.variables):
        return variables.get_variable(key)
    stored = vault.read()
    set_by_rehearsals = [stored.get(_SECTION + name, {}) for name in _written_by(setup)]
    for values in (*set_by_rehearsals, setup.variables, stored.get(_SECTION + setup.redirects_label, {})):
        if key in values:
            value: str | None = values[key]
            if value is not None:
                masking.remember_variable(key, value)
            return value
    return variables.get_variable(key)


def put(setup: RunSetup, key: str, value: str | None) -> None:
    """None deletes it."""
    if not setup.is_rehearsal:
        variables.delete_variable(key) if value is None else variables.set_variable(key, value)
        return
    if value is not None:
        masking.remember_variable(key, value)
    with vault.editing() as stored:
        for name in _written_by(setup):
            stored.setdefault(_SECTION + name, {})[key] = value


def _written_by(setup: RunSetup) -> list[str]:
    """The groups of rehearsals that get what this one sets, the narrowest first.

    A mocked run shares with those that mock the same tasks, so that a test after it finds what it set.
    """
    if setup.pulled_from or not (setup.mocks or setup.inputs):
        return [setup.visibility]
    return [setup.visibility, json.dumps([sorted(setup.mocks), sorted(setup.inputs), setup.redirects_label])]


def forget_all_but(rehearsals: Iterable[RunSetup]) -> None:
    """Delete what rehearsals have set and none of these would read."""
    kept = {_SECTION + name for setup in rehearsals for name in (*_written_by(setup), setup.redirects_label)}
    if sections := {name for name in vault.read() if name.startswith(_SECTION)} - kept:
        with vault.editing() as stored:
            for section in sections:
                stored.pop(section, None)
