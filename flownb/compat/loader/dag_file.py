"""The file that a loaded DAG came from, so that the DAG can follow edits to it."""

from __future__ import annotations

import warnings
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from flownb.compat.loader import project_modules
from flownb.compat.loader.execute import LoadError, Script, run_script
from flownb.model.runtime import Access
from flownb.providers.connection import current_access, outside_tasks

if TYPE_CHECKING:
    from flownb.api.dag import DAG


class PassedOver(UserWarning):
    """A notebook was loaded without its lines of unknown effect. Its DAGs can be looked at, but not run."""


class DagFile:
    """One load of one file. It is the `origin` of each DAG that it gave."""

    def __init__(
        self, path: str, project: project_modules.Project, airflow: int | None, script: Script | None = None
    ) -> None:
        """With a `script`, that is run in place of what the file holds, and edits are not followed."""
        self.path, self.project, self.airflow, self.script = path, project, airflow, script
        self.dags: dict[str, DAG] = {}
        self._access = current_access()
        self._load()

    def _load(self) -> None:
        content = b"" if self.script else project_modules.content_of(self.path)
        if content is None:
            raise LoadError(f"{self.path} is no longer there. If it was moved, load it from its new place.")
        script = self.script or script_of(self.path, content)
        if script.unknown:
            from flownb.source.program.unknown import passed_over

            warnings.warn_explicit(passed_over(script.unknown), PassedOver, self.path, 0)
        with outside_tasks(self._access):
            defined = run_script(script, self.project, self.airflow)
        self.unknown, self.refusals = script.unknown, script.refusals
        self._content, self._generation = content, self.project.generation
        self._module, self.made_in = defined.module, defined.made_in
        self._defined = {dag.dag_id for dag in defined.dags}
        for dag in defined.dags:
            dag.origin = _Origin(self, dag.dag_id)
            if (held := self.dags.setdefault(dag.dag_id, dag)) is not dag:
                held.replace_definition(dag)

    def refresh(self, dag_id: str) -> None:
        with project_modules.lock:
            self.project.activate()
            if self.script:
                return
            if self._generation != self.project.generation or self._content != project_modules.content_of(self.path):
                self._load()
            if dag_id not in self._defined:
                now = ", ".join(sorted(self._defined)) or "none"
                raise LoadError(f"{self.path} no longer defines {dag_id}. Load it again: its DAGs are now {now}.")

    def reload(self, access: Access) -> None:
        with project_modules.lock:
            self.project.activate()
            self.project.forget_all()
            before, self._access = self._access, access
            try:
                self._load()
            except LoadError:
                self._access = before
                raise

    def modules(self) -> list[ModuleType]:
        return [self._module, *self.project.modules()]


class _Origin:
    def __init__(self, file: DagFile, dag_id: str) -> None:
        self._file, self._dag_id = file, dag_id
        self.worker_setup = file.project.activate
        self.modules = file.modules
        self.reload = file.reload

    def refresh(self) -> None:
        """Load the file again if it or a project module was edited."""
        self._file.refresh(self._dag_id)

    def require_runnable(self) -> None:
        """Raise if the notebook has lines that must be marked before its tasks may run."""
        if self._file.unknown:
            from flownb.source.program.unknown import unmarked

            raise unmarked(self._file.unknown, "Nothing was run")
        if refusal := self._file.refusals.get(self._dag_id):
            raise LoadError(f"Nothing was run. {refusal}")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process follows no edits."""
        return type(None), ()


def script_of(path: str, content: bytes) -> Script:
    # Only a file with cell markers or a jupytext header can be a notebook: others are spared the imports.
    if not path.endswith(".py") or b"# %" in content or b"jupyte" in content:
        from flownb.source.cells import is_notebook, read_cells

        if is_notebook(Path(path)):
            from flownb.source.program.program import Source

            source = Source(read_cells(Path(path)), Path(path))
            program = source.program()
            refusals = {each.dag_id: each.text for each in reversed(source.refusals)}
            return Script(path, program.text, program.where, source.unknown, refusals)
    if not path.lower().endswith(".py"):
        advice = (
            "Unzip it and load the folder." if path.endswith(".zip") else "Give a .py file, a notebook or a folder."
        )
        raise LoadError(f"{path} is neither a Python file nor a notebook. {advice}")
    return Script(path, content)
