"""The differences between the facts of a DAG and of its export, but for those that export makes on purpose."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from flownb import syntax_tree
from flownb.exporter.verify.snapshot import Fact
from flownb.model.tasks.settings import SETTINGS
from flownb.secrets import masking

# What a `%%task` cell has in common with the `@task` function that it becomes.
_OF_A_CELL = (SETTINGS - {"multiple_outputs"}) | {
    "upstream",
    "op_kwargs",
    "python_callable",
    "defaults",
    "bash_command",
}
#: These are often a docstring, whose spaces the formatter changes.
_PROSE = ("doc", "doc_md", "description", "tooltip")
#: A date or a time, or one that is written into a text.
_MOMENT = re.compile(r"^@.*|(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?")


class Difference(NamedTuple):
    path: tuple[str, ...]
    here: Fact
    there: Fact

    def __str__(self) -> str:
        place = " ".join(self.path).replace(" uses ", ": the value of ").replace("python_callable", "function")
        if self.path[-1] == "code":
            return f"{place.removesuffix(' code')} has other code in the file"
        return masking.mask(f"{place} is {_shown(self.here)} here, and {_shown(self.there)} in the file")


def _shown(fact: Fact) -> str:
    if isinstance(fact, dict):
        return "present"
    text = "missing" if fact is None else repr(fact[1:]) if fact[:1] == "'" else fact.removeprefix("@")
    return text if len(text) <= 100 else f"{text[:100]}…"


@dataclass
class Comparison:
    rewritten: Collection[str]
    """The functions whose code export changed."""
    task_cells: Collection[str]
    unsettled: Collection[str]
    """The globals that tasks change as they run."""
    reads_clock: bool

    def differences(self, here: Fact, there: Fact, path: tuple[str, ...] = ()) -> Iterator[Difference]:
        if here == there:
            return
        if not (isinstance(here, dict) and isinstance(there, dict)):
            moving = self.reads_clock and _MOMENT.sub("", str(here)) == _MOMENT.sub("", str(there))
            documented = path[-1] == "doc_md" and here in (None, "None")
            reflowed = path[-1] in _PROSE and str(here)[1:].split() == str(there)[1:].split()
            if not (moving or documented or reflowed):
                yield Difference(path, here, there)
            return
        for key in self._keys(here, there, path):
            yield from self.differences(here.get(key), there.get(key), (*path, key))

    def _keys(self, here: dict[str, Fact], there: dict[str, Fact], path: tuple[str, ...]) -> list[str]:
        keys = list(here | there)
        if path[-1:] == ("uses",):
            return [key for key in keys if key in here and key in there and key not in self.unsettled]
        if path[1:2] == ("task",) and len(path) == 3 and path[2] in self.task_cells:
            return [key for key in keys if key in _OF_A_CELL]
        if "def" in here and (here["def"] in self.rewritten or (len(path) == 4 and path[2] in self.task_cells)):
            return ["uses"]
        return keys


def rewritten_functions(before: ast.Module, after: ast.Module) -> set[str]:
    """The names of the functions that are not in both."""

    def functions(tree: ast.Module) -> set[tuple[str, str]]:
        return {
            (getattr(node, "name", "<lambda>"), ast.dump(ast.Tuple([node.args, node.body])))  # type: ignore[list-item]
            for node in syntax_tree.walk(tree)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        }

    return {name for name, _ in functions(before) - functions(after)}
