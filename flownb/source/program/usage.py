"""What some statements use: names, objects, libraries and files."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from flownb import syntax_tree
from flownb.source.program.slicing import Slice
from flownb.source.tracer import known_calls as known
from flownb.source.tracer.modules import modules_named
from flownb.source.tracer.tracer import Tracer

_PLOTS = re.compile(r"\.(plot|hist|boxplot)\b")
_DRAWS = re.compile(r"random|sample|shuffle|train_test_split")
_FORMATS = re.compile(r"""\bto_(string|html|latex|markdown)\b|\b(str|repr|format|print)\(|\bf["']""")
_FOR_DEFINING = ("airflow", "airflow.providers.standard", "flownb", "pendulum")


@dataclass
class Usage:
    """Of the statements of a slice, with the bodies of their functions and the project's modules that they import."""

    slice: Slice
    tracer: Tracer

    @cached_property
    def text(self) -> str:
        return "\n".join(each.text for each in self.slice.statements)

    @cached_property
    def modules(self) -> set[str]:
        importing = (each.node for each in self.slice.statements if "import" in each.text)
        named = (name for node in importing for inner in syntax_tree.walk(node) for name in modules_named(inner))
        return self.tracer.with_their_imports(named)

    @cached_property
    def libraries(self) -> set[str]:
        return set(map(known.library_of, self.modules))

    def may_use(self, library: str) -> bool:
        """By name, or through another library, as seaborn uses matplotlib and nearly any uses numpy."""
        if library in ("matplotlib", "seaborn", "pylab"):
            return bool(self.libraries & known.PLOTTING or _PLOTS.search(self.text))
        if library in known.UNDERNEATH:
            return any(not known.is_standard(each) and each not in _FOR_DEFINING for each in self.libraries)
        return library in self.libraries

    @property
    def draws_random_numbers(self) -> bool:
        return _DRAWS.search(self.text) is not None

    @property
    def formats_values(self) -> bool:
        return _FORMATS.search(self.text) is not None

    def mentions(self, text: str) -> bool:
        """Whether a string literal has any part of this path or name."""
        return not self._words.isdisjoint(_words_of(text))

    @cached_property
    def _words(self) -> set[str]:
        nodes = (node for each in self.slice.statements for node in syntax_tree.walk(each.node))
        texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
        return {word for text in texts for word in _words_of(text)}


def _words_of(text: str) -> list[str]:
    """Without those that paths and modes of any kind share."""
    return [word for word in re.findall(r"[\w.-]+", text) if len(word.strip(".")) > 1 and word not in ("tmp", "wb")]
