"""Carries library settings and seeds from each task cell to those below it, or refuses where that can't be done."""

from __future__ import annotations

import ast
import re

from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.plain_code import CONSOLE, SETTINGS
from flownb.source.task_cells.settings import PLOTS, Setting, random_calls, settings_of
from flownb.source.task_cells.sources import Above, Sources
from flownb.source.task_cells.task import Wiring
from flownb.source.tracer.known_calls import PLOTTING

#: Code whose result, and not only its log, depends on how tables and figures look.
_KEEPS_LOOKS = re.compile(r"\b(to_(string|html|latex|markdown)|savefig|array2string)\b|= *(repr|str)\(")


class CarriedSettings:
    """Is given the task cells of one DAG in order."""

    def __init__(self, above: Above) -> None:
        self.above = above
        self.settings: list[tuple[Setting, TaskCell]] = []
        #: `import a.b` of the tasks so far, by the package.
        self.submodules: dict[str, set[str]] = {}
        #: For each generator of random numbers: the position of its latest seed, and the task that has drawn since.
        self.seeds: dict[str, tuple[int, str | None]] = {}

    def repeat(self, sources: Sources) -> list[tuple[Setting, TaskCell]]:
        """Have a task repeat those of the earlier tasks. Gives those that it can't."""
        unrepeated = []
        for setting, maker in self.settings:
            if setting.library in PLOTTING and not PLOTS.search(sources.code_text):
                continue
            if setting.generator and not self._takes_seed(sources, setting, maker):
                continue
            if setting.can_be_repeated and not any(sources.changed_since(each, maker) for each in setting.statements):
                sources.repeat(setting.statements, maker, "a setting")
            else:
                unrepeated.append((setting, maker))
        return unrepeated

    def check(self, sources: Sources, unrepeated: list[tuple[Setting, TaskCell]]) -> None:
        """Once a task's names are linked, refuse it if it would find its libraries otherwise than its cell does."""
        self._check_unrepeated(sources, unrepeated)
        self._repeat_submodules(sources.wiring)
        self._check_seeds(sources)
        self._check_later_settings(sources)

    def take_from(self, sources: Sources) -> None:
        """Keep the settings that a task makes, for those below it."""
        cell, wiring, above = sources.cell, sources.wiring, self.above
        settings = [] if cell.line.conn else list(settings_of(cell, above.imports, sources.function_named))
        self.settings += [(each, cell) for each in settings]
        wiring.makes_settings = bool(settings)

    def _takes_seed(self, sources: Sources, setting: Setting, maker: TaskCell) -> bool:
        """Only the latest seed counts, until a task draws from it."""
        latest = next(each for each in reversed(self.settings) if each[0].generator == setting.generator)
        position, drawer = self.seeds.get(setting.generator or "", (CONSOLE, None))
        seeds = (
            each
            for statement in self.above.plain.settings
            for each in statement.settings
            if position < statement.position < sources.position
        )
        is_reseeded = any(each.generator == setting.generator for each in seeds)
        return latest == (setting, maker) and position == self.above.position(maker) and not (drawer or is_reseeded)

    def _check_unrepeated(self, sources: Sources, unrepeated: list[tuple[Setting, TaskCell]]) -> None:
        for setting, maker in unrepeated:
            is_only_looks = setting.is_for_looks and not _KEEPS_LOOKS.search(sources.code_text)
            if not (setting.generator or is_only_looks) and self._relies_on(sources, setting):
                line = ast.unparse(setting.statements[-1]).partition("\n")[0]
                sources.wiring.refuse(
                    f"Task {maker.task_id} sets {setting.origin} in `{line}`, and {sources.cell.task_id} would run "
                    "without that, in a process of its own. Give the setting a line of its own at the top level of "
                    "the cell, with values that don't change afterwards."
                )

    def _check_later_settings(self, sources: Sources) -> None:
        """A plain cell's setting holds for every task, while in a notebook it does not hold for the cells above it."""
        sources.wiring.consulted.add(SETTINGS)
        # A file lists such lines with the others that wait for a mark. Below a kernel's last task, a cell may be a
        # new one that stands anywhere, or a change by hand.
        for statement in self.above.plain.settings if self.above.plain.is_kernel else ():
            if sources.position < statement.position < self.above.last_position and not statement.is_kept:
                for setting in statement.settings:
                    if self._would_notice(sources, setting):
                        sources.wiring.refuse(
                            f"{statement.where} sets {setting.origin} below task {sources.cell.task_id}, which would "
                            "get that setting too. Move the line into the first task that needs it, or mark it "
                            "`# flownb: keep` to apply it to all tasks."
                        )

    def _would_notice(self, sources: Sources, setting: Setting) -> bool:
        if setting.generator:
            return self.seeds.get(setting.generator, (0, None))[1] == sources.cell.task_id
        if setting.only_adds or (setting.is_for_looks and not _KEEPS_LOOKS.search(sources.code_text)):
            return False
        return self._relies_on(sources, setting)

    def _relies_on(self, sources: Sources, setting: Setting) -> bool:
        text, imports = sources.code_text, self.above.imports
        if setting.origin.startswith("os.environ") and setting.key:
            return setting.key in text
        if setting.library in PLOTTING:
            return PLOTS.search(text) is not None
        if setting.origin == "sys.path":
            return True
        if setting.library in ("pandas", "numpy") and sources.wiring.inputs:  # Their objects are used without them.
            return True
        return any(imports.get(name, "").partition(".")[0] == setting.library for name in re.findall(r"\w+", text))

    def _repeat_submodules(self, wiring: Wiring) -> None:
        """`import xml.dom` makes `xml.dom` work wherever `xml` does."""
        cell = wiring.cell
        for package in self.submodules.keys() & (cell.names.reads | cell.names.bound | wiring.consulted):
            text = "\n".join([cell.body, *(ast.unparse(each.node) for each in wiring.repeated)])
            if used := {f"import {module}" for module in self.submodules[package] if module in text}:
                wiring.imports |= {each for each in used if each not in cell.body}
                wiring.outside.discard(package)
                wiring.borrowed.discard(package)
        for node in cell.tree.body:
            for alias in node.names if isinstance(node, ast.Import) else ():
                if "." in alias.name and not alias.asname:
                    self.submodules.setdefault(alias.name.partition(".")[0], set()).add(alias.name)

    def _check_seeds(self, sources: Sources) -> None:
        """After one seed, plain cells draw one run of numbers, while each task would start it from the beginning."""
        cell, imports, plain = sources.cell, self.above.imports, self.above.plain
        for statement in plain.settings:
            for generator in filter(None, (setting.generator for setting in statement.settings)):
                if self.seeds.get(generator, (CONSOLE - 1,))[0] < statement.position < sources.position:
                    self.seeds[generator] = statement.position, None
        if not (self.seeds or re.search("seed|set_?state", sources.code_text)):
            return
        reached = (each.node for statements in sources.reached.values() for each in statements)
        helpers = [
            node for node in (*reached, *(each.node for each in sources.wiring.repeated)) if hasattr(node, "name")
        ]
        own, in_helpers = random_calls(cell.tree.body, imports), random_calls(helpers, imports)
        for generator in own.keys() | in_helpers.keys():
            calls = sorted(in_helpers.get(generator, []), reverse=True)
            calls = [*calls, *own.get(generator, [])] if any(calls) else [*own.get(generator, []), *calls]
            position, drawer = self.seeds.get(generator, (None, None))
            if drawer and not calls[0]:
                sources.wiring.refuse(
                    f"Task {cell.task_id} draws random numbers after {drawer} has, from the same seed. In a process of "
                    f"its own it would get other numbers than it does in a notebook. Call {generator}.seed in "
                    f"{cell.task_id} too, or give it a generator of its own."
                )
            if (position := sources.position if any(calls) else position) is not None:
                self.seeds[generator] = position, None if calls[-1] else cell.task_id
