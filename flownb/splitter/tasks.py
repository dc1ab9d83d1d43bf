"""The tasks that a notebook's sections become."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice

from flownb import collector
from flownb.model.errors import FlownbError
from flownb.source.magic_lines import TaskLine
from flownb.source.scopes import analyse
from flownb.source.statements import Statement
from flownb.source.task_cells.cell import read_cell
from flownb.source.task_cells.linking.wiring import wire
from flownb.source.task_cells.plain_code import plain_code
from flownb.source.task_cells.task import Wiring
from flownb.splitter import joins, placement
from flownb.splitter.sections import Block, Section, name_for

Wirings = dict[str, Wiring]
# For each shared generator: its import, its module, and the functions that get and set its state.
_GENERATORS = {
    "numpy": ("import numpy", "numpy.random", "get_state", "set_state"),
    "random": ("import random", "random", "getstate", "setstate"),
}


@dataclass(eq=False)
class Task:
    sections: list[Section]
    task_id: str = ""
    #: Why it has several sections.
    reasons: list[str] = field(default_factory=list)
    #: The variables that it changes in place and must hand on.
    out: set[str] = field(default_factory=set)
    after: list[str] = field(default_factory=list)
    #: Code to add above and below its own, to take over and hand on the state of random generators.
    opening: list[str] = field(default_factory=list)
    closing: list[str] = field(default_factory=list)

    @property
    def blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.task_blocks]


@collector.paused()
def plan(sections: Sequence[Section], obstacle: joins.Obstacle, taken: Collection[str]) -> list[Task]:
    """`taken` are the names that the notebook uses."""
    found, changes = joins.through_variables(sections, obstacle)
    found += [*joins.through_process(sections), *joins.through_files(sections)]
    while True:
        tasks = _grouped(sections, found)
        _name(tasks)
        for generator in _GENERATORS:
            _hand_on_random_state(tasks, generator, taken)
        more = _hand_on_changes(tasks, changes, _wire(sections, tasks))
        wirings = _wire(sections, tasks)
        if not (more := more or list(islice(_joins_for_wiring(tasks, wirings, obstacle), 1))):
            _order(tasks, wirings)
            _keep_inputs(tasks, wirings, _wire(sections, tasks))
            return tasks
        found += more


def _grouped(sections: Sequence[Section], found: list[joins.Join]) -> list[Task]:
    starting: dict[int, list[joins.Join]] = {}
    for join in (join for join in found if join.first < join.last):
        starting.setdefault(join.first, []).append(join)
    tasks: list[Task] = []
    reach = -1
    for section in (section for section in sections if section.task_blocks):
        if section.number > reach:
            tasks.append(Task([]))
        task = tasks[-1]
        task.sections.append(section)
        for join in sorted(starting.get(section.number, ()), key=lambda join: -join.last):
            if join.last > reach:  # One that is inside another explains nothing more.
                reach = join.last
                task.reasons += [join.reason] * (join.reason not in task.reasons)
    return tasks


def _name(tasks: list[Task]) -> None:
    used: set[str] = set()
    for number, task in enumerate(tasks, 1):
        named = (
            name_for(section.heading)
            for section in task.sections
            if not all(map(placement.only_seeds, section.task_blocks))
        )
        task.task_id = unused_name(next(filter(None, named), f"section_{number}"), used)
        used.add(task.task_id)


def unused_name(name: str, taken: Collection[str]) -> str:
    return name if name not in taken else next(each for n in count(2) if (each := f"{name}_{n}") not in taken)


def _hand_on_changes(tasks: list[Task], changes: list[joins.Change], wirings: Wirings) -> list[joins.Join]:
    """Add `--out` for each change that flownb doesn't see by itself. That takes a variable which the task names."""
    task_of = {section.number: task for task in tasks for section in task.sections}
    needed = []
    for name, changer, reader in changes:
        task = task_of[changer]
        wiring = wirings[task.task_id]
        if task is not task_of[reader] and name not in wiring.produced:
            if name in wiring.cell.names.reads:
                task.out.add(name)
            else:
                needed.append(joins.Join(changer, reader, f"a function changes {name} in place"))
    return needed


