"""XCom values as text. Every read decodes afresh, so no task can change what another stored.

The text is JSON, or `@NAME` followed by the names of its frames when the JSON is long and lies in a file.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flownb.model.dialect import Dialect
from flownb.model.errors import FlownbError, LimitExceeded
from flownb.store.files import checked, new_file, seal, writing
from flownb.store.xcom import decoding
from flownb.store.xcom.cell_values import from_xcom
from flownb.store.xcom.encoding import Encoder, Unstorable, Written, tag
from flownb.store.xcom.limit import MAX_JSON, require_room, too_big

IN_ROW = 64_000
_FOR_TASK: dict[str, Callable[[Any], Any]] = {"object": decoding.object_for_task, "huge": decoding.refuse_huge}
_FOR_VIEWER: dict[str, Callable[[Any], Any]] = {"object": decoding.object_for_viewer, "huge": int}
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True, repr=False)
class Withheld:
    """What a viewer gets for an XCom that could not be pulled from a server."""

    reason: str

    def __repr__(self) -> str:
        return f"<not pulled: {self.reason}>"


class Codec:
    """Encodes as a dialect's Airflow would store, with big values in `folder`."""

    def __init__(self, dialect: Dialect, folder: Path) -> None:
        self.dialect = dialect
        self.folder = folder

    def encode(
        self,
        value: Any,
        subject: str = "the value",
        written: Written | None = None,
        on_reorder: Callable[[str], None] | None = None,
    ) -> str:
        """Raises `Unstorable`, which speaks of the value as `subject`. Calls that share `written` share frames.

        `on_reorder` is called with the subject if the keys of a dict in it change places.
        """
        if type(value) is int and -(2**63) <= value < 2**63:
            return str(value)
        require_room(value, subject)
        encoder = Encoder(self.dialect, self.folder, {} if written is None else written)
        try:
            text = _dumps(encoder.top(value))
        except RecursionError:
            error = Unstorable("nested too deep, or inside itself", "Flatten it.")
            error.subject = subject
            raise error from None
        except MemoryError:
            raise LimitExceeded(f"There is no memory to store {subject}. Write a file and return its path.") from None
        except Unstorable as error:
            error.subject = subject
            raise error.with_traceback(None) from None
        if on_reorder and encoder.has_reordered:
            on_reorder(subject)
        if len(text) <= IN_ROW:
            return text
        if len(text) > MAX_JSON:
            raise too_big(subject)
        path = new_file(self.folder, "json")
        with writing(path):
            path.write_text(text)
            return " ".join([f"@{seal(path)}", *encoder.files])

    def decode(self, text: str) -> Any:
        """The value as a task receives it."""
        if text.isdigit():
            return int(text)
        self.require_value(text)
        return self._load(text, _FOR_TASK, self._frame)

    def view(self, text: str, frame: Callable[[Path], Any] | None = None) -> Any:
        """The value, to be looked at. `frame` may stand in for reading a whole DataFrame from its file.

        What a task cell converted in order to store it, such as a Series, is converted back.
        """
        if decoding.is_converted(data := self._json(text)):
            return from_xcom(self.stored(data))
        return self.stored(data, frame)

    def stored(self, text: str, frame: Callable[[Path], Any] | None = None) -> Any:
        """The value, to be looked at, as Airflow would hold it."""
        read = (lambda name: frame(self.folder / name)) if frame else self._frame
        return self._load(text, _FOR_VIEWER, read)

    @staticmethod
    def withheld(reason: str) -> str:
        """The text for an XCom whose value is not to be had. A task that reads it fails with `reason`."""
        return _dumps(tag("withheld", reason))

    @staticmethod
    def require_value(text: str) -> None:
        """Raise the reason, if the text is from `withheld`."""
        if text.startswith('{"$":"withheld"'):
            raise FlownbError(json.loads(text)["v"])

    def items(self, text: str) -> list[str] | None:
        """The encoded items of a list, a tuple or a dict (as pairs), to map over. None for any other value."""
        self.require_value(text)
        data = json.loads(self._json(text))
        if isinstance(data, dict):
            if data.get("$") == "tuple":
                data = data["v"]
            elif data.get("$", "dict") == "dict":
                data = [tag("tuple", list(pair)) for pair in (data["v"] if "$" in data else data.items())]
        return list(map(_dumps, data)) if isinstance(data, list) else None

    def _json(self, text: str) -> str:
        return checked(self.folder / text[1:].partition(" ")[0]).read_text() if text[0] == "@" else text

    def _load(self, text: str, own: Mapping[str, Callable[[Any], Any]], frame: Callable[[str], Any]) -> Any:
        text = self._json(text)
        if '"$"' not in text:
            return json.loads(text)
        readers = {**decoding.READERS, **own, "frame": frame, "withheld": Withheld}
        return json.loads(text, object_hook=lambda data: readers[data["$"]](data["v"]) if "$" in data else data)

    def _frame(self, name: str) -> Any:
        from flownb.store.xcom import frames

        return frames.read(self.folder / name)
