"""Mapped tasks: `partial`, `expand`, and the ordinary operator that each instance becomes."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from flownb.model import arguments
from flownb.model.dialect import DIALECTS
from flownb.model.errors import BadArgument, Unsupported, suggest
from flownb.model.expansion import Expansion, Product, Rows
from flownb.model.operator import SETTINGS, BaseOperator

_PLACE = {"task_id", "dag", "task_group", "default_args"}
#: What is decided for a mapped task as a whole, so can't differ between its instances.
_SHARED = (SETTINGS - {"do_xcom_push", "multiple_outputs"}) | _PLACE


class OperatorPartial:
    """An operator class with the arguments that its mapped instances share."""

    def __init__(self, operator_class: type[BaseOperator], kwargs: dict[str, Any]) -> None:
        self.operator_class = operator_class
        self.kwargs = kwargs
        self._check_names("partial", kwargs)

    def expand(self, **mapped: Any) -> MappedOperator:
        """One instance for each combination of the items: `.expand(bash_command=["date", "uptime"])`."""
        self._check_names("expand", mapped)
        if reserved := sorted(_SHARED.intersection(mapped)):
            raise BadArgument(f"expand() can't vary {reserved[0]}: Airflow sets it for all instances. Use partial().")
        refuse_repeats(self.kwargs, mapped)
        return self._mapped(Product(mapped), strict=False)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> MappedOperator:
        """One instance for each dict: `.expand_kwargs([{"bash_command": "date"}, {"bash_command": "uptime"}])`."""
        return self._mapped(Rows(kwargs), strict)

    def _mapped(self, expansion: Expansion, strict: bool) -> MappedOperator:
        return MappedOperator(operator_class=self.operator_class, expansion=expansion, strict=strict, **self.kwargs)

    def _check_names(self, method: str, names: Iterable[str]) -> None:
        if getattr(self.operator_class, "takes_any_argument", False):
            return
        known = arguments.accepted_names(self.operator_class)
        for name in names:
            if name not in known and DIALECTS[2].renamed.get(name) not in SETTINGS:
                owner = f"{self.operator_class.__name__}.{method}()"
                raise BadArgument(f"{owner} has no argument {name!r}.{suggest(name, known)}")


def refuse_repeats(shared: Mapping[str, Any], mapped: Mapping[str, Any]) -> None:
    if both := sorted(shared.keys() & mapped.keys()):
        raise BadArgument(f"{both[0]!r} is given twice: as an argument that all instances share, and again. Keep one.")


class MappedOperator(BaseOperator):
    """A task that runs once for each item. `into` names the dict argument that takes the items, if one does."""

    is_mapped = True

    def __init__(
        self,
        *,
        operator_class: type[BaseOperator],
        expansion: Expansion,
        strict: bool = False,
        into: str | None = None,
        **kwargs: Any,
    ) -> None:
        place = self._place
        if place.group and place.group.mapped_group:
            raise Unsupported(
                f"{kwargs.get('task_id')} is mapped inside the mapped group {place.group.mapped_group.group_id}, "
                "which Airflow can't run. Map the group over all the combinations, or loop inside the task."
            )
        self.operator_class = operator_class
        self.expansion = expansion
        self.strict = strict
        self.into = into
        self.partial_kwargs = {name: value for name, value in kwargs.items() if name not in _PLACE}
        self.default_args = kwargs.get("default_args")
        shared = {*SETTINGS, *_PLACE, "params", *DIALECTS[2].renamed}
        super().__init__(**{name: value for name, value in kwargs.items() if name in shared})
        if self.trigger_rule == "always" and expansion.sources():
            raise BadArgument(f"{self.task_id} maps over a task's output, so its trigger rule can't be 'always'.")
        self._follow(expansion.value)
        is_opaque = getattr(operator_class, "takes_any_argument", False)
        self._follow([value for name, value in kwargs.items() if is_opaque or name in operator_class.template_fields])

    @property
    def task_type(self) -> str:
        return self.__dict__.get("operator_class", MappedOperator).__name__  # type: ignore[no-any-return]

    @property
    def operator_name(self) -> str:
        return self.operator_class.custom_operator_name or self.task_type

    def unmap(self, mapped: Mapping[str, Any]) -> BaseOperator:
        """The ordinary operator for one instance's arguments. It shares this task's id and place."""
        kwargs = dict(self.partial_kwargs)
        shared = (kwargs.get(self.into) or {}) if self.into else kwargs
        if self.strict:
            refuse_repeats(shared, mapped)
        kwargs.update({self.into: {**shared, **mapped}} if self.into else mapped)
        if self.into and isinstance(self.expansion, Rows):
            inspect.signature(kwargs["python_callable"]).bind_partial(**mapped)  # A key it does not take is an error.
        task = object.__new__(self.operator_class)
        here = {"dag": self.dag, "task_group": self.task_group, "default_args": self.default_args}
        task.__dict__["_fixed_place"] = arguments.place_for(here)
        task.__init__(task_id=self.task_id, **kwargs)  # type: ignore[misc]
        # Settings may have been changed since `partial`, by assignment or by `as_teardown`.
        late = (SETTINGS | {"is_setup", "is_teardown", "_label", "_params"}).intersection(self.__dict__)
        task.__dict__.update({name: self.__dict__[name] for name in late.difference(mapped)})
        return task
