"""Which blocks stay in plain cells, where every task sees them: imports, set-up, and shared helpers and constants."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Sequence

from flownb import syntax_tree
from flownb.model.errors import FlownbError
from flownb.source.task_cells.linking.sources import COMMON_CONTEXT_NAMES, CONTEXT_NAMES
from flownb.splitter.inference import libraries
from flownb.splitter.inference.values import Kind, Scope
from flownb.splitter.sections import SKIP_HINT, Block, Section
from flownb.syntax_tree import imported_names

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_DYNAMIC = {"exec", "globals", "locals", "get_ipython"}
_GIVEN = {*vars(builtins), "display"} - {"_", *_DYNAMIC}


def refuse_hidden_names(sections: Sequence[Section]) -> None:
    """Every variable that the code uses must be in sight, and set by a cell above."""
    blocks = [block for section in sections for block in section.blocks]
    anywhere = set().union(*(block.names.bound | block.names.declared_global for block in blocks))
    above: set[str] = set()
    for block in blocks:
        if hidden := sorted((block.names.reads & _DYNAMIC) - anywhere):
            raise FlownbError(
                f"{block.where} uses {hidden[0]}(), which hides the variables that it needs. "
                f"Name them in the code. {SKIP_HINT}"
            )
        above |= block.names.declared_global | (
            block.names.bound if hasattr(block.nodes and block.nodes[0], "body") else set()
        )
        certain = _read_unguarded(block)
        if "*" not in above and (missing := sorted(certain - above - _GIVEN)):
            raise FlownbError(
                f"{block.where} uses {missing[0]}, which no cell above it sets. "
                f"The notebook must run from top to bottom. {SKIP_HINT}"
            )
        above |= block.names.bound


def _read_unguarded(block: Block) -> set[str]:
    """The variables that a block reads at once, by name rather than in a text, with no `except` to catch a miss."""
    nodes = [
        node for statement in block.nodes if not isinstance(statement, ast.Try) for node in syntax_tree.walk(statement)
    ]
    return block.names.immediate & {node.id for node in nodes if isinstance(node, ast.Name)}


def place(sections: Sequence[Section], values: Scope) -> None:
    """Set each block's `in_task`. `values` are the variables at the notebook's end."""
    placer = _Placer(sections, values)
    for section in sections:
        for block in section.blocks:
            block.in_task = bool(block.nodes) and block not in placer.plain
            if block.in_task and "*" in block.names.bound:
                raise FlownbError(
                    f"{block.where} has `import *` below other code. Move it to the top, or name the imports."
                )


class _Placer:
    def __init__(self, sections: Sequence[Section], values: Scope) -> None:
        self._values = values
        self._section = {block: section for section in sections for block in section.blocks if block.nodes}
        self._binders: dict[str, list[Block]] = defaultdict(list)
        self._readers: dict[str, set[Section]] = defaultdict(set)
        self._varying = {*CONTEXT_NAMES, *COMMON_CONTEXT_NAMES}
        for block, section in self._section.items():
            for name in block.names.bound:
                self._binders[name].append(block)
            for name in block.reads:
                self._readers[name].add(section)
            self._varying |= block.facts.changes.keys() | block.names.declared_global
        for name, binders in self._binders.items():
            if len({_imports(block).get(name, block) for block in binders}) > 1:
                self._varying.add(name)
        self.plain: set[Block] = set()
        self._choose()

    def _choose(self) -> None:
        at_top, path_changed = True, False
        for block, section in self._section.items():
            if block.is_kept:
                self.plain |= self._with_needs(block) or {block}
            elif _is_import(block):
                own_module = not all(libraries.is_known(path) for path in _imports(block).values())
                if (
                    self._is_fixed(block)
                    and not (path_changed and own_module)
                    and (at_top or "*" not in block.names.bound)
                ):
                    self.plain.add(block)
            elif self._waits_for_variables(block, section):
                self.plain |= self._with_needs(block) or {block}
            elif (at_top and self._is_setup(block, section)) or (
                self._is_constant(block) and self._is_shared(block, section)
            ):
                self.plain |= self._with_needs(block)
            if block not in self.plain:
                path_changed |= any(each.startswith(("sys.path", "os.chdir")) for each in block.facts.settings) or any(
                    use.writes and use.path.endswith(".py") for use in block.facts.files
                )
                at_top &= self._is_constant(block) or only_seeds(block)

    def _waits_for_variables(self, block: Block, section: Section) -> bool:
        """A helper that reads what only later sections set. Its own section's task could not be given that."""
        if not (isinstance(block.nodes[0], _Definition) and self._is_constant(block)):
            return False
        if not all(self.plain.issuperset(self._binders.get(name, ())) for name in block.names.immediate):
            return False
        reached = [block]
        for helper in (each for each in reached if isinstance(each.nodes[0], _Definition)):
            reached += {self._binders[name][0] for name in helper.names.reads & self._binders.keys()} - {*reached}
        return any(self._section[each].number > section.number for each in reached)

    def _is_setup(self, block: Block, section: Section) -> bool:
        """A setting, or a parameter such as `RATE = 1.2`."""
        if is_setting(block):
            return True
        names = block.names.bound
        with_imports = not section.heading or any(map(_is_import, section.blocks))
        is_parameter = all(
            name.isupper() or (with_imports and self._values[name].kind is not Kind.DATA)
            for name in names
            if name in self._values
        )
        return self._is_constant(block) and is_parameter

    def _is_shared(self, block: Block, section: Section) -> bool:
        """Whether another section needs it, and couldn't be handed it."""
        return any(
            not self._readers[name] <= {section} and not self._values[name].is_data for name in block.names.bound
        )

    def _with_needs(self, block: Block) -> set[Block]:
        """The block and those that define what it reads; or nothing, if any of those must be in a task."""
        found, waiting = {block}, [block]
        while waiting:
            for name in waiting.pop().reads:
                for binder in self._binders.get(name, ()):
                    if binder not in found and binder not in self.plain:
                        if not (
                            self._is_constant(binder)
                            or (
                                _is_import(binder)
                                and self._is_fixed(binder)
                                and all(map(libraries.is_known, _imports(binder).values()))
                            )
                        ):
                            return set()
                        found.add(binder)
                        waiting.append(binder)
        return found

    def _is_constant(self, block: Block) -> bool:
        """Whether it only defines what has one value all through the notebook, at no cost and with no effect."""
        defines = all(isinstance(node, _Definition | ast.Assign | ast.AnnAssign) for node in block.nodes)
        return defines and has_no_effect(block) and bool(block.names.bound) and self._is_fixed(block)

    def _is_fixed(self, block: Block) -> bool:
        """Whether nothing else gives its names another value. A task would take a context value's name for that."""
        return not any(name in self._varying for name in block.names.bound - {"*"})


