"""Secrets that flownb knows of, in a saved notebook."""

import json
from collections.abc import Iterator
from pathlib import Path

from flownb.checks.findings import Finding
from flownb.store import secrets


def saved_secrets(path: Path) -> Iterator[Finding]:
    if path.suffix.lower() != ".ipynb" or not path.is_file():
        return
    secrets.survey()
    for number, cell in enumerate(json.loads(path.read_text("utf-8-sig")).get("cells", ()), 1):
        for part, fix in (("outputs", "Clear the cell's output and save"), ("source", "Take it out of the cell")):
            for owner in secrets.found_in("".join(_texts(cell.get(part)))):
                problem = f"the saved {part.removesuffix('s')} shows the secret of {owner}."
                yield Finding(
                    "saved-secret", f"{path.name}, cell {number}", problem, f"{fix}; if it was shared, change it."
                )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
