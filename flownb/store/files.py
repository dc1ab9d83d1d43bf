"""The folder of values and logs that are too big for a row. A file is written once, under a random name."""

from __future__ import annotations

import os
import re
from pathlib import Path

#: Finds the files that an encoded XCom, or a row, refers to.
NAME = re.compile(r"[0-9a-f]{32}\.(?:arrow|json|log)")


def new_file(folder: Path, suffix: str) -> Path:
    folder.mkdir(exist_ok=True)
    return folder / f"{os.urandom(16).hex()}.{suffix}"
