"""The `flownb` command. It exits with 1 when a run or a check failed, and with 2 on misuse."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import flownb
from flownb.commands import output, table
from flownb.model.errors import FlownbError
from flownb.secrets.masking import mask


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if list(words) == ["--version"]:
        print(flownb.__version__)
        return 0
    try:
        request = table.parse(words)
        if request is None:
            return 0
        # With --json, stdout holds the result alone: what tasks print goes to stderr.
        with redirect_stdout(sys.stderr if request.args.json else sys.stdout):
            result = request.command.run(request)
    except FlownbError as error:
        print(f"flownb: {mask(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("flownb: interrupted", file=sys.stderr)
        return 130
    if request.args.json:
        print(output.as_json(result))
    elif result is not None:
        print(output.as_text(result))
    return int(output.has_failed(result))
