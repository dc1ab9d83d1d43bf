"""The cases in tests/compat/cases, and the outcomes that real Airflow gave them.

They take Airflow minutes to run, so its outcomes are kept. `python -m tests.referee.recorded` records the new and
the edited ones, and with `--all` every one.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

from tests import referee

CASES = Path(__file__).parents[1] / "compat" / "cases"
ENVIRONMENT = {
    "AIRFLOW_VAR_COLOUR": "red",
    "AIRFLOW_VAR_CFG": '{"a": {"b": 2}, "n": 1}',
    "AIRFLOW_CONN_DB": "postgres://u:p%40ss@h:5432/s?x=1",
    "AIRFLOW_CONN_FS_DEFAULT": "fs://",
}
#: Airflow 2 has no async tasks, and has faults of its own in nested and mapped groups.
ONLY_IN_3 = {"async_tasks", "nested_groups", "group_rules"}


def runs(version):
    """The source of each case that is run, by name."""
    files = [file for file in sorted(CASES.glob("*.py")) if version == 3 or file.stem not in ONLY_IN_3]
    return {file.stem: _spelled(file.read_text(), version) for file in files}


def definitions(version):
    """The source of each definition that is only loaded, by its line."""
    lines = [line for line in (CASES / "definitions.txt").read_text().splitlines() if not line.startswith("#")]
    inside = 'with quick_dag("d") as d:\n'
    bodies = {line: inside + line if line[0] == " " else line.replace("\\n", "\n") for line in lines}
    return {line.strip(): _spelled(f"from words import *\n{body}\n", version) for line, body in bodies.items()}


def outcomes(version):
    """What was recorded, by the `fingerprint` of the source. A case that was edited since has no entry."""
    return dict(json.loads(line) for line in (CASES / f"airflow{version}.jsonl").read_text().splitlines())


def fingerprint(source):
    return hashlib.sha256(source.encode()).hexdigest()[:12]


def _spelled(source, version):
    words = "".join((CASES / "words" / name).read_text() for name in (f"airflow{version}.py", "shared.py"))
    return source.replace("from words import *", words)


def record(version, known):
    """Write the outcomes of today's cases. Airflow is asked for those that `known` lacks."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for sources, run in [(runs(version), True), (definitions(version), False)]:
            files = {fingerprint(source): Path(folder, f"case_{fingerprint(source)}.py") for source in sources.values()}
            for source in sources.values():
                files[fingerprint(source)].write_text(source)
            missing = [file for name, file in files.items() if name not in known]
            answers = referee.on_airflow(missing, version, run=run, env=ENVIRONMENT)
            found |= {name: known.get(name) or answers[file] for name, file in files.items()}
    for outcome in found.values():
        outcome["error"] = outcome["error"] and "refuses it"
    lines = [json.dumps(entry, sort_keys=True) for entry in found.items()]
    (CASES / f"airflow{version}.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    for each in (3, 2):
        record(each, {} if "--all" in sys.argv else outcomes(each))