def _hand_on_random_state(tasks: list[Task], generator: str, taken: Collection[str]) -> None:
    """Once a shared generator is seeded, each task that may draw from it goes on from where the last one stopped."""
    statement, module, getter, setter = _GENERATORS[generator]
    variable = unused_name(f"{generator}_state".replace("numpy", "numpy_random"), taken)
    package = module.partition(".")[0]
    if package in taken:  # Perhaps as `from numpy import random`.
        alias = unused_name(f"{package}_module", taken)
        statement, module = f"{statement} as {alias}", module.replace(package, alias, 1)
    last: Task | None = None
    for task in tasks:
        seeds = [seeds for block in task.blocks for name, seeds in block.facts.random if name == generator]
        if last and seeds and not seeds[0]:
            last.closing += [
                "# The next task goes on with these random numbers.",
                statement,
                f"{variable} = {module}.{getter}()",
            ]
            task.opening += [
                "# Go on with the random numbers of the task before.",
                statement,
                f"{module}.{setter}({variable})",
            ]
        if any(seeds) or (last and seeds):
            last = task


def _joins_for_wiring(tasks: list[Task], wirings: Wirings, obstacle: joins.Obstacle) -> Iterator[joins.Join]:
    """What flownb will make of the task cells has the last word: join those that it would refuse, or fail to link."""
    last_section = {task.task_id: task.sections[-1].number for task in tasks}
    added = {name for task in tasks for line in task.closing for name in analyse(ast.parse(line).body).assigned}
    for position, task in enumerate(tasks):
        wiring, first = wirings[task.task_id], task.sections[0]
        if wiring.refusal and not position:
            raise FlownbError(f"{task.blocks[0].where}: {wiring.refusal}")
        if wiring.refusal:
            reason = wiring.refusal.partition(". ")[0].removesuffix(".")
            yield joins.Join(
                tasks[position - 1].sections[-1].number, first.number, f"they would be refused apart: {reason}"
            )
        for name in sorted(wiring.inputs.keys() - added):
            reader = next((section for section in task.sections if name in section.reads), first)
            if found := obstacle(name, reader):
                yield joins.Join(last_section[wiring.inputs[name]], first.number, found)


def _order(tasks: list[Task], wirings: Wirings) -> None:
    """Keep the notebook's order where no variable does: a task that may act on the world follows all those above it,
    whose checks may stop it, and one that reads from the world follows the last that acted."""
    ancestors: dict[str, set[str]] = {}
    last_actor: list[Task] = []
    for position, task in enumerate(tasks):
        uses = [use for block in task.blocks for use in block.facts.files]
        acts = any(use.writes for use in uses)
        above = set().union(*({source, *ancestors[source]} for source in wirings[task.task_id].inputs.values()))
        for earlier in reversed(tasks[:position] if acts else last_actor if uses else []):
            if earlier.task_id not in above:
                task.after.insert(0, earlier.task_id)
                above |= {earlier.task_id, *ancestors[earlier.task_id]}
        ancestors[task.task_id] = above
        last_actor = [task] if acts else last_actor


def _keep_inputs(tasks: list[Task], before: Wirings, after: Wirings) -> None:
    """`--after` also prefers that task's variables. Where that changes one, the later tasks are named too."""
    position_of = {task.task_id: position for position, task in enumerate(tasks)}
    for task in tasks:
        old, new = before[task.task_id], after[task.task_id]
        if _sources(old) != _sources(new):
            start = min(map(position_of.__getitem__, task.after), default=len(tasks))
            task.after = [earlier.task_id for earlier in tasks[start : position_of[task.task_id]]]


def _sources(wiring: Wiring) -> object:
    return wiring.inputs, wiring.imports, [ast.dump(each.node) for each in wiring.repeated]


def _wire(sections: Sequence[Section], tasks: list[Task]) -> Wirings:
    """Link the tasks as flownb will. The plain cells count as above them all, since their names have one value."""
    plain = [block for section in sections for block in section.blocks if not block.in_task]
    code = plain_code(
        enumerate(Statement(block.python, node, block.cell, block.line) for block in plain for node in block.nodes)
    )
    cells = []
    for task in tasks:
        line = TaskLine(task.task_id, after=tuple(task.after), out=tuple(sorted(task.out)))
        try:
            cells.append(
                read_cell(line, "\n".join([*task.opening, *(block.python for block in task.blocks), *task.closing]))
            )
        except FlownbError as error:
            culprits = (block for block in task.blocks if block.names.declared_global or block.names.function_only)
            raise FlownbError(f"{next(culprits, task.blocks[0]).cell.where()}: {error}") from None
    code.positions = {cell: position for position, cell in enumerate(cells, sum(len(block.nodes) for block in plain))}
    return wire(cells, {name for block in plain for name in block.names.bound}, code)
