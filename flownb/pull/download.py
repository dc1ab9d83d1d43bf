"""Everything about one run on a server, gathered in memory before any of it is stored."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from flownb.model.errors import FlownbError, LimitExceeded
from flownb.pull import logs, xcoms
from flownb.pull.client import Client, IncompleteList, ServerError, path
from flownb.views.progress import Progress

#: A task's id and a map index.
Instance = tuple[str, int]
MAX_INSTANCES = 100_000


@dataclass
class ServerRun:
    """`run`, `last_success`, `instances` and `asset_events` are as the API gives them."""

    url: str
    release: str
    version: int
    run: dict[str, Any]
    instances: dict[Instance, dict[str, Any]]
    asset_events: list[dict[str, Any]]
    last_success: dict[str, Any] | None = None
    #: A value, or the `NotTheValue` that says why it can't be had.
    xcoms: dict[xcoms.Place, Any] = field(default_factory=dict)
    #: The log of each try, in order.
    logs: dict[Instance, list[str]] = field(default_factory=dict)


def download(client: Client, with_logs: bool = True) -> ServerRun:
    """The run that the client's address means."""
    run = _find_run(client)
    where = path("dags", run["dag_id"], "dagRuns", run["dag_run_id"])
    instances = {_instance(each): each for each in _instances(client, where) if each["state"] != "removed"}
    url = client.address.of_run(run["dag_run_id"])
    found = ServerRun(url, client.release, client.dialect.version, run, instances, _asset_events(client, where, run))
    found.last_success = _last_success(client, run)

    requests: dict[Any, Callable[[], Any]] = {}
    places = [place for place in xcoms.places(client, where) if (place.task_id, place.map_index) in instances]
    requests |= {place: partial(xcoms.fetch, client, where, place) for place in places}
    tries = {instance: range(1, each["try_number"] + 1) for instance, each in instances.items() if with_logs}
    for (task_id, index), numbers in tries.items():
        task = where + path("taskInstances", task_id)
        requests |= {(task_id, index, number): partial(logs.of_try, client, task, index, number) for number in numbers}
    replies = _all(client, requests)

    found.xcoms = {place: replies[place] for place in places}
    found.logs = {instance: [replies[*instance, number] for number in numbers] for instance, numbers in tries.items()}
    shell_tasks = {each["task_id"] for each in instances.values() if "Bash" in (each.get("operator") or "")}
    xcoms.settle_texts(found.xcoms, client.release, shell_tasks)
    if _progress_of(client.get(where)) != _progress_of(run) and run["state"] in ("success", "failed"):
        raise FlownbError(f"{run['dag_run_id']} was cleared on the server while it was being read. Pull again.")
    return found


def _all(client: Client, requests: dict[Any, Callable[[], Any]]) -> dict[Any, Any]:
    replies = {}
    with Progress(f"Pulling {client.address.dag_id}", len(requests), shown=True, unit="XComs and logs") as progress:
        for name, reply in client.each(lambda name: requests[name](), list(requests)):
            replies[name] = reply
            progress.add()
    return replies


def _progress_of(run: dict[str, Any]) -> tuple[str, str | None]:
    return run["state"], run["end_date"]


def _instance(entry: dict[str, Any]) -> Instance:
    return entry["task_id"], entry["map_index"]


def _date_field(client: Client) -> str:
    return "execution_date" if client.dialect.execution_date else "logical_date"


def _last_success(client: Client, run: dict[str, Any]) -> dict[str, Any] | None:
    """The run that `prev_data_interval_end_success` and its kin are taken from."""
    if not run.get("logical_date"):
        return None
    date = _date_field(client)
    query = {f"{date}_lte": run["logical_date"], "state": "success", "order_by": f"-{date}"}
    found = client.get(path("dags", run["dag_id"], "dagRuns"), **query, limit=2)["dag_runs"]
    return next((other for other in found if other["dag_run_id"] != run["dag_run_id"]), None)


def _find_run(client: Client) -> dict[str, Any]:
    address = client.address
    runs = path("dags", address.dag_id, "dagRuns")
    date = _date_field(client)
    try:
        if address.run_id:
            return client.get(runs + path(address.run_id))
        if address.logical_date:
            query = dict.fromkeys([f"{date}_gte", f"{date}_lte"], address.logical_date)
        else:
            query = {"state": "failed", "order_by": f"-{date if client.dialect.always_dated else 'run_after'}"}
        found: list[dict[str, Any]] = client.get(runs, **query, limit=1)["dag_runs"]
    except ServerError as error:
        if error.status != 404:
            raise
        found = []
    if found:
        return found[0]
    if optional(lambda: client.get(path("dags", address.dag_id))) is None:
        raise FlownbError(f"{address.base} has no DAG {address.dag_id!r} that this user may see.")
    if address.run_id or address.logical_date:
        which = repr(address.run_id) if address.run_id else f"for {address.logical_date}"
        raise FlownbError(
            f"{address.dag_id} has no run {which} on {address.base}. Copy the address of one that it has."
        )
    raise FlownbError(
        f"{address.dag_id} has no failed run on {address.base}. For another, give that run's own address."
    )


def _instances(client: Client, run: str) -> list[dict[str, Any]]:
    where = f"{run}/taskInstances"
    if (total := client.get(where, limit=1)["total_entries"]) > MAX_INSTANCES:
        raise LimitExceeded(f"That run has {total:,} task instances, and a pull takes at most {MAX_INSTANCES:,}.")
    try:
        return client.listed(where, "task_instances", _instance)
    except IncompleteList:
        # Airflow 2 does not order this list, so its pages may overlap. It does order the instances of one task.
        tasks = client.get(path("dags", client.address.dag_id, "tasks"))["tasks"]
        by_task = client.each(partial(_of_task, client, where), tasks)
        found = [instance for _, instances in by_task for instance in instances]
        if len(found) != total:
            raise
        return found


def _of_task(client: Client, where: str, task: dict[str, Any]) -> Collection[dict[str, Any]]:
    own = where + path(task["task_id"])
    if single := optional(lambda: client.get(own)):
        return [single]
    mapped = optional(lambda: client.listed(f"{own}/listMapped", "task_instances", _instance, order_by="map_index"))
    return mapped or ()


def _asset_events(client: Client, where: str, run: dict[str, Any]) -> list[dict[str, Any]]:
    word = "dataset" if client.dialect.datasets else "asset"
    if run["run_type"] != f"{word}_triggered":
        return []
    return list(client.get(f"{where}/upstream{word.title()}Events")[f"{word}_events"])


def optional(fetch: Callable[[], Any]) -> Any:
    """What `fetch` gives, or None if the server lacks it or this user may not read it."""
    try:
        return fetch()
    except ServerError as error:
        if error.status not in (403, 404):
            raise
        return None
