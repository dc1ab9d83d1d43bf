"""Which files of a dbt project a task of Cosmos depends on. dbt reads them in a process that we can't watch."""

import os
from pathlib import Path
from typing import Any

from flownb.model import runtime


def record_files(real: Any) -> None:
    """Make the running task's result stale when its model, or what all models share, is edited."""
    running: Any = runtime.current.get()
    project = vars(real).get("project_dir")
    if not (running and project and any(cls.__module__.startswith("cosmos.") for cls in type(real).__mro__)):
        return
    project = Path(os.path.abspath(project))
    running.reads.leave_out(str(project))  # It is named in dbt's command, and so would count as a whole.
    own = (vars(real).get("extra_context") or {}).get("dbt_node_config", {}).get("file_path")
    shared = [*project.glob("*.yml"), *project.glob("macros/**/*.sql")]
    if own:
        folder = Path(own).parent
        files = [*shared, Path(own), *folder.glob("*.yml"), *folder.glob("*.yaml")]
    else:  # It runs a selection of its own, such as a whole `dbt build`.
        built = {"target", "dbt_packages", "logs"}
        every = (path for path in project.rglob("*") if path.suffix in (".sql", ".yml", ".yaml", ".csv", ".py"))
        files = [path for path in every if path.relative_to(project).parts[0] not in built]
    for path in filter(Path.is_file, files):
        running.use(f"file:{os.path.abspath(path)}", path.read_text(encoding="utf-8"))
