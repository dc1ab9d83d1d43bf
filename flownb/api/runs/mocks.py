"""The values of `mock=` as a run stores them, so that any process can resume it with the same ones."""

from __future__ import annotations

import functools
import sys
from typing import Any

from flownb.model.errors import AirflowException, AirflowFailException, FlownbError
from flownb.secrets.masking import mask
from flownb.store.xcom.codec import Codec
from flownb.store.xcom.encoding import Unstorable


def stored(value: object, codec: Codec) -> Any:
    """An encoded XCom; for an exception, its module, class and message; None for what is neither."""
    if isinstance(value, BaseException):
        return [type(value).__module__, type(value).__qualname__, mask(str(value))]
    try:
        return codec.encode(value)
    except Unstorable:
        return None


def restored(task_id: str, kept: Any, codec: Codec) -> Any:
    """The value again. If it can't be had, an exception that says so stands in, so the task never runs for real."""
    if isinstance(kept, list):
        return _exception(*kept)
    try:
        if kept is not None:
            return codec.view(kept)
    except FlownbError:
        pass  # Its file is damaged.
    return AirflowFailException(
        f"{task_id} is mocked in this run, and the store does not have the value. "
        f'Give it again: resume(mock={{"{task_id}": …}}).'
    )


def _exception(module: str, name: str, message: str) -> BaseException:
    """Nothing is imported for it, and its constructor is not called."""
    kind: Any = functools.reduce(
        lambda holder, part: getattr(holder, part, None), name.split("."), sys.modules.get(module)
    )
    if isinstance(kind, type) and issubclass(kind, BaseException):
        error: BaseException = kind.__new__(kind)
        error.args = (message,)
        return error
    return AirflowException(f"{name}: {message}")
