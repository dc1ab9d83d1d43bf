"""Imports that a project's own ruff would delete, since it does not read the cells of magics that it does not know."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator

from flownb import project
from flownb.checks.findings import Finding
from flownb.source.program.program import Source

_SETTING = '[tool.ruff.lint.per-file-ignores] "*.ipynb" = ["F401"]'


def deleted_imports(source: Source) -> Iterator[Finding]:
    """It asks ruff, with the project's settings, and only in a project that uses ruff."""
    in_magics = "\n".join(cell.source for cell in source.cells if re.match(r"\s*%%(task|dag)\b", cell.source))
    if not (in_magics and source.path.suffix == ".ipynb" and source.path.is_file() and _uses_ruff(source)):
        return
    command = [sys.executable, "-m", "ruff", "check", "--no-fix", "--no-cache", "--force-exclude"]
    done = subprocess.run([*command, "--output-format=json", source.path], capture_output=True, text=True)
    for each in json.loads(done.stdout or "[]"):
        if each["code"] == "F401" and each["fix"]:
            line = source.cells[each["cell"] - 1].source.split("\n")[each["end_location"]["row"] - 1]
            name = re.findall(r"\w+", line[each["location"]["column"] - 1 : each["end_location"]["column"] - 1])
            if name and re.search(rf"\b({name[0]}|{name[-1]})\b", in_magics):
                yield Finding(
                    "ruff-deletes-import",
                    f"{source.path.name}, cell {each['cell']}",
                    f"`ruff check --fix` would delete the import of {name[-1]}: only %%task and %%dag cells use it, "
                    "and ruff does not read those.",
                    f"Add to pyproject.toml: {_SETTING}",
                )


def _uses_ruff(source: Source) -> bool:
    root = project.root(source.path.parent)
    if (root / "ruff.toml").exists() or (root / ".ruff.toml").exists():
        return True
    return any("ruff" in project.read_text(f"{root}/{name}") for name in ("pyproject.toml", ".pre-commit-config.yaml"))
