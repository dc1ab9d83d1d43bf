"""Names that `dag.test()` on SQLite takes and a server refuses: its columns have widths, and its URLs hold them."""

from __future__ import annotations

import re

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
