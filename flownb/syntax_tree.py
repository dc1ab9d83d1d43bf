"""What every layer asks of Python's syntax trees."""

import ast
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

_NEVER_VISITED = {"ctx", "id", "attr", "arg", "asname", "module", "level", "kind", "type_comment"}


class _Fields(dict[type[ast.AST], list[str]]):
    """For each kind of node, the fields that may hold others."""

    def __missing__(self, kind: type[ast.AST]) -> list[str]:
        names = () if kind in (ast.Constant, ast.alias) else kind._fields
        return self.setdefault(kind, [name for name in names if name not in _NEVER_VISITED])


_FIELDS = _Fields()


def walk(tree: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but quicker. It leaves out the `Load`, `Store` and `Del` that say how a name is used."""
    found = [tree]
    for node in found:
        for field in _FIELDS[type(node)]:
            value = getattr(node, field, None)
            if type(value) is list:
                for item in value:
                    if isinstance(item, ast.AST):
                        found.append(item)
            elif isinstance(value, ast.AST):
                found.append(value)
        yield node


class Visitor(ast.NodeVisitor):
    """A quicker `ast.NodeVisitor`, which leaves out what `walk` does."""

    #: Of each subclass, the method for each kind of node that it has met.
    _methods: ClassVar[dict[type[ast.AST], Callable[[Any, ast.AST], Any]]]

    def __init_subclass__(cls) -> None:
        cls._methods = {}

    def visit(self, node: ast.AST) -> Any:
        kind = type(node)
        if kind not in self._methods:
            self._methods[kind] = getattr(type(self), f"visit_{kind.__name__}", type(self).generic_visit)
        return self._methods[kind](self, node)

    def generic_visit(self, node: ast.AST) -> None:
        for field in _FIELDS[type(node)]:
            value = getattr(node, field, None)
            for item in value if type(value) is list else (value,):
                if isinstance(item, ast.AST):
                    self.visit(item)

    def visit_Constant(self, node: ast.Constant) -> None:
        """The base class would look for methods that Python has deprecated."""


def imported_names(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import statement binds, with the dotted path of what it is."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            package = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (package, package)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield alias.asname or alias.name, f"{'.' * node.level}{node.module or ''}.{alias.name}"
