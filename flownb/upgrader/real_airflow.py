"""`--verify-with`: has a real Airflow parse the upgraded copy, and compares its DAGs with those from before."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from flownb.exporter.verify.real_airflow import run_script
from flownb.model.errors import FlownbError
from flownb.model.releases import Target
from flownb.upgrader.deployment import Defaults
from flownb.upgrader.facts import RUNS, Facts
from flownb.upgrader.plan import DagFile


def ask(python: str, files: list[DagFile], imports: list[str], defaults: Defaults, now: datetime) -> Any:
    from flownb.secrets import variables

    keys = [row["key"] for row in variables.list_variables()]
    environment = {f"AIRFLOW_VAR_{key.upper()}": variables.get_variable(key) or "" for key in keys}
    environment["AIRFLOW__CORE__DEFAULT_TIMEZONE"] = defaults.timezone
    environment["AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT"] = str(defaults.is_catchup_set and defaults.catchup)
    question = {"files": [(str(each.path), str(each.root)) for each in files], "imports": imports}
    with tempfile.TemporaryDirectory(prefix="airflow-") as home:
        Path(home, "question.json").write_text(json.dumps({**question, "now": now.isoformat(), "runs": RUNS}))
        return json.loads(
            run_script(python, Path(__file__).with_name("airflow_script.py"), [], Path(home), environment)
        )


def require_version(answer: Any, target: Target) -> None:
    if not answer["version"].startswith(f"{target}."):
        raise FlownbError(f"--verify-with needs Airflow {target}, and that Python has {answer['version']}.")


def faults(before: dict[str, Facts], theirs: Any, version: str) -> Iterator[tuple[str, str]]:
    """Each with the id of its DAG, or "" if it is the file's."""
    if theirs["error"]:
        yield "", f"Airflow {version} can't load this file: {theirs['error']}"
        return
    for dag_id, facts in before.items():
        dag = theirs["dags"].get(dag_id)
        if not dag:
            yield dag_id, f"Airflow {version} finds no DAG {dag_id}."
            continue
        runs = [tuple(map(datetime.fromisoformat, each)) for each in dag["runs"]]
        compared = {
            "tasks or edges": dag["upstream"] == {task_id: ids for task_id, (_, ids) in facts.graph.items()},
            "runs": runs == facts.runs and facts.catchup in (None, dag["catchup"]),
        }
        for what in (what for what, is_same in compared.items() if not is_same):
            yield dag_id, f"Airflow {version} gives {dag_id} other {what} than it had."
