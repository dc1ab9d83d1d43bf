"""Has ruff sort the imports and format the file, with the settings that hold where the file will be."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from flownb.exporter.errors import Refused
from flownb.model.dialect import DIALECTS
from flownb.model.errors import FlownbError
from flownb.source.program.program import Program

_RULES = ["--extend-select", "AIR,E4,E7,E9,F,I"]
_HARMLESS_FIXES = "I001,F401,F541,W605,UP009,PIE790"
_BROKEN_ON_3 = ("AIR301", "AIR302", "AIR303")


class Tidied(NamedTuple):
    text: str
    notes: list[str]


def tidy(text: str, out: Path, target: int, program: Program) -> Tidied:
    """What ruff still objects to is the user's own code: it stays as written, under a `noqa` line."""
    is_for_3 = DIALECTS[target].task_sdk  # The rules AIR3xx are about what such an Airflow lacks.
    text, found = _pass(text, out, "--fixable", _HARMLESS_FIXES)
    if is_for_3 and any(each["code"].startswith("AIR3") and each["fix"] for each in found):
        text, found = _pass(text, out, "--unsafe-fixes", "--fixable", "AIR3,I001,F401")
    lines, notes = text.split("\n"), dict[str, str]()
    for each in found:
        code, line = each["code"], lines[each["location"]["row"] - 1].strip()
        # A parameter that still has the name of an old context value is one that the DAG itself passes.
        is_parameter = code == "AIR301" and line.startswith("def ")
        if code in ("invalid-syntax", "F821") or (is_for_3 and code in _BROKEN_ON_3 and not is_parameter):
            advice = f" {each['fix']['message']}" if each["fix"] else ""
            raise Refused(f"{_place(program, line)}: {each['message']}.{advice}")
        if not code.startswith("AIR3") or is_for_3:
            notes.setdefault(
                code, f"ruff's {code} is switched off in the file, for {_place(program, line)}: {each['message']}"
            )
    if found:
        # RUF100 is for those who run ruff without one of these rules, and would be told that the line is unused.
        text = f"# ruff: noqa: {', '.join(sorted({'RUF100', *(each['code'] for each in found)}))}\n{text}"
    return Tidied(text, list(notes.values()))


def _pass(text: str, out: Path, *options: str) -> tuple[str, list[Any]]:
    fixed = _ruff(text, out, "check", *_RULES, "--fix-only", *options)
    formatted = _ruff(fixed, out, "format")
    return formatted, json.loads(_ruff(formatted, out, "check", *_RULES, "--no-fix", "--output-format", "json"))


def _ruff(text: str, out: Path, command: str, *options: str) -> str:
    from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

    fixed = ["--quiet", "--no-cache", "--no-force-exclude", "--stdin-filename", str(out), "-"]
    done = subprocess.run(
        [find_ruff_bin(), command, *options, *(["--exit-zero"] if command == "check" else []), *fixed],
        input=text.encode(),
        capture_output=True,
        cwd=next(folder for folder in out.parents if folder.is_dir()),
    )
    if done.returncode:
        raise FlownbError(f"ruff could not tidy the file: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode().replace("\r\n", "\n")


def _place(program: Program, line: str) -> str:
    """Where a line of the formatted file was in the source, if it can be told."""

    def bare(text: str) -> str:
        return re.sub(r"""[\s"',]""", "", text)

    wanted = bare(line)
    found = (number for number, text in enumerate(program.text.split("\n"), 1) if wanted and wanted in bare(text))
    return program.where(number) if (number := next(found, 0)) else f"the line `{line}`"
