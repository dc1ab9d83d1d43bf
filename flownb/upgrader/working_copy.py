"""Keeps the user's files safe when the changes are written."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Collection
from pathlib import Path

from flownb import project
from flownb.exporter import files
from flownb.exporter.errors import Refused
from flownb.model import dates
from flownb.source import git
from flownb.upgrader.plan import Change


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
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT) as archive:
        for file, _ in changes:
            entry, status = tarfile.TarInfo(str(file.path).removeprefix(os.path.join(folder, ""))), file.path.stat()
            entry.size, entry.mode, entry.mtime = len(file.content), status.st_mode, int(status.st_mtime)
            entry.uid, entry.gid = status.st_uid, status.st_gid
            archive.addfile(entry, io.BytesIO(file.content))
    files.write(path, content.getvalue())
    return path
