"""What `expand` and `expand_kwargs` were given: how many instances that makes, and each one's arguments."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from flownb.model.errors import BadArgument
from flownb.model.params import Resolvable
from flownb.model.tasks import foreign
from flownb.model.tasks.xcom_arg import Lengths, XComArg, references, require_return_values

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator


class Expansion:
    """The input of a mapped task or group."""

    value: Any

    def length(self, lengths: Lengths) -> int | None:
        """The number of instances, or None while an output that decides it is not known."""
        raise NotImplementedError

    def arguments(self, index: int, context: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
        """One instance's arguments, and the names of those that came from tasks, which are not templates."""
        raise NotImplementedError

    def sources(self) -> list[BaseOperator]:
        """The tasks whose output is mapped over."""
        values = self.value.values() if isinstance(self.value, dict) else [self.value]
        return [task for value in values if isinstance(value, XComArg) for task in value.roots]


class Product(Expansion):
    """`expand(a=…, b=…)`: every combination, the last argument changing fastest."""

    def __init__(self, value: dict[str, Any]) -> None:
        value = foreign.converted(value)
        if not value:
            raise BadArgument("expand() needs an argument to map over, such as expand(day=days).")
        for name, items in value.items():
            if isinstance(items, str | bytes) or not isinstance(items, XComArg | Mapping | Sequence):
                raise BadArgument(
                    f"expand() maps over a list, a dict or a task's output, and {name} is {type(items).__name__}. "
                    "Wrap it in list(), or give an argument that every instance shares to partial()."
                )
        require_return_values(value)
        self.value = {
            name: list(items.items()) if isinstance(items, Mapping) else items for name, items in value.items()
        }

    def _sizes(self, lengths: Lengths) -> list[Any]:
        return [items.length(lengths) if isinstance(items, XComArg) else len(items) for items in self.value.values()]

    def length(self, lengths: Lengths) -> int | None:
        sizes = self._sizes(lengths)
        return None if None in sizes else math.prod(sizes)

    def arguments(self, index: int, context: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
        sizes = self._sizes(context["ti"].output_length)
        chosen, pulled = {}, set()
        for position, (name, items) in enumerate(self.value.items()):
            at = index // math.prod(sizes[position + 1 :]) % sizes[position]
            if isinstance(items, XComArg):
                chosen[name] = items.item(at, context)
                pulled.add(name)
            else:
                chosen[name] = items[at]
        return chosen, pulled


class Rows(Expansion):
    """`expand_kwargs([{…}, {…}])`: one instance for each dict."""

    def __init__(self, value: Any) -> None:
        value = foreign.converted(value)
        listed = isinstance(value, Sequence) and all(isinstance(row, XComArg | Mapping) for row in value)
        if not listed and not isinstance(value, XComArg):
            raise BadArgument(f"expand_kwargs() takes a list of dicts or a task's output, not {value!r:.80}.")
        require_return_values(value)
        self.value = value

    def length(self, lengths: Lengths) -> int | None:
        return self.value.length(lengths) if isinstance(self.value, XComArg) else len(self.value)

    def arguments(self, index: int, context: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
        row = self.value.item(index, context) if isinstance(self.value, XComArg) else self.value[index]
        row = row.resolve(context) if isinstance(row, XComArg) else row
        if not isinstance(row, Mapping):
            raise BadArgument(f"expand_kwargs() needs a dict for each instance, and item {index} is {row!r:.80}.")
        # Airflow renders these as templates even when a task produced them.
        return dict(row), set()


class GroupArgument(Resolvable):
    """An argument of a mapped group's function: this instance's item."""

    def __init__(self, expansion: Expansion, name: str) -> None:
        self.expansion = expansion
        self.name = name

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        return references(self.expansion.value)

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return self.expansion.arguments(context["ti"].map_index, context)[0][self.name]

    def __repr__(self) -> str:
        return f"GroupArgument({self.name!r})"
