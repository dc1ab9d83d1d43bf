"""Writes exports whole or not at all, and never over what someone else wrote."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flownb import project
from flownb.exporter.errors import Refused
from flownb.line_diff import unified_diff
from flownb.model.errors import FlownbError
from flownb.model.releases import Target
from flownb.secrets.masking import mask
from flownb.source.text_file import TextFile

if TYPE_CHECKING:
    from flownb.exporter.requirements import Needs

_STAMP = re.compile(rb"\A# Exported for Airflow (?P<airflow>[\d.-]+), checksum (?P<checksum>\w+)\..*\n")
# Lists the other files of a bundle with their checksums, since not all of them can carry a comment.
MANIFEST = ".exported.json"


class Stamp(NamedTuple):
    """What the first line of an export says."""

    airflow: str
    checksum: str


def stamped(text: str, target: Target, source: Path | None = None) -> str:
    """The text under a first line that has its checksum, and names its `source` by the path within its project."""
    stamp = f"# Exported for Airflow {target}, checksum {_checksum(text.encode())}. Edit the source and export again."
    if source and source.is_file():
        name = Path(os.path.relpath(source, project.root(source.parent))).as_posix()
        # Python would take "coding:" on this line for the file's encoding.
        if name.isprintable() and not re.search("coding[:=]", name):
            stamp += f" Source: {name}"
    return f"{stamp}\n{text}"


def read_stamp(text: str) -> Stamp | None:
    found = _STAMP.match(text.encode())
    return Stamp(found["airflow"].decode(), found["checksum"].decode()) if found else None


def checksum_of(text: str) -> str:
    """What the first line of this export would say if it had not been edited."""
    return _checksum(_STAMP.sub(b"", text.encode()))


def unstamped(text: str) -> str:
    """An export can be the source of another."""
    return (
        re.sub(rb"\A# ruff: noqa: .*RUF100.*\n", b"", rest).decode()
        if (rest := _STAMP.sub(b"", text.encode())) != text.encode()
        else text
    )


def bundle_files(name: str, text: str, needs: Needs) -> dict[str, bytes]:
    """A DAG folder, by path. Connections and Variables are in it by name alone."""
    files = {path: file.read_bytes() for path, file in (needs.modules | needs.templates).items()}
    if name in files:
        raise Refused(f"The DAG file would be called {name}, like a module that it imports. Give it another name.")
    settings = [f"AIRFLOW_CONN_{each.upper()}" for each in needs.connections]
    settings += [*(f"AIRFLOW_VAR_{each.upper()}" for each in needs.variables), *needs.environment]
    files |= {name: text.encode(), "requirements.txt": "".join(f"{each}\n" for each in needs.packages).encode()}
    return files | ({".env.example": "".join(f"{each}=\n" for each in settings).encode()} if settings else {})


def with_manifest(folder: Path, files: Mapping[str, bytes]) -> dict[Path, bytes]:
    checksums = _manifest(folder) | {name: _checksum(content) for name, content in files.items()}
    manifest = json.dumps(checksums, indent=2, sort_keys=True) + "\n"
    return {folder / name: content for name, content in {**files, MANIFEST: manifest.encode()}.items()}


def outdated(files: Mapping[Path, bytes]) -> list[Path]:
    """Git may have changed the line ends, which is no change."""
    return [
        path
        for path, content in files.items()
        if not path.is_file() or _checksum(path.read_bytes()) != _checksum(content)
    ]


def differences(files: Mapping[Path, bytes]) -> str:
    """From what is on disk to these contents, in the unified format."""
    found = (
        unified_diff(TextFile.read(path).text if path.is_file() else "", TextFile(path, content).text, path.as_posix())
        for path, content in files.items()
        if path.name != MANIFEST
    )
    return mask("".join(found))


def require_ours(paths: list[Path], bundle: Path | None) -> None:
    listed = {bundle / name: checksum for name, checksum in _manifest(bundle).items()} if bundle else {}
    for path in (path for path in paths if path.exists() and path.name != MANIFEST):
        if path.is_dir():
            raise FlownbError(f"{path} is a folder. Name a file, such as {path / 'my_dag.py'}.")
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        stamp = _STAMP.match(content)
        written, now = (stamp["checksum"].decode(), content[stamp.end() :]) if stamp else (listed.get(path), content)
        if written != _checksum(now):
            why = "has been edited since it was exported" if written else "was not written by an export"
            advice = "Carry the edits back with sync" if stamp else "Choose another path"
            raise Refused(f"{path} {why}, and would be lost. {advice}, or overwrite it with --force (force=True).")


def write(path: Path, content: bytes) -> None:
    path = path.resolve() if path.is_symlink() else path  # A link stays a link.
    # Airflow may be watching the folder, and looks only at names that end in .py.
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        if not (exists := path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            if exists:
                draft.chmod(path.stat().st_mode)
            os.replace(draft, path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise FlownbError(f"{path} can't be written: {error.strerror}.") from None


def _manifest(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]
