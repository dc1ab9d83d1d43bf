"""Errors as a cell shows them: the user's frames, without flownb's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import TracebackType
from typing import Any

from flownb.api.debugging import own_frames
from flownb.model.errors import FlownbError
from flownb.secrets.masking import mask


class RunFailed(Exception):
    """Fails the cell that ran a task or a DAG, so that Run All stops there. What the cell defined is kept."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint
        self.traceback: list[str] | None = None

    def _render_traceback_(self) -> list[str]:
        return [*(self.traceback or [str(self)]), *filter(None, [self.hint])]


class BadSyntax(Exception):
    """Stands in for a SyntaxError in a magic's cell, which IPython would show below every frame of the magic."""


def render(shell: Any, error: BaseException, traceback: TracebackType | None) -> list[str]:
    formatter, frames = shell.InteractiveTB, own_frames(traceback, libraries=not isinstance(error, FlownbError))
    if frames is None:
        return [mask(line) for line in formatter.get_exception_only(type(error), error)]
    return [mask(line) for line in formatter.structured_traceback(type(error), error, frames, tb_offset=0)]


def shorten(kind: type[Exception], shell: Any) -> None:
    """Have IPython show errors of this kind without our frames, or its own first one."""

    def _render_traceback_(error: Exception) -> list[str]:
        return render(shell, error, error.__traceback__ and error.__traceback__.tb_next)

    kind._render_traceback_ = _render_traceback_  # type: ignore[attr-defined]


@contextmanager
def below_the_magic(shell: Any) -> Iterator[None]:
    """Leave the call of a magic out of the traceback of what is raised inside it."""
    try:
        yield
    except RunFailed:
        raise
    except SyntaxError as error:
        shown = BadSyntax(str(error))
        vars(shown)["_render_traceback_"] = partial(shell.SyntaxTB.structured_traceback, type(error), error, [])
        raise shown from None
    except Exception as error:
        below = error.__traceback__ and error.__traceback__.tb_next
        vars(error)["_render_traceback_"] = partial(render, shell, error, below)
        raise


def cell_name(shell: Any, filename: str) -> str | None:
    """`Cell In[3]` for the file name that a cell's code has."""
    named = shell.compile.format_code_name(filename)
    return " ".join(named) if named else None
