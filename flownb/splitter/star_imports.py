"""Spells out each `import *` that stands below other code, where it may hide names that the cells above it use."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from flownb import syntax_tree
from flownb.source.edits import Edits
from flownb.splitter.inference import libraries
from flownb.splitter.sections import Block, Section


def spell_out(sections: Sequence[Section]) -> None:
    """Only a well-known library is imported to ask for its names. Any other `import *` stays, and is refused."""
    blocks = [block for section in sections for block in section.blocks if block.nodes]
    used = {
        node.id for block in blocks for each in block.nodes for node in syntax_tree.walk(each) if type(node) is ast.Name
    }
    at_top = True
    for block in blocks:
        match block.nodes:
            case [ast.ImportFrom(str(module), [ast.alias("*")], 0)] if not at_top and libraries.is_known(module):
                with suppress(ImportError):
                    _replace(block, module, sorted(used & _public_names(module)))
        at_top &= all(isinstance(node, ast.Import | ast.ImportFrom) for node in block.nodes)


def _public_names(name: str) -> set[str]:
    module = import_module(name)
    return set(getattr(module, "__all__", (each for each in vars(module) if not each.startswith("_"))))


def _replace(block: Block, module: str, names: list[str]) -> None:
    edits = Edits(block.python)
    edits.replace(block.nodes[0], f"from {module} import {', '.join(names)}" if names else "pass")
    block.written = block.python = edits.result()
    block.nodes = ast.parse(block.python).body
