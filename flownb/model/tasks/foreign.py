"""Objects of real Airflow's that reach our tasks and edges, as an installed library's operators and groups do."""

from collections.abc import Callable, Iterable
from typing import Any

from flownb.model import scope

#: Each gives a value with our objects in place of foreign ones. It is empty until a library imports real Airflow.
converters: list[Callable[[Any], Any]] = []
#: The package and the name of each function of a library that has made a DAG. Its name alone would not tell that.
dag_makers: set[tuple[str, str]] = set()


def converted(value: Any) -> Any:
    """`value`, with ours for each foreign object in it. With none in it, it is returned as it is."""
    for convert in converters:
        value = convert(value)
    return value


def dags_among(values: Iterable[Any]) -> Iterable[Any]:
    """A module's globals, with ours for each foreign DAG."""
    return (converted(each) if hasattr(type(each), "add_task") else each for each in values) if converters else values


def has_made_dag(path: str) -> bool:
    """Whether the function with this dotted path has made a DAG in this process."""
    return (path.partition(".")[0], path.rpartition(".")[2]) in dag_makers


def in_cell_or_file() -> bool:
    """Whether the code that is running is a cell's, or that of a file which flownb is loading."""
    return type(scope.listener.get()) is not scope.Listener
