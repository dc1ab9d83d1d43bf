"""Has a real Airflow parse an export, and perhaps run it, away from that Airflow's own home and database."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flownb.exporter.errors import Refused
from flownb.exporter.requirements import Needs
from flownb.model import jsonb
from flownb.model.errors import FlownbError
from flownb.model.runtime import Access
from flownb.secrets import masking

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


def interpreter(python: str | os.PathLike[str]) -> str:
    """The Python that is meant. A virtual environment's folder will do."""
    path = Path(python).expanduser()
    if not (found := shutil.which(path / "bin" / "python" if path.is_dir() else path)):
        raise FlownbError(
            f"--verify-with needs the Python of an environment that has Airflow, and {python} is no program."
        )
    return os.path.abspath(found)


def ask(python: str, files: Mapping[str, bytes], name: str, needs: Needs, run_on: str | None) -> Any:
    """What Airflow makes of the file `name`, in a DAG folder that holds `files`."""
    with tempfile.TemporaryDirectory(prefix="airflow-") as scratch:
        folder, answer = Path(scratch, "dags"), Path(scratch, "answer.json")
        for relative, content in files.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content)
        script = Path(__file__).with_name("airflow_script.py")
        arguments = [str(folder / name), str(answer), jsonb.__file__, *filter(None, [run_on])]
        settings = _stored(needs, with_connections=bool(run_on))
        settings["AIRFLOW__CORE__PLUGINS_FOLDER"] = str(folder / "plugins")
        text = run_script(python, script, arguments, Path(scratch), settings)
        return json.loads(text.replace(f"{folder}/", ""))


def run_script(python: str, script: Path, arguments: list[str], home: Path, settings: Mapping[str, str]) -> str:
    """Run a script with that Airflow and a throwaway `home`, and return the answer.json that it writes there."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("AIRFLOW_", "PYTHON"))}
    environment |= {
        key: value for key, value in os.environ.items() if key.startswith(("AIRFLOW_VAR_", "AIRFLOW_CONN_"))
    }
    environment |= {
        **settings,
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "PATH": os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", "")]),
    }
    start = f"import runpy, sys; sys.path.pop(0); runpy.run_path({str(script)!r}, run_name='__main__')"
    done = subprocess.run(
        [python, "-c", start, *arguments], env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
    if not (answer := home / "answer.json").exists():
        reason = masking.mask(done.stderr.decode(errors="replace").strip()[-1500:])
        if "No module named 'airflow'" in reason:
            raise FlownbError(f"{python} has no Airflow. Give --verify-with the Python of an environment that has.")
        raise FlownbError(f"The Airflow of {python} stopped before it could answer:\n{reason}")
    return answer.read_text()


def _stored(needs: Needs, with_connections: bool) -> dict[str, str]:
    """The Variables and connections that the file names, as Airflow takes them from the environment."""
    from flownb.secrets import connections, variables

    values = {f"AIRFLOW_VAR_{key.upper()}": variables.get_variable(key) for key in needs.variables}
    for conn_id in set(needs.connections).intersection(connections.connection_ids()) if with_connections else ():
        values |= connections.as_environment(conn_id, connections.get_connection(conn_id, Access()))
    return {key: value for key, value in values.items() if value is not None}


def require_same_graphs(answer: Any, dags: Mapping[str, Workflow], target: int) -> None:
    version = answer["version"]
    if not version.startswith(f"{target}."):
        raise FlownbError(
            f"The file is for Airflow {target}, and --verify-with has Airflow {version}. Add --airflow {version[0]}."
        )
    if answer["error"]:
        raise Refused(f"Airflow {version} can't load the file:\n{masking.mask(answer['error'])}")
    if found := list(_graph_differences(answer["upstream"], dags)):
        raise Refused(
            f"Airflow {version} reads the file differently:\n" + "\n".join(f"- {each}" for each in found[:10])
        )


def _graph_differences(theirs: Mapping[str, Mapping[str, list[str]]], dags: Mapping[str, Workflow]) -> Iterator[str]:
    for dag_id, dag in dags.items():
        ours = {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks}
        if dag_id not in theirs:
            yield f"it finds no DAG {dag_id}"
            continue
        for task_id in sorted(ours.keys() | theirs[dag_id].keys()):
            if (here := ours.get(task_id, "no such task")) != (there := theirs[dag_id].get(task_id, "no such task")):
                yield f"the upstream of {dag_id}.{task_id} is {here} here, and {there} there"
