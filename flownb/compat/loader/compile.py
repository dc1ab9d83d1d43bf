"""A user's Python file, compiled with its `airflow` imports pointed at flownb."""

import ast
import marshal
import os
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source, source_hash
from types import CodeType
from typing import NamedTuple

import flownb
from flownb import collector
from flownb.airflow_names import detect
from flownb.compat.loader.import_rewriter import import_statements, rewrite


class Source(NamedTuple):
    code: CodeType
    imports: list[str]
    clues: detect.Clue


def compile_file(content: bytes, path: str) -> Source:
    """Cached in `__pycache__`, under a name of its own: real Airflow must not pick up the rewritten code."""
    cache = cache_from_source(path, optimization="flownb")
    key = source_hash(b"\0".join([flownb.__version__.encode(), os.fsencode(path), content]))
    with suppress(OSError, EOFError, ValueError), open(cache, "rb", buffering=0) as file:
        stored = file.read()
        if stored.startswith(key):
            code, imports, clues = marshal.loads(stored[len(key) :])
            return Source(code, imports, detect.Clue(clues))
    source = compile_source(content, path)
    if not sys.dont_write_bytecode:
        # The standard loader's writer is atomic, and gives up quietly in a read-only folder.
        stored = key + marshal.dumps((source.code, source.imports, source.clues.value))
        SourceFileLoader("", path).set_data(cache, stored)
    return source


def compile_source(content: str | bytes, filename: str, parsed: ast.Module | None = None) -> Source:
    """`parsed` is the content's tree, if the caller has it. It is left as it was."""
    if isinstance(content, bytes) and b"\0" in content:
        raise SyntaxError("Python can't read this file: save it as UTF-8.", (filename, 1, 1, ""))
    text = content if isinstance(content, str) else content.decode("latin-1")
    may_patch = "patch" in text.lower()
    with collector.paused():
        tree = parsed if parsed and not may_patch else ast.parse(content, filename)
        source = _compiled(tree, text, filename, may_patch)
        del tree  # What is freed by now does not count towards the next collection.
    return source


def _compiled(tree: ast.Module, text: str, filename: str, may_patch: bool) -> Source:
    statements = import_statements(tree)
    imports = detect.imported(statements)
    clues = detect.clues(tree, imports, text)
    originals = [vars(each).copy() for each in statements]
    try:
        return Source(
            compile(rewrite(tree, statements, may_patch), filename, "exec", dont_inherit=True), imports, clues
        )
    finally:
        for statement, fields in zip(statements, originals, strict=True):
            vars(statement).update(fields)
