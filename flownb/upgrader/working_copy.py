"""A copy of the project to verify, and keeping the user's files safe when the changes are written."""

from __future__ import annotations

import io
import os
import shutil
import tarfile
from collections.abc import Collection, Mapping
from pathlib import Path

from flownb import project
from flownb.exporter import files
from flownb.exporter.errors import Refused
from flownb.model import dates
from flownb.source import git
from flownb.upgrader.files import is_source_folder
from flownb.upgrader.plan import Change


def stage(source: Path, copy: Path, folder: Path, changes: Mapping[Path, Change]) -> None:
    """Copy `source`, which is or holds the project's `folder`, with the changes made. Only Python is really copied."""
    copy.mkdir(parents=True)
    for path in source.iterdir():
        if path in changes:
            (copy / path.name).write_bytes(changes[path].file.encoded(changes[path].text))
        elif path.is_dir() and (
            folder.is_relative_to(path) or (path.is_relative_to(folder) and is_source_folder(path))
        ):
            stage(path, copy / path.name, folder, changes)
        elif path.suffix == ".py" and path.is_relative_to(folder) and os.access(path, os.R_OK) and path.is_file():
            shutil.copyfile(path, copy / path.name)  # Code that resolves `__file__` must stay in the copy.
        elif path.name != "__pycache__":
            (copy / path.name).symlink_to(path)


def require_committed(folder: Path, paths: Collection[Path]) -> None:
    if dirty := sorted(git.uncommitted(folder).intersection(paths)):
        names = ", ".join(str(path.relative_to(folder)) for path in dirty[:10]) + ", …" * (len(dirty) > 10)
        raise Refused(
            f"Nothing was changed, since these files have uncommitted changes: {names}. Commit or stash them, "
            "look first with --diff, or go on with --force (force=True)."
        )


def write(folder: Path, changes: Collection[Change]) -> Path | None:
    """Write all the changes or none. Returns an archive of the files as they were, unless git has them all."""
    for file, _ in changes:
        if not file.path.is_file() or file.path.read_bytes() != file.content:
            raise Refused(f"Nothing was changed, since {file.path} was edited during the upgrade. Run it again.")
    contents = {file: file.encoded(text) for file, text in changes}
    is_safe = {file.path for file in contents} <= git.tracked(folder) - git.uncommitted(folder)
    backup = None if is_safe else _archive(folder, changes)
    written = []
    try:
        for file, content in contents.items():
            files.write(file.path, content)
            written.append(file)
    except BaseException:
        for file in written:
            files.write(file.path, file.content)
        raise
    return backup


def _archive(folder: Path, changes: Collection[Change]) -> Path:
    """Not a folder or a zip file, where Airflow would find the old DAGs."""
    path, content = project.make_home() / f"before-upgrade-{dates.now():%Y%m%d-%H%M%S-%f}.tar.gz", io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=1) as archive:
        for file, _ in changes:
            archive.add(file.path, file.path.relative_to(folder).as_posix())
    files.write(path, content.getvalue())
    return path
