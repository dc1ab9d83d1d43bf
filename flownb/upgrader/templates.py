"""The template files that a project's DAGs use."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from flownb.source.needs import INCLUDED, template_folders, template_texts
from flownb.source.text_file import TextFile

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow

#: A template's file, if it has one, and its text.
Template = tuple[Path | None, str]


class Templates:
    """Finds template files as Airflow would. A search path that is only on the server is made up for by `paths`."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = paths
        self._read: dict[Path, TextFile] = {}

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self._paths:
            found[path.name].append(path)
        return found

    def of_dag(self, dag: Workflow) -> dict[str, list[Template]]:
        """Each task's templates, included ones too."""
        return {task.task_id: list(self._of_task(task)) for task in dag.tasks}

    def _of_task(self, task: BaseOperator) -> Iterator[Template]:
        waiting, seen = list(template_texts(task)), set()
        while waiting:
            text, is_file = waiting.pop()
            paths = self._find(text, template_folders(task.dag)) if is_file and "{" not in text else []
            found: list[Template] = [(path, self.file(path).text) for path in paths]
            for path, content in found or [(None, text)]:
                if "{" in content and (path, content) not in seen:
                    seen.add((path, content))
                    waiting += [(name, True) for name in INCLUDED.findall(content)]
                    yield path, content

    def file(self, path: Path) -> TextFile:
        return self._read.get(path) or self._read.setdefault(path, TextFile.read(path))

    def _find(self, name: str, folders: list[str]) -> list[Path]:
        name = name.lstrip("/")
        places = (os.path.abspath(os.path.join(folder, name)) for folder in folders)
        if found := next(filter(os.path.isfile, places), None):
            return [Path(found)]
        if all(map(os.path.isdir, folders)):
            return []
        return [path for path in self._by_name.get(os.path.basename(name), ()) if path.as_posix().endswith(f"/{name}")]
