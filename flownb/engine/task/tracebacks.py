"""Errors as the user should see them: their own frames, not ours."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable

from flownb.model.code_location import PACKAGE_FOLDER
from flownb.secrets.masking import mask

#: Each may give a better name for a source file, such as `Cell In[3]`.
namers: list[Callable[[str], str | None]] = []


def is_ours(filename: str) -> bool:
    return filename.startswith(PACKAGE_FOLDER) or f"{os.sep}jinja2{os.sep}" in filename


def summary(error: BaseException) -> str:
    """`ValueError: no rows`."""
    text = mask(str(error))
    return f"{type(error).__name__}: {text[:2000]}" if text else type(error).__name__


def describe(error: BaseException) -> str:
    """The traceback, with the errors that led to it."""
    report = traceback.TracebackException.from_exception(error)
    todo = [report]
    for part in todo:
        part.stack[:] = [frame for frame in part.stack if not is_ours(frame.filename)]
        for frame in part.stack:
            frame.filename = next(filter(None, (namer(frame.filename) for namer in namers)), frame.filename)
        todo += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return mask("".join(report.format()).replace("flownb.model.errors.", "").rstrip())
