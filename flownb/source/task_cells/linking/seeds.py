"""Has task cells draw the random numbers that the same plain cells would after a seed, or refuses them.

Plain cells draw one run of numbers from a shared generator, while each task's process would start it anew.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from flownb.source.task_cells.cell import makes_code
from flownb.source.task_cells.linking.above import Above
from flownb.source.task_cells.linking.sources import Sources
from flownb.source.task_cells.linking.tables import ONLY, Table
from flownb.source.task_cells.plain_code import PlainStatement
from flownb.source.task_cells.settings import random_calls

_GENERATORS = ("numpy.random", "random")


class _Stream(NamedTuple):
    """The numbers of one seed."""

    #: A task's id, or a statement.
    seeder: str | PlainStatement
    position: int
    #: The last task that has drawn from it.
    drawer: str | None = None


class Seeds:
    """Is given the task cells of one DAG in order."""

    def __init__(self, above: Above) -> None:
        self.above = above
        self._streams = Table[_Stream | None](above.tables, None)
        #: The plain statements that draw after a task has seeded or drawn, each with that task and the generator.
        self._misplaced = Table[tuple[str, str] | None](above.tables, None)
        self._position = Table(above.tables, -2)

    def follow_plain_cells(self, position: int) -> None:
        """Take in those between the last task and the one at this position."""
        for statement in self.above.plain.random_between(self._position.get(), position):
            for generator, calls in statement.random.items():
                stream = self._streams.get(generator)
                if any(calls):
                    self._streams.set(generator, _Stream(statement, statement.position))
                elif stream and isinstance(task := stream.drawer or stream.seeder, str):
                    self._misplaced.set(statement, (task, generator))
        self._position.set(ONLY, position)

    def is_unused(self, generator: str, seeder: str) -> bool:
        """Whether that task's seed is the latest, and no task has drawn from it."""
        stream = self._streams.get(generator)
        return stream is not None and stream.seeder == seeder and not stream.drawer

    def check(self, sources: Sources) -> None:
        cell = sources.cell
        if not (any(map(self._streams.get, _GENERATORS)) or re.search("seed|set_?state", sources.code_text)):
            return
        reached = [each for statements in sources.reached.values() for each in statements]
        for statement in reached:
            if misplaced := self._misplaced.get(statement):
                task_id, generator = misplaced
                sources.wiring.refuse(
                    f"Task {cell.task_id} uses the random numbers of {statement.where}, which go on from those of "
                    f"task {task_id}. Make that a task cell, or call {generator}.seed in it."
                )
        helpers = filter(makes_code, [each.node for each in reached] + [each.node for each in sources.wiring.repeated])
        for generator, calls in _calls(cell.tree.body, helpers, self.above.imports).items():
            stream = self._streams.get(generator)
            if stream and not calls[0]:
                self._go_on(sources, generator, stream)
            if stream := _Stream(cell.task_id, sources.position) if any(calls) else stream:
                self._streams.set(generator, stream._replace(drawer=None if calls[-1] else cell.task_id))

    def _go_on(self, sources: Sources, generator: str, stream: _Stream) -> None:
        """The task draws before it seeds."""
        plain, wiring, seeder = self.above.plain, sources.wiring, stream.seeder
        between, below = (
            [each for each in plain.random_between(*ends) if generator in each.random]
            for ends in ((stream.position, sources.position), (sources.position, float("inf")))
        )
        if isinstance(seeder, PlainStatement):  # In a kernel, all the statements of its cell have its position.
            between = between[between.index(seeder) + 1 :]
        if stream.drawer:
            other = f"after {stream.drawer} has"
        elif isinstance(seeder, str):
            other = f"after {between[0].where} has" if between else ""
        elif not between and _only_seeds(seeder) and not sources.changed_since(seeder.node, seeder):
            sources.repeat([seeder.node], seeder, "a seed")
            sources.link_all()
            other = ""
        else:  # It finds the generator as all the plain cells leave it.
            other = f"before {below[0].where} does" if below else ""
        if other:
            wiring.refuse(
                f"Task {wiring.cell.task_id} draws random numbers {other}, from the same seed. In a process of its own "
                f"it would get other numbers than it does in a notebook. Call {generator}.seed in "
                f"{wiring.cell.task_id} too, or give it a generator of its own."
            )


def _only_seeds(statement: PlainStatement) -> bool:
    return isinstance(statement.node, ast.Expr) and all(map(all, statement.random.values()))


def _calls(body: list[ast.stmt], helpers: Iterable[ast.stmt], imports: Mapping[str, str]) -> dict[str, list[bool]]:
    """As `random_calls`. A helper that seeds is taken to be called first."""
    own, in_helpers, found = random_calls(body, imports), random_calls(helpers, imports), {}
    for generator in _GENERATORS:
        calls = sorted(in_helpers.get(generator, []), reverse=True)
        found[generator] = [*calls, *own.get(generator, [])] if any(calls) else [*own.get(generator, []), *calls]
    return {generator: calls for generator, calls in found.items() if calls}
