"""`XComArg`: a task's future output, as an argument of another task."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, overload

from flownb.model import strictness
from flownb.model.errors import BadArgument
from flownb.model.params import NOTSET, Resolvable
from flownb.model.tasks.links import TaskLike

if TYPE_CHECKING:
    from flownb.model.tasks.group import TaskGroup
    from flownb.model.tasks.operator import BaseOperator

RETURN_KEY = "return_value"
#: The XCom in which a branch or a short circuit records what it skipped.
SKIP_KEY = "skipmixin_key"
#: How many items each task's output has, by task id; None where that is not known.
Lengths = Callable[[str], int | None]


class LazySequence(Sequence[Any]):
    """Values that are fetched when read. As on Airflow it is no list: call `list()` on it to get one."""

    def __init__(self, length: int, item: Callable[[int], Any]) -> None:
        self._length = length
        self._item = item

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(self._length)[index]
        return self._item(chosen) if isinstance(chosen, int) else [self._item(i) for i in chosen]

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, range(self._length))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"LazyXComSequence([{self._length} item{'' if self._length == 1 else 's'}])"


class XComArg(TaskLike, Resolvable):
    """What calling a `@task` function returns. `XComArg(task)` is the same as `task.output`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(PlainXComArg if cls is XComArg else cls)

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        """Each task and key that this reads."""
        raise NotImplementedError

    def length(self, lengths: Lengths) -> int | None:
        """How many instances mapping over this makes."""
        raise NotImplementedError

    def item(self, index: int, context: Mapping[str, Any]) -> Any:
        """The value for one mapped instance, without reading the others."""
        raise NotImplementedError

    def resolve(self, context: Mapping[str, Any]) -> Any:
        length = self.length(context["ti"].output_length)
        if length is None:
            raise BadArgument(f"{self!r} needs each output it reads to be a list or a dict.")
        return LazySequence(length, lambda index: self.item(index, context))

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task, _ in self.iter_references()]

    def map(self, f: Callable[[Any], Any]) -> XComArg:
        """Transform each item in the task that reads it: `copy.expand(path=files.map(str.lower))`."""
        if hasattr(f, "override"):
            raise BadArgument("map() takes a plain function, not a @task. To run a task for each item, use expand().")
        return MapXComArg(self, f)

    def zip(self, *others: XComArg, fillvalue: Any = NOTSET) -> XComArg:
        """Pair items off: `send.expand(pair=names.zip(addresses))`."""
        return ZipXComArg([self, *others], fillvalue)

    def concat(self, *others: XComArg) -> XComArg:
        """One output's items after another's: `load.expand(path=old.concat(new))`."""
        strictness.require("XComArg.concat", "concat on a task's output")
        return ConcatXComArg([self, *others])


class PlainXComArg(XComArg):
    """One XCom of one task."""

    def __init__(self, operator: BaseOperator, key: str = RETURN_KEY) -> None:
        self._operator = operator
        self.key = key

    @property
    def operator(self) -> BaseOperator:
        """The task that has this id now: a cell that is run again replaces the task, not its readers."""
        first = self._operator
        return first._dag.task_dict.get(first.task_id, first) if first._dag else first

    @property
    def task_id(self) -> str:
        return self._operator.task_id

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        yield self.operator, self.key

    def _enclosing_group(self) -> TaskGroup | None:
        return self.operator._enclosing_group()

    def length(self, lengths: Lengths) -> int | None:
        return lengths(self.task_id)

    def item(self, index: int, context: Mapping[str, Any]) -> Any:
        return context["ti"].output_item(self.task_id, index)

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return context["ti"].output_of(self.operator, self.key)

    def __getitem__(self, key: str) -> PlainXComArg:
        if not isinstance(key, str):
            raise BadArgument(f"The output of {self.task_id} can be indexed only by an XCom's name, not by {key!r}.")
        return PlainXComArg(self._operator, key)

    def __iter__(self) -> NoReturn:
        raise BadArgument(
            f"The output of {self.task_id} exists only when the DAG runs, so it can't be looped over or unpacked "
            "here. Pass it to a task, or run a task for each item with .expand()."
        )

    def __repr__(self) -> str:
        return f"XComArg({self.operator!r}{'' if self.key == RETURN_KEY else f', {self.key!r}'})"

    def __str__(self) -> str:
        """A template that pulls the value, so that it can stand in an f-string."""
        where = f"task_ids='{self.task_id}', dag_id='{self._operator.dag_id}', key='{self.key}'"
        return f"{{{{ task_instance.xcom_pull({where}) }}}}"


class _Derived(XComArg):
    def __init__(self, args: list[XComArg]) -> None:
        self.args = args
        require_return_values(self)

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        for arg in self.args:
            yield from arg.iter_references()

    def length(self, lengths: Lengths) -> int | None:
        sizes = [arg.length(lengths) for arg in self.args]
        known = [size for size in sizes if size is not None]
        return self._combine(known) if len(known) == len(sizes) else None

    def _combine(self, sizes: list[int]) -> int:
        return sum(sizes)

    def _sizes(self, context: Mapping[str, Any]) -> Iterator[tuple[XComArg, int]]:
        return ((arg, arg.length(context["ti"].output_length) or 0) for arg in self.args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.args))})"


class MapXComArg(_Derived):
    def __init__(self, arg: XComArg, function: Callable[[Any], Any]) -> None:
        super().__init__([arg])
        self.function = function

    def item(self, index: int, context: Mapping[str, Any]) -> Any:
        return self.function(self.args[0].item(index, context))


class ZipXComArg(_Derived):
    def __init__(self, args: list[XComArg], fillvalue: Any) -> None:
        super().__init__(args)
        self.fillvalue = fillvalue

    def _combine(self, sizes: list[int]) -> int:
        return min(sizes) if self.fillvalue is NOTSET else max(sizes)

    def item(self, index: int, context: Mapping[str, Any]) -> Any:
        return tuple(arg.item(index, context) if index < size else self.fillvalue for arg, size in self._sizes(context))


class ConcatXComArg(_Derived):
    def item(self, index: int, context: Mapping[str, Any]) -> Any:
        for arg, size in self._sizes(context):
            if index < size:
                return arg.item(index, context)
            index -= size
        raise IndexError(index)


_CONTAINERS = (list, tuple, set, dict)
_SCALARS = (str, int, float)


def references(value: Any) -> Iterator[tuple[BaseOperator, str]]:
    """Each task and key that a value reads, however deep in lists and dicts."""
    if isinstance(value, Resolvable):
        yield from getattr(value, "iter_references", tuple)()
    elif isinstance(value, _CONTAINERS):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, _SCALARS):
                yield from references(item)


def referenced_tasks(value: Any) -> list[BaseOperator]:
    return [task for task, _ in references(value)]


def require_return_values(value: Any) -> None:
    for task, key in references(value):
        if key != RETURN_KEY:
            raise BadArgument(
                f"Airflow maps only over what a task returns, not over the XCom {key!r} of {task.task_id}. "
                "Add a task that returns that value."
            )
