"""The tasks that a notebook's sections become."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import count

from flownb.model.errors import FlownbError
from flownb.source.magic_lines import TaskLine
from flownb.source.task_cells import wiring
from flownb.splitter import joins, placement
from flownb.splitter.sections import Block, Section, name_for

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
    #: Code to add above and below its own: earlier settings, and the state of random generators.
    opening: list[str] = field(default_factory=list)
    closing: list[str] = field(default_factory=list)

    @property
    def blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.task_blocks]


def plan(sections: Sequence[Section], obstacle: joins.Obstacle, taken: Collection[str]) -> list[Task]:
    """`taken` are the names that the notebook uses."""
    in_tasks = set().union(*(block.names.bound for section in sections for block in section.task_blocks))

    def repeatable(block: Block) -> bool:
        # Made a second time in one process, a step to another folder would go further.
        return placement.is_setting(block) and not block.reads & in_tasks and "os.chdir" not in block.facts.settings

    found, changes = joins.through_variables(sections, obstacle)
    tasks = _grouped(sections, [*found, *joins.through_process(sections, repeatable), *joins.through_files(sections)])
    _name(tasks)
    task_of = {section.number: task for task in tasks for section in task.sections}
    for change in changes:
        task = task_of[change.section]
        if task is not task_of[change.reader]:
            task.out |= {change.name}.difference(*(block.names.assigned for block in task.blocks))
    settings: list[str] = []
    for task in tasks:
        task.opening += ["# Settings of earlier sections.", *settings] if settings else []
        settings += [block.python.strip() for block in task.blocks if repeatable(block)]
    for generator in _GENERATORS:
        _hand_on_random_state(tasks, generator, taken)
    _order(tasks)
    return tasks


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


def _order(tasks: list[Task]) -> None:
    """Keep the notebook's order where no variable does: a task that may act on the world follows all those above it,
    whose checks may stop it, and one that reads from the world follows the last that acted."""
    wirings = _wire(tasks)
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
    # `--after` also prefers that task's variables, so the tasks that they should come from are named last.
    position_of = {task.task_id: position for position, task in enumerate(tasks)}
    rewired = _wire(tasks)
    for task in tasks:
        if rewired[task.task_id].inputs != (inputs := wirings[task.task_id].inputs):
            task.after = sorted({*task.after, *inputs.values()}, key=position_of.__getitem__)


def _wire(tasks: list[Task]) -> dict[str, wiring.Wiring]:
    cells = []
    for task in tasks:
        line = TaskLine(task.task_id, after=tuple(task.after), out=tuple(sorted(task.out)))
        code = [*task.opening, *(block.python for block in task.blocks), *task.closing]
        try:
            cells.append(wiring.read_cell(line, "\n".join(code)))
        except FlownbError as error:
            culprits = (block for block in task.blocks if block.names.declared_global or block.names.function_only)
            raise FlownbError(f"{next(culprits, task.blocks[0]).where}: {error}") from None
    return wiring.wire(cells)
