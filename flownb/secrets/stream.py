"""Masking output that arrives in pieces, which may split a secret anywhere."""

from itertools import takewhile

from flownb.secrets import definition
from flownb.secrets.masking import mask, unfinished_secret

_LONGEST_LINE = 1_000_000
_CONTEXT = 200


class MaskedStream:
    """One stream's text. Each method returns what may be shown now, masked.

    >>> stream = MaskedStream()
    >>> [stream.add("password=open"), stream.flush(), stream.add("sesame\\n")]
    ['', '', 'password=***\\n']
    """

    __slots__ = ("_held", "_shown")

    def __init__(self) -> None:
        self._held = ""
        #: The end of what has been shown of the current line, unmasked. A secret's name may be in it.
        self._shown = ""

    def add(self, text: str) -> str:
        """Take more text, and give the lines that it completes."""
        self._held += text
        if end := max(text.rfind("\n"), text.rfind("\r")) + 1:
            lines, self._shown = self._release(len(self._held) - len(text) + end), ""
            return lines
        return self._release(unfinished_secret(self._held)) if len(self._held) > _LONGEST_LINE else ""

    def flush(self) -> str:
        """The unfinished line, but for an end that more text could make a secret."""
        if not self._held or definition.may_continue(self._shown + self._held):
            return ""
        return self._release(unfinished_secret(self._held))

    def close(self) -> str:
        """All the rest, when no more will come."""
        return self._release(len(self._held)) if self._held else ""

    def _release(self, length: int) -> str:
        text, self._held = self._shown + self._held[:length], self._held[length:]
        masked = mask(text)
        if self._shown:
            same = takewhile(lambda pair: pair[0] == pair[1], zip(mask(self._shown), masked, strict=False))
            masked = masked[len(list(same)) :]
        # Cut at a blank, since the end of a secret would be masked differently from the whole.
        self._shown = text if len(text) <= _CONTEXT else text[-_CONTEXT:].partition(" ")[2]
        return masked
