"""The existing files that a task names in its code, its arguments and its SQL.

pyarrow, polars and DuckDB open files without raising an audit event, and so do other programs.
"""

from __future__ import annotations

import dis
import functools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import PosixPath, PurePath
from types import CodeType
from typing import Any

from flownb.engine.isolation.reach import Reach
from flownb.engine.task import outside
from flownb.fingerprint.bytecode import Facts
from flownb.model.tasks.operator import BaseOperator
from flownb.operators.calling import wants

_HOLDERS = frozenset({str, PosixPath, list, tuple, dict})
_NO_PATHS = frozenset({"task_id", "doc", "doc_md", "owner", "_label"})
_LONGEST_TEXT = 100_000
_MOST_ITEMS = 200
_MOST_FOLDERS = 8
_FILE = re.compile(r"(?<=[^./\s])\.[A-Za-z][\w*]{0,9}$|/\*+$")
_QUOTED = re.compile(r"""'([^'\n]{1,1024})'|"([^"\n]{1,1024})["]""")
_DATA_SUFFIX = re.compile(r"\.(parquet|pq|csv|tsv|json|jsonl|ndjson|arrow|feather|ipc|orc|avro|duckdb|h5|nc)(\.gz)?$")
_FIELD = re.compile(r"\{(\w*)[^{}]*\}|%[sd]")
_LOCAL_SCHEME = re.compile(r"^(?:file://|(?:sqlite|duckdb):///)")
#: Functions that read a whole folder as one table, and those others that read unheard.
_FOLDER_READERS = frozenset(
    {
        "read_parquet", "scan_parquet", "read_table", "ParquetDataset", "dataset", "scan_csv", "scan_ipc",
        "scan_ndjson", "read_delta", "scan_delta", "DeltaTable", "from_parquet", "open_zarr",
    }
)  # fmt: skip
_READERS = _FOLDER_READERS | {"read_csv", "read_ipc", "read_feather", "read_json", "read_ndjson", "sql", "execute"}
_READERS |= {"query", "ParquetFile", "connect"}
#: With these, a file that is not there counts too.
_EXISTENCE_TESTS = frozenset({"exists", "isfile", "is_file"})


def named_by(task: BaseOperator, reach: Reach | None, context: Mapping[str, Any]) -> Collection[str]:
    """Files, folders of data and patterns, for a task whose templates have been filled in."""
    state = task.__dict__
    if reach is None and "python_callable" in state:
        return ()  # Its function calls nothing.
    arguments = [each for name, each in state.items() if type(each) in _HOLDERS and each and name not in _NO_PATHS]
    for name in task.template_fields:
        if name not in state:
            arguments.append(getattr(task, name, None))
    texts = _texts_in(arguments, 4)
    if not (texts or (reach and (reach.texts or reach.mentions(_READERS) or any(map(_has_texts, reach.functions))))):
        return ()
    return _existing(texts, reach or Reach(()), functools.partial(_value_of, task, context))


def _has_texts(function: tuple[object, Facts]) -> bool:
    return bool(function[1].texts)


def _value_of(task: BaseOperator, context: Mapping[str, Any], name: str) -> Any:
    """What a name in one of the task's f-strings stands for, if it is an argument or the date."""
    function, state = getattr(task, "python_callable", None), vars(task)
    given = dict(zip(wants(function).names, state.get("op_args") or (), strict=False)) if function else {}
    given |= state.get("op_kwargs") or {}
    return given.get(name, context.get(name) if name in ("ds", "ds_nodash") else None)


def _existing(texts: list[str], reach: Reach, look_up: Callable[[str], Any]) -> set[str]:
    texts += [text for _, text in reach.texts]
    has_readers = False
    for _, code in reach.functions:
        texts += code.texts
        has_readers = has_readers or not _READERS.isdisjoint(code.names)
    if not (has_readers or any("." in text for text in texts)):
        return set()
    looks_for_files = reach.mentions(_EXISTENCE_TESTS)
    if has_readers or looks_for_files:
        texts += _filled_in(texts, reach, look_up)
    words = {word for text in texts if len(text) < _LONGEST_TEXT for word in _words(text)}
    files = {word for word in words if _FILE.search(word)}
    found = {file for file in files if _exists(file) or (looks_for_files and " " not in file)}
    if has_readers or looks_for_files:
        folders = _folders(words - files)
        joined = {
            (folder, os.path.join(folder, file.lstrip("/")))
            for folder in folders
            for file in files
            if not _exists(file)
        }
        inside = {(folder, path) for folder, path in joined if looks_for_files or _exists(path)}
        found |= {path for _, path in inside}
        if reach.mentions(_FOLDER_READERS):
            # A folder that only leads to something else that is named is not read as a whole.
            leading = [os.path.abspath(os.path.dirname(path.rstrip("/"))) + os.sep for path in (*found, *folders)]
            found |= {
                each for each in folders if not any(x.startswith(os.path.abspath(each) + os.sep) for x in leading)
            }
    return found


