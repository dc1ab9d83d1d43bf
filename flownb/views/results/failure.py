"""What to show of a failure: the user's frames and the error. The log keeps the rest."""

import re
from itertools import groupby

from flownb.model.records import TaskRecord
from flownb.secrets.masking import mask
from flownb.views.hints import reworded_error
from flownb.views.state import logs

_LINES_SHOWN = 60
_TRY = re.compile(r"^--- try \d+ ---\n", re.MULTILINE)
_START = re.compile(r"(?<!occurred:\n\n)(?<!exception:\n\n)^Traceback \(most recent call last\):", re.MULTILINE)
_CHAIN = re.compile(r"(\n\n(?:During handling of the above|The above exception was the direct).*\n\n)")
_FRAME = re.compile(r'^  File "(.*)", line \d+.*\n(?:    .*\n)*', re.MULTILINE)
_LIBRARY = re.compile(r"[/\\](?:(?:site|dist)-packages|lib[/\\]python3\.\d+)[/\\]|\.px[id]$|\.pyx$|^<frozen ")


def traceback(record: TaskRecord) -> str:
    """For a failure without a traceback, as of a shell command, it is the end of the log."""
    text = _TRY.split(logs.read_part(record).text)[-1].rstrip()
    starts = [match.start() for match in _START.finditer(text)]
    lines = _without_libraries(text[starts[-1] :]).splitlines() if starts else text.splitlines()[-10:]
    if len(lines) > _LINES_SHOWN:
        lines[_LINES_SHOWN // 2 : -_LINES_SHOWN // 2] = ["  …"]
    text, error = "\n".join(mask(line)[:2000] for line in lines), record.error or ""
    text = text if error.partition("\n")[0][:200] in text else f"{text}\n{error}".strip()
    return mask(text.replace(error, reworded_error(error)))


def _without_libraries(text: str) -> str:
    """Leave out earlier errors that never reached the user's code, and only count the frames of libraries."""
    parts = _CHAIN.split(text)
    first = next((index for index in range(0, len(parts), 2) if not _all_library(parts[index])), None)
    return text if first is None else "".join(map(_folded, parts[first:]))


def _all_library(part: str) -> bool:
    return all(_LIBRARY.search(path) for path in _FRAME.findall(part))


def _folded(part: str) -> str:
    frames = list(_FRAME.finditer(part))
    for is_library, run in groupby(reversed(frames), lambda frame: bool(_LIBRARY.search(frame[1]))):
        group = list(run)
        if is_library:
            count = f"{len(group)} frames" if len(group) > 1 else "1 frame"
            part = f"{part[: group[-1].start()]}  … {count} in libraries, listed in the log\n{part[group[0].end() :]}"
    return part
