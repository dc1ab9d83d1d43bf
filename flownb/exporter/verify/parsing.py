"""`check --verify-with`: has a real Airflow parse DAG files where they are, and notebooks as their exports."""

from __future__ import annotations

import json
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flownb.compat.loader.project_modules import Project, project_of
from flownb.exporter.draft import ALLOWABLE
from flownb.exporter.errors import Refused
from flownb.exporter.pipeline import export
from flownb.exporter.sources import is_deployed
from flownb.exporter.verify import real_airflow
from flownb.model.errors import FlownbError
from flownb.model.releases import Target, release_of
from flownb.secrets import variables
from flownb.source.program.program import Source

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

Loaded = Mapping[Source, Mapping[str, "Workflow"]]


def problems(python: str, loaded: Loaded, asked: Target | None) -> Iterator[tuple[Source, str]]:
    """What that Airflow refuses of each source, or reads differently."""
    by_project: dict[Project, list[Source]] = defaultdict(list)
    for source in loaded:
        if is_deployed(source):
            by_project[project_of(str(source.path))].append(source)
        elif problem := export_refusal(source, loaded[source].values(), asked, python):
            yield source, problem
    for project, sources in by_project.items():
        answers = parse(python, [each.path for each in sources], project.folders, _settings(project))
        for source, answer in zip(sources, answers, strict=True):
            version = answer["version"]
            if asked and release_of(version) not in asked.releases:
                raise FlownbError(f"--airflow says {asked}, and --verify-with has Airflow {version}.")
            try:
                real_airflow.require_same_graphs(answer, loaded[source], int(version[0]))
            except Refused as error:
                yield source, str(error)


def parse(python: str | Path, files: Sequence[Path], folders: Sequence[str], settings: Mapping[str, str]) -> list[Any]:
    """What Airflow makes of each file, when it can import from `folders`."""
    with tempfile.TemporaryDirectory(prefix="airflow-") as home:
        question, answer = Path(home, "question.json"), Path(home, "answer.json")
        question.write_text(json.dumps({"files": list(map(str, files)), "folders": folders}))
        script, arguments = Path(__file__).with_name("parse_script.py"), [str(question), str(answer)]
        return list(json.loads(real_airflow.run_script(str(python), script, arguments, Path(home), settings)))


def _settings(project: Project) -> dict[str, str]:
    keys = (row["key"] for row in variables.list_variables())
    found = {f"AIRFLOW_VAR_{key.upper()}": variables.get_variable(key) or "" for key in keys}
    folders = {"DAGS": project.dags_folder, "PLUGINS": f"{project.root}/plugins"}
    return found | {f"AIRFLOW__CORE__{name}_FOLDER": folder for name, folder in folders.items()}


def export_refusal(
    source: Source, dags: Collection[Workflow], target: Target | None, python: str | None = None
) -> str | None:
    """Why a notebook could not be exported, leaving aside the findings that `check` reports by themselves."""
    dag_ids, version = [dag.dag_id for dag in dags], min(dag.dialect.version for dag in dags)
    with tempfile.TemporaryDirectory(prefix="export-") as folder:
        try:
            export(
                source.path,
                airflow=str(target) if target else None,
                dag=dag_ids,
                written_for=version,
                bundle=folder,
                allow=ALLOWABLE,
                check=True,
                verify_with=python,
            )
        except Refused as error:
            return str(error)
    return None