def has_no_effect(block: Block) -> bool:
    """Whether running it twice, or where a DAG file is read, costs nothing and changes nothing."""
    facts = block.facts
    does_more = facts.changes or facts.settings or facts.random or block.names.declared_global
    return not does_more and all(map(libraries.MAKES_CONSTANT.fullmatch, facts.calls))


def is_setting(block: Block) -> bool:
    """Whether it sets a library or the process up, and does nothing else."""
    facts = block.facts
    binds = block.names.bound - _imports(block).keys()
    return bool(facts.settings) and not (binds or facts.changes or facts.files or facts.unknown or facts.random)


def only_seeds(block: Block) -> bool:
    return bool(block.facts.random) and block.facts.calls <= libraries.SEEDS.keys() and not block.names.bound


def _imports(block: Block) -> dict[str, str]:
    outer = (node for node in block.nodes if not isinstance(node, _Definition))
    return dict(pair for statement in outer for node in syntax_tree.walk(statement) for pair in imported_names(node))


def _is_import(block: Block) -> bool:
    """Imports, perhaps with `try` round them."""
    statements = [
        node for statement in block.nodes for node in syntax_tree.walk(statement) if isinstance(node, ast.stmt)
    ]
    return bool(_imports(block)) and all(
        isinstance(node, ast.Import | ast.ImportFrom | ast.Try | ast.Pass) for node in statements
    )
