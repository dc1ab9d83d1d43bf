"""The cases in tests/compat/cases, and the outcomes that real Airflow gave them.

They take Airflow minutes to run, so its outcomes are kept. `python -m tests.referee.recorded` records the new and
the edited ones, and with `--all` every one. `2` or `3` keeps to that version.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests import environments, referee
from tests.referee import server

CASES = Path(__file__).parents[1] / "compat" / "cases"
OUTCOMES = CASES.with_name("outcomes")
ENVIRONMENT = {
    "AIRFLOW_VAR_COLOUR": "red",
    "AIRFLOW_VAR_CFG": '{"a": {"b": 2}, "n": 1}',
    "AIRFLOW_CONN_DB": "postgres://u:p%40ss@h:5432/s?x=1",
    "AIRFLOW_CONN_FS_DEFAULT": "fs://",
}
#: Airflow 2 has no async tasks, and has faults of its own in nested and mapped groups.
ONLY_IN_3 = {"async_tasks", "nested_groups", "group_rules"}
#: A task costs Airflow 2's server seconds. It gets the cases in which a server matters, and `dag.test()` the rest.
ON_SERVER_IN_2 = {"postgres", "callbacks", "context", "deferring", "run_states", "timezones"}


def is_on_server(name, version):
    return version == 3 or name in ON_SERVER_IN_2


def runs(version):
    """The source of each case that is run, by name."""
    files = [file for file in sorted(CASES.glob("*/*.py")) if file.parent.name != "words"]
    files = [file for file in files if version == 3 or file.stem not in ONLY_IN_3]
    return {file.stem: _spelled(file.read_text(), version) for file in files}


def definitions(version):
    """The source of each definition that is only loaded, by its line."""
    lines = [line for line in (CASES / "definitions.txt").read_text().splitlines() if not line.startswith("#")]
    inside = 'with quick_dag("d") as d:\n'
    bodies = {line: inside + line if line[0] == " " else line.replace("\\n", "\n") for line in lines}
    return {line.strip(): _spelled(f"from words import *\n{body}\n", version) for line, body in bodies.items()}


def outcomes(version):
    """What was recorded, by the `fingerprint` of the source. A case that was edited since has no entry."""
    return dict(json.loads(line) for line in (OUTCOMES / f"airflow{version}.jsonl").read_text().splitlines())


def fingerprint(source):
    return hashlib.sha256(source.encode()).hexdigest()[:12]


def _spelled(source, version):
    words = "".join((CASES / "words" / name).read_text() for name in (f"airflow{version}.py", "shared.py"))
    return source.replace("from words import *", words)


def write(source, folder):
    file = Path(folder, f"case_{fingerprint(source)}.py")
    file.write_text(source)
    return file


def from_server(version, sources, known):
    """Their outcomes by fingerprint. A server is started for those that `known` lacks."""
    found = {fingerprint(source): known.get(fingerprint(source)) for source in sources}
    if all(found.values()):
        return found
    # If this is stopped, the next call goes on from the answers so far.
    answers = environments.CACHE / f"answers-of-server{version}"
    answers.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as dags:
        files = [write(source, folder) for source in sources if not found[fingerprint(source)]]
        with server.running(version, dags, triggerer=True, env=server.ON_DEMAND | ENVIRONMENT) as running:
            found |= {fingerprint(file.read_text()): each for file, each in running.outcomes(files, answers).items()}
    shutil.rmtree(answers)
    return found


def _without_server(version, sources, known, run):
    with tempfile.TemporaryDirectory() as folder:
        files = {fingerprint(source): write(source, folder) for source in sources}
        missing = [file for name, file in files.items() if name not in known]
        answers = referee.on_airflow(missing, version, run=run, serialize=True, env=ENVIRONMENT)
    return {name: known.get(name) or answers[file] for name, file in files.items()}


def save(version, found):
    """An error's text names this machine's folders, and is not compared."""
    entries = ([key, each | {"error": each["error"] and "refuses it"}] for key, each in found.items())
    (OUTCOMES / f"airflow{version}.jsonl").write_text(
        "".join(f"{json.dumps(each, sort_keys=True)}\n" for each in entries)
    )


def record(version, known):
    """Write the outcomes of today's cases. Airflow is asked for those that `known` lacks."""
    cases = runs(version)
    served = [source for name, source in cases.items() if is_on_server(name, version)]
    found = from_server(version, served, known)
    save(version, known | found)
    found |= _without_server(version, [each for each in cases.values() if each not in served], known, run=True)
    # The definitions share one DAG id, so no server could have them all. They are parsed and serialized as it would.
    save(version, found | _without_server(version, definitions(version).values(), known, run=False))


if __name__ == "__main__":
    for each in [int(word) for word in sys.argv[1:] if word in ("2", "3")] or (3, 2):
        record(each, {} if "--all" in sys.argv else outcomes(each))
