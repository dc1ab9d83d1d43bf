"""Names and texts that a server refuses: its columns have widths, its URLs hold keys, and PostgreSQL has no NUL."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from flownb.model import strictness
from flownb.model.dialect import Dialect
from flownb.model.errors import FlownbError

_WIDTHS = {"XCom key": 512, "map label": 250, "run id": 250, "Variable key": 250}
RUN_ID_PATTERN = r"^[A-Za-z0-9_.~:+-]+$"


def require_fits(what: str, text: str) -> None:
    if len(text) > _WIDTHS[what]:
        raise FlownbError(
            f"The {what} {text[:30]!r}… has {len(text)} characters, and Airflow's database takes {_WIDTHS[what]}. "
            "Make it shorter."
        )
    if "\0" in text:
        raise FlownbError(f"The {what} {text!r} has a NUL character, which PostgreSQL can't store. Leave it out.")


def require_xcom_key(key: str, dialect: Dialect) -> None:
    require_fits("XCom key", key)
    if dialect.keys_in_urls and (found := re.search(r"[/?#\x00-\x1f\x7f]|^\.\.?$", key)):
        raise FlownbError(
            f"Airflow 3 puts an XCom's key in a URL, so the key {key!r} can't have {found[0]!r}. Rename it. If it is a "
            "key of a returned dict, give the task multiple_outputs=False."
        )


def require_run_id(run_id: str, pattern: str, dialect: Dialect) -> None:
    """`pattern` is the server's `allowed_run_id_pattern`."""
    require_fits("run id", run_id)
    if dialect.keys_in_urls and ".." in run_id:
        raise FlownbError(f"Airflow 3 refuses the run id {run_id!r}, because it has '..'. Choose another.")
    if not re.match(pattern, run_id):
        raise FlownbError(
            f"Airflow refuses the run id {run_id!r}, because it does not match {pattern}. Choose another, or set "
            "AIRFLOW__SCHEDULER__ALLOWED_RUN_ID_PATTERN both here and on Airflow."
        )


def check_owner_links(links: object) -> None:
    for link in links.values() if isinstance(links, Mapping) else ():
        if not re.match(r"(?i)mailto:[^?#]|[a-z][a-z0-9+.-]*://[^/?#]", str(link)):
            strictness.tolerate(f"owner_links has {link!r}, and takes only whole https:// or mailto: addresses there.")


def check_arguments(tasks: Iterable[Any]) -> None:
    """Airflow 3 stores the templated ones with the DAG, as JSONB."""
    for task in tasks:
        if _has_nul([vars(task).get(name) for name in task.template_fields]):
            strictness.tolerate(f"an argument of {task.task_id} has a NUL character, which stops its DAG processor.")


def _has_nul(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_nul, value.items() if isinstance(value, dict) else value))
    return isinstance(value, str) and "\0" in value
