"""The address of a DAG or a run, as the browser's bar shows it on Airflow 2 or 3."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from flownb.model.errors import FlownbError

_EXAMPLE = "https://airflow.example.com/dags/sales/runs/RUN_ID"
#: Airflow 3's pages, Airflow 2's grid, and both REST APIs have the DAG's id in the path.
_IN_THE_PATH = re.compile(r"(?P<prefix>.*?)(?:/api/v[12])?/dags/(?P<dag>[^/]+)(?:/(?:runs|dagRuns)/(?P<run>[^/]+))?")
DEFAULT_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    """With neither a `run_id` nor a `logical_date`, it means the DAG's latest failed run."""

    scheme: str
    host: str
    port: int
    #: Where Airflow is served, such as `https://example.com/airflow`.
    base: str
    dag_id: str
    run_id: str | None = None
    #: Some pages of Airflow 2 name a run by its date.
    logical_date: str | None = None

    def of_run(self, run_id: str) -> str:
        """An address that `parse` reads as this run."""
        return f"{self.base}/dags/{quote(self.dag_id, safe='')}/runs/{quote(run_id, safe=':+')}"


def parse(url: str) -> Address:
    try:
        parts = urlsplit(str(url).strip())
        port = parts.port
    except ValueError:
        raise FlownbError(f"That address has a bad host or port. Copy it from the browser's bar: {_EXAMPLE}") from None
    if "@" in parts.netloc:
        raise FlownbError(
            "That address has a login in it, which would be saved with the notebook. "
            "Leave it out, and store it with `flownb connections add airflow --type http --host HOST --login NAME`."
        )
    if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
        raise FlownbError(f"That is no web address. Copy the whole of it from the browser's bar: {_EXAMPLE}")
    # A plus is part of a run's id, never a space.
    query = {name: unquote(value) for name, _, value in (pair.partition("=") for pair in parts.query.split("&"))}
    if found := _IN_THE_PATH.match(parts.path):
        prefix, dag_id, run_id = found["prefix"], unquote(found["dag"]), found["run"] and unquote(found["run"])
    elif query.get("dag_id"):
        prefix, dag_id, run_id = parts.path.rstrip("/").rpartition("/")[0], query["dag_id"], None
    else:
        raise FlownbError(f"That address names no DAG. Open the run in Airflow, and copy its address: {_EXAMPLE}")
    return Address(
        parts.scheme,
        parts.hostname,
        port or DEFAULT_PORTS[parts.scheme],
        f"{parts.scheme}://{parts.netloc}{prefix}",
        dag_id,
        run_id or query.get("dag_run_id") or query.get("run_id") or None,
        query.get("execution_date") or None,
    )
