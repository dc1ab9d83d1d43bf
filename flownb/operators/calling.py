"""Calling a user's function: which context values it asks for, and waiting for it if it is `async`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, CodeType, CoroutineType, FunctionType, MethodType
from typing import Any


class Wants:
    """A function's parameters. Those of a plain one are read from its code, which is much quicker than a signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        if type(function) is FunctionType and not function.__dict__:
            code = function.__code__
            #: Their names, in order, those of `*args` and `**kwargs` aside.
            self.names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            self.positional = self.names[: code.co_argcount]
            self.takes_all = bool(code.co_flags & inspect.CO_VARKEYWORDS)
        else:
            every = self.signature.parameters.values()
            self.names = tuple(p.name for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
            self.positional = tuple(p.name for p in every if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
            self.takes_all = any(p.kind is p.VAR_KEYWORD for p in every)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self._function)


@functools.lru_cache(maxsize=4096)
def _remembered(function: Callable[..., Any], inner: object) -> tuple[CodeType | None, Wants]:
    return getattr(inner, "__code__", None), Wants(function)


def wants(function: Callable[..., Any]) -> Wants:
    """What was found is kept only for as long as the function has the same code, which `%autoreload` replaces."""
    inner = function if type(function) is FunctionType and not function.__dict__ else _innermost(function)
    if type(inner) is not FunctionType and type(inner) is not BuiltinFunctionType:
        return Wants(function)
    code, found = _remembered(function, inner)
    if code is getattr(inner, "__code__", None):
        return found
    _remembered.cache_clear()
    return Wants(function)


def _innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function inside a partial, a bound method or a decorator's wrapper."""
    if type(function) is functools.partial:
        return _innermost(function.func)
    if type(function) is MethodType:
        return _innermost(function.__func__)
    return inspect.unwrap(function) if type(function) is FunctionType else function


def keywords_for(function: Callable[..., Any], args: Sequence[Any], context: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of `context` that `function` names, or all of them if it takes `**kwargs`."""
    wanted = wants(function)
    names = wanted.names
    for name in wanted.positional[: len(args)]:
        if name in context:
            raise ValueError(
                f"The parameter {name!r} is given by position, but Airflow also passes it by name, from the context "
                "or op_kwargs. Rename the parameter."
            )
    if wanted.takes_all:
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
