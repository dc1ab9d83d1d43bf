"""Real Airflow as the referee: the outcome of DAG files there, the outcome here, and the differences.

    there = referee.on_airflow([path], version=3)[path]
    assert referee.differences(there, referee.on_flownb(path)) == []

An outcome is `{"error": why the file did not load or None, "dags": {dag_id: facts}}`; `facts.py` has the facts' shape.
"""

import hashlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests import environments
from tests.referee import facts

DATE = "2025-03-10T00:00:00+00:00"
HERE = Path(__file__).parent


def on_airflow(
    files, version=3, *, run=True, serialize=False, logical_date=DATE, conf=None, env=None, python=None, remember=False
):
    """Outcomes by path. One Airflow process loads each file where it lies and triggers each of its DAGs once.

    It uses `dag.test()`, which is quick. A real server has the last word: see `server.Server.outcomes`.
    `run=False` only loads, and with `serialize` a DAG that a scheduler could not be given is an error of its file.
    `python` is another environment with Airflow, `env` more environment variables.
    `remember=True` reuses Airflow's earlier answer for the same text: only for files that depend on nothing else.
    """
    python = python or environments.python(f"airflow{version}")
    request = {"run": run, "serialize": serialize, "logical_date": logical_date, "conf": conf}
    setting = [request, env, _installed(python), *((HERE / name).read_text() for name in ("facts.py", "inside.py"))]
    with tempfile.TemporaryDirectory(prefix="referee-") as scratch:
        answers = environments.CACHE / "answers" if remember else Path(scratch)
        answers.mkdir(exist_ok=True)
        slots = {
            file: answers / _digest([setting, Path(file).name if remember else str(file), Path(file).read_text()])
            for file in files
        }
        request["files"] = {os.path.abspath(file): str(slot) for file, slot in slots.items() if not slot.exists()}
        if request["files"]:
            _ask_dag_test(python, request, Path(scratch), env or {})
        return {file: json.loads(slot.read_text()) for file, slot in slots.items()}


def on_flownb(file, *, run=True, logical_date=DATE, conf=None, airflow=None, **options):
    """The outcome of the same file here. `options` go to `dag.run`."""
    import flownb

    try:
        dags = flownb.load(file, airflow=airflow)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}", "dags": {}}
    found = {dag_id: facts.of_structure(dag) for dag_id, dag in dags.items()}
    for dag_id, dag in sorted(dags.items()) if run else ():
        try:
            found[dag_id] = of_run(dag, dag.run(logical_date=logical_date, manual=True, conf=conf, **options))
        except Exception as error:
            found[dag_id] |= facts.of_refusal(error)
    return {"error": None, "dags": found}


def of_run(dag, run):
    """The facts of a flownb run, to compare with `outcome["dags"][dag_id]`.

    `racing` has the tasks that the run says depend on timing on a server, and those that follow them.
    """
    from flownb.engine.scheduling.races import NOTE

    tasks = run.task_instances[["task_id", "map_index", "state", "try_number"]].itertuples(index=False)
    # Not `run.xcoms`, which masks secrets.
    xcoms = [
        (record.task_id, record.map_index, key, run.codec.stored(text))
        for record in run.records()
        for key, text in (record.xcoms or {}).items()
    ]
    racing = {each.task_id for each in run.records() if any(note.startswith(NOTE) for note in each.notes or ())}
    return (
        facts.of_structure(dag) | facts.of_run(run.state, tasks, xcoms) | {"racing": sorted(racing | dag.reach(racing))}
    )


def differences(there, here):
    """A line for each fact that differs between Airflow's outcome and flownb's. Error messages may differ."""
    if bool(there["error"]) != bool(here["error"]):
        return [f"loading: Airflow {there['error'] or 'loads it'}, flownb {here['error'] or 'loads it'}"]
    if there["error"]:
        return []
    theirs, ours = _flat(there["dags"]), _flat(here["dags"])
    return [
        f"{name}: Airflow {theirs.get(name, 'has none')}, flownb {ours.get(name, 'has none')}"
        for name in sorted(theirs.keys() | ours.keys())
        if theirs.get(name) != ours.get(name)
    ]


def unforeseen(there, here):
    """The `differences` from a server, but for those in tasks that flownb said might differ, and so in their run."""
    racing = [(dag_id, task_id) for dag_id, dag in here["dags"].items() for task_id in dag.get("racing", ())]
    starts = [rf"{re.escape(dag_id)} (state:|\w+ {re.escape(task_id)}[\[: ])" for dag_id, task_id in racing]
    return [line for line in differences(there, here) if not any(re.match(start, line) for start in starts)]


def _flat(dags):
    flat = {}
    for dag_id, dag in dags.items():
        flat[f"{dag_id} state"] = dag.get("state", "loaded")
        flat |= {f"{dag_id} edge {up} >> {down}": "has it" for up, down in dag["edges"]}
        flat |= {f"{dag_id} task {task_id}": "has it" for task_id in dag["task_ids"]}
        for kind in ("states", "tries", "xcoms"):
            flat |= {f"{dag_id} {kind} {name}": value for name, value in dag.get(kind, {}).items()}
    return flat


def _ask_dag_test(python, request, scratch, env):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW__")}
    clean |= {
        "AIRFLOW_HOME": str(scratch),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "0",
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    request["empty_database"] = str(environments.CACHE / f"empty-{_digest(_installed(python))}.db")
    ask(python, request, clean | env)


def ask(python, request, environment):
    """Have `inside.py` answer a request."""
    done = subprocess.run(
        [python, "-P", HERE / "inside.py"],
        input=json.dumps(request),
        env=environment,
        text=True,
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        raise RuntimeError(f"Airflow stopped with status {done.returncode}:\n{done.stdout[-6000:]}")


def _installed(python):
    return sorted(path.name for path in Path(python).parents[1].glob("lib/*/site-packages/*.dist-info"))


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
