"""Filling in a task's templated arguments: Jinja in text, and other tasks' outputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from flownb.model.params import Resolvable
from flownb.model.tasks.operator import BaseOperator
from flownb.secrets.definition import may_name_secret, name_of_entry
from flownb.secrets.masking import mask, mask_value, remember_within

_LONGEST_SHOWN = 100_000
_CONTAINERS = frozenset({dict, tuple, list})


class Renderer:
    """Renders values for one task. Text with one of the `endings` names a file."""

    __slots__ = ("_endings", "_native", "_seen", "context", "task", "used_jinja")

    def __init__(
        self, task: BaseOperator, endings: Sequence[str], context: Mapping[str, Any], native: bool | None = None
    ) -> None:
        self.task = task
        self._endings = endings
        self.context = context
        self.used_jinja = False
        self._native = task.render_template_as_native_obj if native is None else native
        self._seen: tuple[int, ...] = ()

    def fields(self, owner: Any, names: Collection[str]) -> dict[str, Any] | None:
        """Render attributes in place. Returns the text ones and those that held templates, fit to be stored."""
        shown = None
        for name in names:
            try:
                value = getattr(owner, name)
            except AttributeError:
                raise AttributeError(
                    f"{type(owner).__name__} lists {name!r} in template_fields, but its __init__ sets no self.{name}."
                ) from None
            if value is None or (type(value) in _CONTAINERS and not value):
                continue
            used_before, self.used_jinja = self.used_jinja, False
            value = value(context=self.context, jinja_env=self.environment()) if callable(value) else self.value(value)
            object.__setattr__(owner, name, value)
            if self.used_jinja or isinstance(value, str):
                shown = {**(shown or {}), name: preview(value, name)}
            self.used_jinja |= used_before
        return shown

    def value(self, value: Any) -> Any:
        if type(value) is tuple:  # As a function's arguments are.
            return tuple(map(self.value, value))
        if isinstance(value, Resolvable):
            return value.resolve(self.context)
        if isinstance(value, str):
            return self._text(value)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, tuple):
            items = [self.value(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, set):
            return {self.value(item) for item in value}
        return self._nested(value)

    def _nested(self, value: Any) -> Any:
        names = None if isinstance(value, type) else getattr(value, "template_fields", None)
        if not isinstance(names, list | tuple | set) or id(value) in self._seen:
            return value
        import copy

        # The DAG's own object must keep its templates for the next run.
        other, self._seen = copy.copy(value), (*self._seen, id(value))
        self.fields(other, names)
        self._seen = self._seen[:-1]
        return other

    def _text(self, text: str) -> Any:
        dag = self.task.dag
        is_file = bool(self._endings) and text.endswith(tuple(self._endings))
        if not is_file:
            text = str(text)  # As Jinja does, so a member of a `(str, Enum)` becomes its name with its class's.
        if not (is_file or "{" in text or "\r" in text or self._is_native() or dag.jinja_environment_kwargs):
            return text[:-1] if text.endswith("\n") else text  # All that Jinja would do to it.
        from flownb.engine.templating import jinja

        self.used_jinja = True
        env = self.environment()
        return jinja.render(env, jinja.read_file(env, text) if is_file else text, self.context, dag.user_defined_macros)

    def _is_native(self) -> bool:
        return self.task.dag.render_template_as_native_obj if self._native is None else self._native

    def environment(self) -> Any:
        from flownb.engine.templating import jinja

        cache, key = self.context["ti"].run.cache, f"jinja {self._is_native()}"
        if key not in cache:
            cache[key] = jinja.environment(self.task.dag, self._is_native())
        return cache[key]


def preview(value: Any, name: str = "", depth: int = 6) -> Any:
    """A value as bounded JSON with no secrets in it. Those that its name gives away are masked in logs from now on."""
    if isinstance(value, str):
        if may_name_secret(name):
            remember_within(value, f"the argument {name}", name)
        return mask_value(value, name)[:_LONGEST_SHOWN]
    if value is None or type(value) in (bool, int, float):
        return value
    if depth and isinstance(value, dict | list | tuple) and len(value) <= 200:
        if isinstance(value, dict):
            return {
                mask(str(key)): preview(item, name_of_entry(value, key, name), depth - 1) for key, item in value.items()
            }
        return [preview(item, name, depth - 1) for item in value]
    if hasattr(type(value), "shape"):
        return f"<{type(value).__name__} {value.shape}>"
    if isinstance(value, Collection):
        return f"<{type(value).__name__} of {len(value)}>"
    return mask(repr(value))[:1000]
