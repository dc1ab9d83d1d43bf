"""Carries library settings and seeds from each task cell to those below it, or refuses where that can't be done."""

from __future__ import annotations

import ast
import re

from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.linking.above import Above
from flownb.source.task_cells.linking.seeds import Seeds
from flownb.source.task_cells.linking.sources import Sources
from flownb.source.task_cells.linking.tables import ONLY, Table
from flownb.source.task_cells.plain_code import SETTINGS
from flownb.source.task_cells.settings import DUCKDB_TABLE, PLOTS, Setting, settings_of
from flownb.source.task_cells.task import Wiring
from flownb.source.tracer.known_calls import PLOTTING

#: Code whose result, and not only its log, depends on how tables and figures look.
_KEEPS_LOOKS = re.compile(r"\b(to_(string|html|latex|markdown)|savefig|array2string)\b|= *(repr|str)\(")
_OWN_LINE = "Give the setting a line of its own at the top level of the cell, with values that don't change afterwards."
_AS_FRAME = "Hand the rows on as a DataFrame, which SQL can name too, or join the cells with --append."


class CarriedSettings:
    """Is given the task cells of one DAG in order."""

    def __init__(self, above: Above) -> None:
        self.above = above
        self.settings = Table[list[tuple[Setting, TaskCell]]](above.tables, [])
        #: `import a.b` of the tasks so far, by the package.
        self.submodules = Table[dict[str, set[str]]](above.tables, {})
        self.seeds = Seeds(above)

    def repeat(self, sources: Sources) -> list[tuple[Setting, TaskCell]]:
        """Have a task repeat those of the earlier tasks. Gives those that it can't."""
        unrepeated = []
        self.seeds.follow_plain_cells(sources.position)
        for setting, maker in self.settings.get():
            if setting.library in PLOTTING and not PLOTS.search(sources.code_text):
                continue
            if setting.generator and not self._takes_seed(setting, maker):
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
        self.seeds.check(sources)
        self._check_later_settings(sources)

    def take_from(self, sources: Sources) -> None:
        """Keep the settings that a task makes, for those below it."""
        cell, imports = sources.cell, self.above.imports
        if cell.line.conn:
            return
        if settings := sources.remembered("settings", imports, lambda ask: list(settings_of(cell, imports, ask))):
            self.settings.set(ONLY, [*self.settings.get(), *((each, cell) for each in settings)])

    def _takes_seed(self, setting: Setting, maker: TaskCell) -> bool:
        """Only the latest seed counts, until a task draws from it."""
        latest = next(each for each in reversed(self.settings.get()) if each[0].generator == setting.generator)
        return latest == (setting, maker) and self.seeds.is_unused(setting.generator or "", maker.task_id)

    def _check_unrepeated(self, sources: Sources, unrepeated: list[tuple[Setting, TaskCell]]) -> None:
        for setting, maker in unrepeated:
            is_only_looks = setting.is_for_looks and not _KEEPS_LOOKS.search(sources.code_text)
            if not (setting.generator or is_only_looks) and self._relies_on(sources, setting):
                line = ast.unparse(setting.statements[-1]).partition("\n")[0]
                what, advice = f"sets {setting.origin}", _OWN_LINE
                if setting.origin == DUCKDB_TABLE:
                    what, advice = f"writes {setting.key} in DuckDB's memory", _AS_FRAME
                sources.wiring.refuse(
                    f"Task {maker.task_id} {what} in `{line}`, and {sources.cell.task_id} would run without that, in "
                    f"a process of its own. {advice}"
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
        if (
            setting.generator
            or setting.only_adds
            or (setting.is_for_looks and not _KEEPS_LOOKS.search(sources.code_text))
        ):
            return False
        return self._relies_on(sources, setting)

    def _relies_on(self, sources: Sources, setting: Setting) -> bool:
        text, imports = sources.code_text, self.above.imports
        if setting.origin.startswith(("os.environ", DUCKDB_TABLE)) and setting.key:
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
        cell, known = wiring.cell, self.submodules.get()
        for package in known.keys() & (cell.names.reads | cell.names.bound | wiring.consulted):
            text = "\n".join([cell.body, *(ast.unparse(each.node) for each in wiring.repeated)])
            if used := {f"import {module}" for module in known[package] if module in text}:
                wiring.imports |= {each for each in used if each not in cell.body}
                wiring.outside.discard(package)
                wiring.borrowed.discard(package)
        for node in cell.tree.body:
            for alias in node.names if isinstance(node, ast.Import) else ():
                if "." in alias.name and not alias.asname:
                    package = alias.name.partition(".")[0]
                    known = known | {package: {*known.get(package, ()), alias.name}}
                    self.submodules.set(ONLY, known)