def in_command(command: str, folder: str) -> set[str]:
    """The files among the words of a command that runs in `folder`."""
    words = {*re.split(r"""[\s;|&<>()='"]+""", command[:_LONGEST_TEXT]), *_words(command[:_LONGEST_TEXT])}
    paths = {os.path.join(folder, os.path.expandvars(os.path.expanduser(word))) for word in words if word}
    return {path for path in paths if os.path.isfile(path) or (_FILE.search(path) and _exists(path))}


def _texts_in(values: Iterable[Any], depth: int) -> list[str]:
    found: list[str] = []
    for value in islice(values, _MOST_ITEMS):
        if (cls := type(value)) is str or cls is PosixPath:
            found.append(str(value))
        elif depth and cls in _HOLDERS and len(found) < _MOST_ITEMS:
            found += _texts_in(value.values() if cls is dict else value, depth - 1)
    return found


def _words(text: str) -> Iterator[str]:
    """The text itself, and what is quoted in it, as a path in SQL is."""
    quoted = [single or double for single, double in islice(_QUOTED.findall(text), _MOST_ITEMS)]
    for word in [text, *quoted]:
        word = _LOCAL_SCHEME.sub("", word)
        if word and len(word) <= 1024 and not any(sign in word for sign in ("\n", "\0", "://")):
            yield os.path.expanduser(word)


def _exists(path: str) -> bool:
    return os.path.exists(path) or (bool(_DATA_SUFFIX.search(path) or "/" in path) and _has_match(path))


def _has_match(path: str) -> bool:
    return outside.is_pattern(path) and not path.startswith(("/*", "**")) and bool(outside.matches(path))


def _folders(words: set[str]) -> list[str]:
    """The existing folders that these name, alone or one inside another."""
    names = sorted(word for word in words if word.strip("./ "))[:_MOST_ITEMS]
    found = [name for name in names if os.path.isdir(name)]
    for folder in found:
        if len(found) < _MOST_FOLDERS:
            inner = (os.path.join(folder, name.lstrip("/")) for name in names if ".." not in name)
            found += [path for path in inner if path not in found and os.path.isdir(path)]
    return found


def _filled_in(texts: list[str], reach: Reach, look_up: Callable[[str], Any]) -> list[str]:
    """Paths that the code puts together, with `*` for each part that only running it would tell."""
    known = dict(reach.texts)

    def fill(field: re.Match[str]) -> str:
        name = field[1] or ""
        value = look_up(name) if name else None
        value = known.get(name) if value is None else value
        is_bare = field[0] == f"{{{name}}}"
        return str(value) if is_bare and isinstance(value, str | int | PurePath) else "*"

    templates = [text for text in texts if "{" in text or "%" in text]
    templates += [each for function, _ in reach.functions for each in _f_strings(function.__code__)]
    endings = [f"*{text}" for text in texts if _DATA_SUFFIX.match(text)]
    starts = [text for text in texts if "/" in text and len(text) < 200][:_MOST_FOLDERS]
    filled = [re.sub(r"\*+", "*", _FIELD.sub(fill, text)) if _FIELD.search(text) else text for text in templates]
    return [*filled, *endings, *(start + ending for start in starts for ending in endings)]


@functools.lru_cache(maxsize=512)
def _f_strings(code: CodeType) -> tuple[str, ...]:
    """Each as a template: `{name}` for a variable, and `{}` for any other expression."""
    found = [text for each in code.co_consts if isinstance(each, CodeType) for text in _f_strings(each)]
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname == "BUILD_STRING":
            pieces, end = [], position
            for _ in range(step.argval):
                start, pushed = end, 0
                while start and (pushed < 1 or not steps[start].opname.startswith(("LOAD", "BUILD", "PUSH"))):
                    start -= 1
                    pushed += dis.stack_effect(steps[start].opcode, steps[start].arg)
                pieces.append(_piece(steps[start:end]))
                end = start
            found.append("".join(reversed(pieces)))
    return tuple(found)


def _piece(steps: list[dis.Instruction]) -> str:
    if len(steps) == 1 and isinstance(steps[0].argval, str):
        return steps[0].argval
    return f"{{{steps[0].argval}}}" if len(steps) == 2 and str(steps[0].argval).isidentifier() else "{}"
