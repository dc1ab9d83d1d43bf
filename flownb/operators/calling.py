"""Calling a user's function: which context values it asks for, and waiting for it if it is `async`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import CoroutineType
from typing import Any, NamedTuple


class Wants(NamedTuple):
    signature: inspect.Signature
    #: Its parameters' names, in order, those of `*args` and `**kwargs` aside.
    names: tuple[str, ...]
    positional: tuple[str, ...]
    takes_all: bool


def wants(function: Callable[..., Any]) -> Wants:
    return _wants(function) if function.__hash__ is not None else _wants.__wrapped__(function)


@functools.lru_cache(maxsize=4096)
def _wants(function: Callable[..., Any]) -> Wants:
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    return Wants(
        signature,
        tuple(p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)),
        tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)),
        any(p.kind is p.VAR_KEYWORD for p in parameters),
    )


def keywords_for(function: Callable[..., Any], args: Sequence[Any], context: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of `context` that `function` names, or all of them if it takes `**kwargs`."""
    _, names, positional, takes_all = wants(function)
    for name in positional[: len(args)]:
        if name in context:
            raise ValueError(
                f"The parameter {name!r} is given by position, but Airflow also passes it by name, from the context "
                "or op_kwargs. Rename the parameter."
            )
    if takes_all:
        return dict(context)
    if len(names) <= len(args):
        return {}
    return {name: context[name] for name in names[len(args) :] if name in context}


def wait_for(result: Any) -> Any:
    """The value of a coroutine, or anything else as it is. It works inside a kernel's running event loop."""
    if not isinstance(result, CoroutineType):
        return result
    import asyncio
    import threading

    # This thread may have a loop running already, so the coroutine gets its own on another.
    loop = asyncio.new_event_loop()
    task = loop.create_task(result)
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])], daemon=True)
    thread.start()
    try:
        while thread.is_alive():
            thread.join(0.1)
    except BaseException:
        loop.call_soon_threadsafe(task.cancel)
        raise
    loop.close()
    return task.result()
