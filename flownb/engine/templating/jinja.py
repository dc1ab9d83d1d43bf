"""Jinja, set up as Airflow sets it up. Importing it takes longer than most runs, so only a template does."""

from __future__ import annotations

import functools
import os
from collections import ChainMap
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import jinja2
import jinja2.nativetypes
import jinja2.sandbox

from flownb.engine.task.context import STAMPS
from flownb.model import runtime
from flownb.model.dialect import DIALECTS
from flownb.model.errors import suggest
from flownb.model.workflow import Workflow


class _Sandbox(jinja2.sandbox.SandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # Airflow lets templates read attributes that start with one underscore.
        return not jinja2.sandbox.is_internal_attribute(obj, attr)


class _NativeSandbox(_Sandbox, jinja2.nativetypes.NativeEnvironment):
    pass


class _Loader(jinja2.FileSystemLoader):
    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        running = runtime.running()
        # The host reads it, since a worker may have no copy.
        source, path = running.host.template(self.searchpath, template)
        running.use(f"file:{os.path.abspath(path)}", source)
        return source, path, lambda: False


def find_template(folders: list[str], template: str) -> tuple[str, str]:
    """A template file's text and path."""
    try:
        return jinja2.FileSystemLoader(folders).get_source(_Sandbox(), template)[:2]
    except jinja2.TemplateNotFound:
        raise jinja2.TemplateNotFound(
            template,
            f"{template!r} ends like a template file, and there is none in {', '.join(folders)}. Add its folder to "
            "the DAG's template_searchpath. If it is a command, end it with a space.",
        ) from None


def environment(dag: Workflow, native: bool) -> jinja2.Environment:
    extra = dag.template_searchpath or ()
    folders = (dag.folder or ".", *([extra] if isinstance(extra, str | os.PathLike) else extra))
    filters = tuple((dag.user_defined_filters or {}).items())
    shape = (native, tuple(map(os.path.abspath, folders)), dag.template_undefined or jinja2.StrictUndefined, filters)
    return _build(*shape, **dag.jinja_environment_kwargs) if dag.jinja_environment_kwargs else _shared(*shape)


def _build(
    native: bool, folders: tuple[str, ...], undefined: Any, filters: Any, /, **options: Any
) -> jinja2.Environment:
    usual = {"undefined": undefined, "extensions": ["jinja2.ext.do"], "cache_size": 0, "loader": _Loader(folders)}
    env = (_NativeSandbox if native else _Sandbox)(**{**usual, **options})
    env.filters.update({name: functools.partial(_stamp, stamp) for name, stamp in STAMPS.items()})
    env.filters.update(filters)
    return env


_shared = functools.lru_cache(maxsize=32)(_build)


def _stamp(stamp: Callable[[datetime], str], value: datetime | None) -> str | None:
    return None if value is None else stamp(value)


@functools.lru_cache(maxsize=4096)
def _compiled(env: jinja2.Environment, source: str) -> jinja2.Template:
    return env.from_string(source)


def read_file(env: jinja2.Environment, name: str) -> str:
    return (env.loader or _Loader([])).get_source(env, name)[0]


def render(env: jinja2.Environment, source: str, context: Mapping[str, Any], macros: Mapping[str, Any] | None) -> Any:
    template = _compiled(env, source)
    # A shared context is read key by key, so only the values that the template names are worked out.
    names: Any = ChainMap(context, macros or {}, env.globals)  # type: ignore[arg-type]
    try:
        return env.concat(template.root_render_func(template.new_context(names, shared=True)))
    except jinja2.UndefinedError as error:
        raise jinja2.UndefinedError(f"{error} in the template {source[:200]!r}.{_hint(str(error), names)}") from None


def _hint(message: str, names: Mapping[str, Any]) -> str:
    name = message.split("'")[1] if message.endswith("' is undefined") else ""
    if name in DIALECTS[2].context_keys - DIALECTS[3].context_keys:
        instead = "triggering_asset_events" if "dataset" in name else "logical_date or the data interval"
        return f" Airflow 3 dropped it: use {instead}, or write the DAG for airflow=2."
    return suggest(name, names) if name else ""
