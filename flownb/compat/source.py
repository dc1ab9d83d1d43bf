"""A user's Python file, compiled with its `airflow` imports answered by flownb."""

import ast
from types import CodeType
from typing import NamedTuple

from flownb.compat import spelling
from flownb.compat.rewriting import import_statements, rewrite


class Source(NamedTuple):
    code: CodeType
    imports: list[str]
    clues: spelling.Clue


def compile_source(content: str | bytes, filename: str) -> Source:
    """No bytecode is cached: real Airflow, importing the same file, must not pick up the rewritten code."""
    tree = ast.parse(content, filename)
    statements = import_statements(tree)
    imports = spelling.imported(statements)
    clues = spelling.clues(tree, imports, content if isinstance(content, str) else content.decode("latin-1"))
    return Source(compile(rewrite(tree, statements), filename, "exec", dont_inherit=True), imports, clues)
