"""Masks what a task shows with IPython's `display`, which does not pass through its log."""

from __future__ import annotations

import functools
from typing import Any

from flownb.model import runtime
from flownb.secrets.masking import mask_value


def mask_for_tasks(shell: Any) -> None:
    publish = shell.display_pub.publish

    @functools.wraps(publish)
    def masking(data: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if runtime.in_flight and runtime.in_this_thread():
            data = {kind: shown if _is_binary(kind) else mask_value(shown) for kind, shown in data.items()}
        return publish(data, *args, **kwargs)

    shell.display_pub.publish = masking


def _is_binary(kind: str) -> bool:
    return kind.startswith(("image/", "application/pdf")) and "svg" not in kind
