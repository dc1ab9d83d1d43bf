"""Run by real Airflow's Python. It answers the question.json in its throwaway Airflow home with an answer.json."""

from __future__ import annotations

import json
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any


def main() -> None:
    import airflow

    home = Path(os.environ["AIRFLOW_HOME"])
    question = json.loads((home / "question.json").read_text())
    answer = {"version": airflow.__version__, "files": [], "importable": []}
    if not airflow.__version__.startswith("2."):
        sys.dont_write_bytecode = True
        answer["files"] = [_parse(path, root, question) for path, root in question["files"]]
        answer["importable"] = list(filter(_is_importable, question["imports"]))
    (home / "answer.json").write_text(json.dumps(answer))


def _is_importable(path: str) -> bool:
    module, _, name = path.rpartition(".")
    try:
        exec(f"from {module} import {name}", {})
    except ImportError:
        return False
    return True


def _parse(path: str, root: str, question: Any) -> Any:
    try:
        from airflow.dag_processing.dagbag import DagBag
    except ImportError:  # Before Airflow 3.2.
        from airflow.models.dagbag import DagBag

    if os.getcwd() != root:  # Two parts of one repository may each have a `utils`.
        for name, module in list(sys.modules.items()):
            places = [getattr(module, "__dict__", {}).get("__file__") or "", *vars(module).get("__path__", ())]
            if any(str(place).startswith(question.get("root", root) + os.sep) for place in places):
                del sys.modules[name]
        question["root"] = root
        os.chdir(root)
    before = list(sys.path)
    sys.path += [os.path.join(root, name) for name in ("dags", "config", "plugins", "", "include")]
    sys.path.append(os.path.dirname(path))
    try:
        bag = DagBag(path)
        if error := "\n".join(bag.import_errors.values()):
            return {"error": error.strip().split("\n\n")[-1].split("\n")[-1]}
        return {"error": "", "dags": {dag_id: _facts(dag, question) for dag_id, dag in bag.dags.items()}}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    finally:
        sys.path[:] = before


def _scheduling(timetable: Any) -> Any:
    try:
        from airflow.serialization.encoders import coerce_to_core_timetable
    except ImportError:  # Before Airflow 3.2, a DAG has the scheduler's own.
        return timetable
    return coerce_to_core_timetable(timetable)


def _facts(dag: Any, question: Any) -> Any:
    import pendulum
    from airflow.timetables.base import TimeRestriction

    timetable, now = _scheduling(dag.timetable), datetime.fromisoformat(question["now"])
    start = min(filter(None, [dag.start_date, *(task.start_date for task in dag.tasks)]), default=None)
    ends = [task.end_date for task in dag.tasks]
    end = max(filter(None, [dag.end_date, *(ends if all(ends) else [])]), default=None)
    first = max(start, now) if start and not start.microsecond else now
    restriction = TimeRestriction(pendulum.instance(first), end and pendulum.instance(end), True)
    runs: list[list[str]] = []
    last = None
    while start and timetable.can_be_scheduled and len(runs) < question["runs"]:
        if not (info := timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)):
            break
        last = info.data_interval
        runs.append([moment.isoformat() for moment in (info.run_after, last.start, last.end)])
    upstream = {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks}
    return {"upstream": upstream, "catchup": dag.catchup, "runs": runs}


if __name__ == "__main__":
    main()
