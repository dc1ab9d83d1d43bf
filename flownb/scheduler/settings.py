"""What a scheduler is started with."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Unpack

from flownb import project
from flownb.api.runs.options import REDIRECTS, How, names
from flownb.executors.choose import executor_for
from flownb.model.dialect import dialect_for
from flownb.model.errors import FlownbError, suggest
from flownb.model.records import RunSetup
from flownb.model.runtime import Access
from flownb.secrets.connections import check_redirects


class Settings(NamedTuple):
    """`start_scheduler` explains each."""

    folder: str
    unpause: list[str]
    airflow: int | None
    max_runs: int
    parse_timeout: float
    statsd: str | None
    how: How

    @property
    def access(self) -> Access:
        return Access(frozenset(names(self.how.get("allow"))), self.setup.redirects.get("connections", {}))

    @property
    def setup(self) -> RunSetup:
        """That of the runs that it makes. With redirects they are rehearsals."""
        how: Mapping[str, Any] = self.how
        redirects = {kind: {a: b for a, b in (how.get(kind) or {}).items() if a != b} for kind in REDIRECTS}
        return RunSetup(redirects={kind: pairs for kind, pairs in redirects.items() if pairs})


def settings_for(
    folder: str | os.PathLike[str],
    unpause: str | Collection[str] = (),
    *,
    airflow: int | str | None = None,
    max_runs: int = 32,
    parse_timeout: float = 30,
    statsd: str | None = None,
    **how: Unpack[How],
) -> Settings:
    """Checked here, since a mistake would otherwise show only when a run starts."""
    path = os.path.realpath(os.path.expanduser(folder))
    if not os.path.isdir(path):
        raise FlownbError(f"The scheduler takes a folder of DAG files, and {path} is not one.")
    for name in how.keys() - {"executor", "workers", "fresh", "allow", *REDIRECTS}:
        raise FlownbError(f"The scheduler does not take {name}.{suggest(name, Settings._fields)}")
    for name, value in {"max_runs": max_runs, "parse_timeout": parse_timeout}.items():
        if not isinstance(value, int | float) or value <= 0:
            raise FlownbError(f"{name} must be a number above 0, not {value!r}.")
    how.setdefault("executor", "subprocess")
    if not isinstance(how["executor"], str):
        raise FlownbError("The scheduler runs in other processes, so give its executor as a name or an address.")
    executor_for(how["executor"], how.get("workers"), how.get("fresh", False))
    if storage := how.get("storage"):
        from flownb.providers.storage.filesystems import checked_redirects

        how["storage"] = checked_redirects(storage)  # As a run will spell them, so that it knows its runs as its own.
    version = None if airflow is None else dialect_for(airflow).version
    statsd = statsd or project.setting("statsd")
    settings = Settings(path, names(unpause), version, max_runs, parse_timeout, statsd, how)
    check_redirects(settings.access)
    return settings
