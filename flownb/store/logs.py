"""Adding to a task instance's log: in its record while short, in a file once long, and never past the limit."""

from __future__ import annotations

from pathlib import Path

from flownb.model.records import TaskRecord
from flownb.store.files import new_file, writing

IN_ROW = 16_000
MAX_BYTES = 256_000_000
_CUT = f"\n[flownb] The log has reached its limit of {MAX_BYTES // 10**6} MB. The rest is dropped.\n"


def append(task: TaskRecord, text: str, folder: Path) -> None:
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()  # SQLite refuses lone surrogates.
    if not task.log_file and len(task.log) + len(text) <= IN_ROW:
        task.log += text
        return
    path = folder / task.log_file if task.log_file else new_file(folder, "log")
    size = path.stat().st_size if task.log_file and path.exists() else 0
    with writing(path, size), open(path, "ab") as file:
        data, room = (task.log + text).encode(), MAX_BYTES - size
        if room > 0:
            file.write(data if len(data) < room else data[:room] + _CUT.encode())
    task.log_file, task.log = path.name, ""
