"""Makes a run's redirects hold during a try where no connection is looked up: in caches, and in other programs."""

from typing import Any

from flownb.model.errors import AirflowFailException
from flownb.model.runtime import Running
from flownb.providers import held_connections
from flownb.secrets import environment

#: For each try that has looked a connection up.
watches: dict[Running, held_connections.CacheWatch] = {}


def begin_try(ti: Running, run_cache: dict[str, Any], in_worker: bool) -> None:
    """`run_cache` is shared by the tries of one run in this process."""
    if "redirects" not in run_cache:
        if in_worker:
            _refuse_top_level_lookups(ti)
        run_cache["redirects"] = ti.host.redirects()  # It also stands for the run: each has a dict of its own.
    held_connections.empty_outdated_caches(run_cache["redirects"], ti.host.connection)
    if run_cache["redirects"]:
        environment.overlay(ti, run_cache["redirects"])


def end_try(ti: Running) -> None:
    if watch := watches.pop(ti, None):
        watch.finish()
    environment.remove_overlay(ti)


def _refuse_top_level_lookups(ti: Running) -> None:
    """A worker imports the project's modules by itself, outside any run."""
    for module, lookup in held_connections.top_level_lookups():
        if held_connections.is_outdated(lookup.conn_id, lookup.fields, ti.host.connection):
            raise AirflowFailException(
                f"{module.__name__} looks up the connection {lookup.conn_id} while it is imported, and in a worker "
                "process this run's redirects can't reach that. "
                'Move the lookup into a function, or use executor="kernel".'
            )
