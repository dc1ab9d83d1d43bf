"""Secrets that flownb knows of, in a saved notebook."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from flownb.checks.findings import Finding
from flownb.secrets import masking


def saved_secrets(path: Path) -> Iterator[Finding]:
    if path.suffix.lower() != ".ipynb" or not path.is_file():
        return
    masking.survey()
    for number, cell in enumerate(json.loads(path.read_text("utf-8-sig")).get("cells", ()), 1):
        for part, fix in (("outputs", "Clear the cell's output and save"), ("source", "Take it out of the cell")):
            for owner in known_secrets("".join(_texts(cell.get(part)))):
                problem = f"the saved {part.removesuffix('s')} shows the secret of {owner}."
                yield Finding(
                    "saved-secret", f"{path.name}, cell {number}", problem, f"{fix}; if it was shared, change it."
                )


def known_secrets(text: str) -> list[str]:
    """Whose secrets the text has. A password such as `airflow` or `postgres` is a word that any code may have."""
    owners = set[str]()
    for line in text.split("\n") if masking.mask(text) != text else ():
        parts = masking.mask(line).split(masking.MASK)
        hidden = re.fullmatch("(.+?)".join(map(re.escape, parts)), line)
        for secret in hidden.groups() if hidden else ():
            owners.update(() if secret.isalpha() and secret.islower() else masking.found_in(secret))
    return sorted(owners)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
