"""What `partial` gives: an operator class and its shared arguments, ready for `expand`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from flownb.model.dialect import DIALECTS
from flownb.model.errors import BadArgument, suggest
from flownb.model.tasks import arguments
from flownb.model.tasks.expansion import Expansion, Product, Rows
from flownb.model.tasks.settings import SETTINGS

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator, MappedOperator

PLACE_ARGUMENTS = {"task_id", "dag", "task_group", "default_args"}
#: What is decided for a mapped task as a whole, so can't differ between its instances.
_SHARED = (SETTINGS - {"do_xcom_push", "multiple_outputs"}) | PLACE_ARGUMENTS


class OperatorPartial:
    """An operator class with the arguments that its mapped instances share."""

    def __init__(
        self, operator_class: type[BaseOperator], kwargs: dict[str, Any], result: type[MappedOperator]
    ) -> None:
        self._result = result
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
        return self._result(operator_class=self.operator_class, expansion=expansion, strict=strict, **self.kwargs)

    def _check_names(self, method: str, names: Iterable[str]) -> None:
        if getattr(self.operator_class, "takes_any_argument", False):
            return
        known = arguments.accepted_names(self.operator_class)
        for name in names:
            if name not in known and DIALECTS[2].renamed.get(name) not in SETTINGS:
                owner = f"{self.operator_class.__name__}.{method}()"
                raise BadArgument(f"{owner} has no argument {name!r}.{suggest(name, known)}")


def operator_class_of(task: BaseOperator) -> Any:
    """A task's class, or for a mapped task that of its instances."""
    return vars(task).get("operator_class", type(task))


def refuse_repeats(shared: Mapping[str, Any], mapped: Mapping[str, Any]) -> None:
    if both := sorted(shared.keys() & mapped.keys()):
        raise BadArgument(f"{both[0]!r} is given twice: as an argument that all instances share, and again. Keep one.")
