"""A user's file as text with plain line ends, and changed text as the bytes that the user's editor would save."""

from __future__ import annotations

import codecs
import io
import re
import tokenize
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flownb.line_diff import LineMatcher
from flownb.model.errors import FlownbError

_LINE_END = re.compile(r"\r\n|\r|\n")
# PowerShell writes a redirected `pip freeze` as UTF-16, and pip reads it.
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class TextFile:
    path: Path
    content: bytes

    @classmethod
    def read(cls, path: Path) -> TextFile:
        try:
            return cls(path, path.read_bytes())
        except OSError as error:
            raise FlownbError(f"{path} can't be read: {error.strerror}.") from None

    @cached_property
    def text(self) -> str:
        """Each line ends in a line feed alone, and there is no byte order mark."""
        return _LINE_END.sub("\n", self._decoded) if "\r" in self._decoded else self._decoded

    def encoded(self, text: str) -> bytes:
        """`text` in this file's encoding. A line keeps the end that it had, and a new line gets the usual one."""
        if "\r" in self._decoded:
            text = self._with_line_ends(text)
        try:
            return self._mark + text.encode(self._encoding, self._errors)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise FlownbError(f"{self.path} is in {self._encoding}, which has no {character!r}.") from None

    @cached_property
    def _mark(self) -> bytes:
        return next((mark for mark in _MARKS if self.content.startswith(mark)), b"")

    @cached_property
    def _encoding(self) -> str:
        if self.path.suffix == ".py" and not self._mark:
            return tokenize.detect_encoding(io.BytesIO(self.content).readline)[0]
        return _MARKS.get(self._mark, "utf-8")

    @property
    def _errors(self) -> str:
        """Only Python says what its encoding is. In other files, bytes that are not UTF-8 pass through."""
        return "strict" if self.path.suffix == ".py" else "surrogateescape"

    @cached_property
    def _decoded(self) -> str:
        try:
            return self.content.removeprefix(self._mark).decode(self._encoding, self._errors)
        except (SyntaxError, UnicodeDecodeError) as error:
            raise FlownbError(f"{self.path} is not UTF-8 text ({error}). Save it as UTF-8.") from None

    def _with_line_ends(self, text: str) -> str:
        ends, lines = _LINE_END.findall(self._decoded), text.split("\n")
        counts = Counter(ends)
        wanted = [counts.most_common(1)[0][0]] * (len(lines) - 1) + [""]
        matcher = LineMatcher(self.text.split("\n")[:-1], lines[:-1])
        for _, old, old_end, new, new_end in matcher.get_opcodes() if len(counts) > 1 else ():
            count = min(old_end - old, new_end - new)
            wanted[new : new + count] = ends[old : old + count]
        return "".join(line + end for line, end in zip(lines, wanted, strict=True))
