"""Runs a notebook once, in a process of its own, to see which of its variables can be stored."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from flownb.model.errors import FlownbError
from flownb.secrets import masking
from flownb.splitter.sections import Section
from flownb.store.xcom.encoding import passes_between_cells


def unstorable_types(sections: Sequence[Section], folder: Path) -> list[dict[str, str | None]]:
    """For the start of each section: each variable that it reads, with its type if it can't be stored."""
    plan = [
        {
            "cells": [
                [(block.where, block.python) for block in cell]
                for _, cell in groupby(section.blocks, lambda block: block.cell)
            ],
            "reads": sorted(section.reads),
        }
        for section in sections
    ]
    with tempfile.TemporaryDirectory() as scratch:
        exchange = Path(scratch, "exchange.json")
        exchange.write_text(json.dumps({"plan": plan}))
        command = [sys.executable, "-P", "-m", __name__, str(exchange)]
        ended = subprocess.run(
            command, cwd=folder, env=os.environ | {"MPLBACKEND": "Agg"}, stdin=subprocess.DEVNULL, capture_output=True
        )
        reply = json.loads(exchange.read_text())
    if "found" not in reply:
        cause = reply.get("error", f"its process ended with status {ended.returncode}")
        raise FlownbError(f"The notebook must run from top to bottom, but {masking.mask(cause)}")
    return list(reply["found"])


def _run(plan: list[dict[str, Any]]) -> dict[str, Any]:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell: Any = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    sys.path.insert(0, os.getcwd())
    found = []
    for section in plan:
        values = {name: shell.user_ns[name] for name in section["reads"] if name in shell.user_ns}
        found.append(
            {name: None if passes_between_cells(value) else type(value).__name__ for name, value in values.items()}
        )
        for cell in section["cells"]:
            for where, code in cell:
                result = shell.run_cell(code, silent=True)
                if error := result.error_before_exec or result.error_in_exec:
                    return {"error": f"{where} raised {type(error).__name__}: {error}"}
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close("all")
    return {"found": found}


if __name__ == "__main__":
    _exchange = Path(sys.argv[1])
    _exchange.write_text(json.dumps(_run(json.loads(_exchange.read_text())["plan"])))
