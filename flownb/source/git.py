"""What git knows of a user's files. Without git, or outside a repository, it knows nothing."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from flownb.model.errors import FlownbError


def tracked(folder: Path) -> set[Path]:
    return _paths(folder, "ls-files", "-z")


def uncommitted(folder: Path) -> set[Path]:
    """The files in a folder that are edited, staged or untracked. Ignored ones are not among them."""
    edited = _paths(folder, "ls-files", "-z", "--others", "--exclude-standard")
    for staged in ([], ["--cached"]):
        edited |= _paths(folder, "diff", *staged, "--name-only", "--relative", "-z")
    return edited


def versions(path: Path) -> Iterator[bytes]:
    """What a file held in the index and in each commit that changed it, the latest first, across renames."""
    yield _git(path.parent, "show", f":./{path.name}")
    if _git(path.parent, "rev-list", "--all", "-1"):
        log = _git(path.parent, "log", "--all", "--follow", "--raw", "--no-abbrev", "--format=", "--", path.name)
        for line in filter(None, log.splitlines()):
            yield _git(path.parent, "cat-file", "blob", line.split()[3].decode())


def _paths(folder: Path, *arguments: str) -> set[Path]:
    listed = _git(folder, *arguments, required=True)
    return {folder / os.fsdecode(name) for name in listed.split(b"\0") if name}


def _git(folder: Path, *arguments: str, required: bool = False) -> bytes:
    if not (shutil.which("git") and any((each / ".git").exists() for each in (folder, *folder.parents))):
        return b""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode and required:
        raise FlownbError(
            f"git can't say what is committed in {folder}: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout
