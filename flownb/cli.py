"""The `flownb` command. It exits with 1 when a run or a check failed, and with 2 on misuse."""

from __future__ import annotations

import atexit
import gc
import io
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from types import GeneratorType
from typing import Any

import flownb
from flownb.commands import output, table
from flownb.model.errors import FlownbError
from flownb.secrets.masking import mask


class _Pipe(io.FileIO):
    """When the reader has gone, as `head` does, the run goes on and the rest of its output is dropped."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _parse_at_start_up(words: Sequence[str]) -> table.Request | None:
    """Parse, import the engine, and freeze what that made: collecting it would add a fifth to a short run."""
    gc.disable()
    try:
        request = table.parse(words)
        if request and request.command.target:
            _ = flownb.load, flownb.DAG
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(_prepare_exit)
    return request


def _prepare_exit() -> None:
    """Python's last collections take up to a tenth of a command, and matter only to objects with a finalizer.

    A frozen object is never freed, nor is what it holds, such as a file that a DAG's module has left open.
    """
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if hasattr(kind, "__del__")}
    finalized = (each for each in objects if type(each) in kinds) if kinds else ()
    if any(type(each) is not GeneratorType or each.gi_suspended for each in finalized):
        gc.unfreeze()
    else:
        gc.freeze()


def main(words: Sequence[str] | None = None) -> int:
    parse = _parse_at_start_up if words is None else table.parse
    words = sys.argv[1:] if words is None else words
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    encoding = sys.stdout.encoding
    if sys.stdout is sys.__stdout__ and stat.S_ISFIFO(os.fstat(1).st_mode):
        pipe = io.BufferedWriter(_Pipe(1, "w", closefd=False))
        sys.stdout = io.TextIOWrapper(pipe, encoding, "backslashreplace", line_buffering=True)
    if list(words) == ["--version"]:
        print(flownb.__version__)
        return 0
    try:
        request = parse(words)
        if request is None:
            return 0
        # With --json, stdout holds the result alone: what tasks print goes to stderr.
        with redirect_stdout(sys.stderr if request.args.json else sys.stdout):
            result = request.execute()
    except FlownbError as error:
        print(f"flownb: {mask(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print(f"flownb: {str(interrupt) or 'interrupted'}", file=sys.stderr)
        return 130
    if request.args.json:
        print(output.as_json(result))
    elif result is not None:
        print(output.as_text(result))
    return int(output.has_failed(result))
