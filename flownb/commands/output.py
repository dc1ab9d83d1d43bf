"""A command's result as text or as JSON."""

from __future__ import annotations

import json
import math
from datetime import date, timedelta
from typing import Any


def has_failed(result: Any) -> bool:
    """A run or a task that failed, a report of problems, or a table with `attrs["failed"]`."""
    return bool(result.attrs.get("failed")) if _is_table(result) else getattr(result, "failed", None) is True


def as_text(result: Any) -> str:
    if _is_table(result):
        shown = result.copy()
        for name in shown.select_dtypes("datetimetz"):
            shown[name] = shown[name].dt.floor("s")
        return str(shown.to_string(index=shown.index.dtype != "int64", max_colwidth=80)) if len(shown) else "(none)"
    return str(result.summary() if hasattr(result, "summary") else result).rstrip("\n")


def as_json(result: Any) -> str:
    return json.dumps(_plain(result), indent=2)


def _is_table(value: Any) -> bool:
    return type(value).__name__ == "DataFrame"


def _plain(value: Any) -> Any:
    if type(value).__name__ in ("NaTType", "NAType") or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, str | int | float | None):
        return value
    if _is_table(value):
        return _plain(value.to_dict("records"))
    if hasattr(value, "as_json"):
        return _plain(value.as_json())
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)
