"""Has ruff sort the imports and format the file, with the settings that hold where the file will be."""

import ast
import json
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from flownb.checks.releases import lacking_in
from flownb.exporter.errors import Refused
from flownb.model.errors import FlownbError
from flownb.model.releases import Target
from flownb.source.program.program import Program

_RULES = ["--extend-select", "AIR,E4,E7,E9,F,I"]
_HARMLESS_FIXES = "I001,F401,F541,W605,UP009,PIE790"
_FOR_3_0 = ("AIR30", "AIR31")  # Later rules ask for spellings that earlier releases lack.
_GIVEN_BY_AIRFLOW = "`virtualenv_string_args`"  # A global of the script that runs a function in another Python.
_BROKEN_ON_3 = ("AIR301", "AIR302", "AIR303")


class Tidied(NamedTuple):
    text: str
    notes: list[str]


def tidy(text: str, out: Path, target: Target, program: Program) -> Tidied:
    """What ruff still objects to is the user's own code: it stays as written, under a `noqa` line."""
    is_for_3 = target.dialect.task_sdk  # The rules AIR3xx are about what such an Airflow lacks.
    text, found = _pass(text, out, "--fixable", _HARMLESS_FIXES)
    fixable = {each["code"] for each in found if each["fix"] and each["code"].startswith(_FOR_3_0)}
    if is_for_3 and fixable:
        fixed = _pass(text, out, "--unsafe-fixes", "--fixable", ",".join([*fixable, "I001", "F401"]))
        if not any(lacking_in(ast.parse(fixed[0]), target)):  # ruff's advice may be for a later release.
            text, found = fixed
    lines, notes = text.split("\n"), dict[str, str]()
    for each in found:
        code, line = each["code"], lines[each["location"]["row"] - 1].strip()
        # A parameter that still has the name of an old context value is one that the DAG itself passes.
        is_parameter = code == "AIR301" and line.startswith("def ")
        is_undefined = code == "F821" and _GIVEN_BY_AIRFLOW not in each["message"]
        if code == "invalid-syntax" or is_undefined or (is_for_3 and code in _BROKEN_ON_3 and not is_parameter):
            advice = f" {each['fix']['message']}" if each["fix"] else ""
            raise Refused(f"{place_of(program, line)}: {each['message']}.{advice}")
        if not code.startswith("AIR3") or (is_for_3 and code.startswith(_FOR_3_0)):
            notes.setdefault(
                code, f"ruff's {code} is switched off in the file, for {place_of(program, line)}: {each['message']}"
            )
    if found:
        # RUF100 is for those who run ruff without one of these rules, and would be told that the line is unused.
        text = f"# ruff: noqa: {', '.join(sorted({'RUF100', *(each['code'] for each in found)}))}\n{text}"
    return Tidied(text, list(notes.values()))


def without_noqa(text: str) -> str:
    """The text without the line that `tidy` may have put first."""
    return re.sub(r"\A# ruff: noqa: .*RUF100.*\n", "", text)


def _pass(text: str, out: Path, *options: str) -> tuple[str, list[Any]]:
    fixed = _ruff(text, out, "check", *_RULES, "--fix-only", *options)
    formatted = _ruff(fixed, out, "format")
    found = json.loads(_ruff(formatted, out, "check", *_RULES, "--no-fix", "--output-format", "json"))
    return formatted, [each | {"code": each["code"] or "invalid-syntax"} for each in found]  # Older ruffs give it none.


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


def place_of(program: Program, line: str) -> str:
    """Where a line of the formatted file was in the source, if it can be told."""

    def bare(text: str) -> str:
        return re.sub(r"""[\s"',]""", "", text)

    wanted = bare(line)
    found = (number for number, text in enumerate(program.text.split("\n"), 1) if wanted and wanted in bare(text))
    return program.where(number) if (number := next(found, 0)) else f"the line `{line}`"
