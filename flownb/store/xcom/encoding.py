"""Values as JSON, accepting what Airflow's XCom accepts and changing what it changes.

A value that JSON lacks becomes `{"$": tag, "v": data}`. `decoding` has the other half of each tag.
"""

from __future__ import annotations

import dataclasses
import enum
import json
import math
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from flownb.model import jsonb
from flownb.model.dialect import Dialect
from flownb.model.errors import FlownbError
from flownb.model.tasks.xcom_arg import LazySequence
from flownb.store.files import SHARED
from flownb.store.xcom.cell_values import to_xcom

_WAYS_OUT = {
    "Series": "Return .to_frame() or .to_list().",
    "ndarray": "Return .tolist().",
    "Timestamp": "Return .to_pydatetime() or .isoformat().",
    "Timedelta": "Return .to_pytimedelta().",
    "bytes": "Return .decode() or its base64, or write a file and return its path.",
    "PosixPath": "Return str(path).",
    "time": "Return .isoformat().",
    "UUID": "Return str() of it.",
    "bool": "Return bool() of it.",
    "float32": "Return float() of it.",
    **dict.fromkeys(("generator", "range", "map", "zip", "filter", "Index", "deque"), "Wrap it in list()."),
    **dict.fromkeys(("dict_keys", "dict_values", "dict_items"), "Wrap it in list()."),
}
_GENERAL_WAY_OUT = (
    "Return plain data (numbers, text, dates, lists, dicts, a DataFrame), or write a file and return its path."
)
_NUMPY = {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)} | {"float16", "float64", "bool_"}
#: numpy 2 renamed `bool_`, and Airflow 2 knows only the old name.
_NUMPY_IN_3 = {"float32", "bool"}
_FRAME = ("pandas", "DataFrame")
#: File names by the id of the frame, which is held so that its id is not used again.
Written = dict[int, tuple[str, Any]]


class Unstorable(FlownbError, TypeError):
    """A value that Airflow can't keep as an XCom. `path` leads to it from the outside in."""

    def __init__(self, what: str, way_out: str, path: str = "") -> None:
        super().__init__(what, way_out)
        self.path = path
        self.subject = "the value"

    def __str__(self) -> str:
        what, way_out = self.args
        return f"Airflow can't store {self.subject}{self.path} as an XCom: it is {what}. {way_out}"


def tag(name: str, data: Any) -> dict[str, Any]:
    return {"$": name, "v": data}


class Encoder:
    """Turns one value into plain data, writing its frames to `folder` unless they are among the `written`."""

    def __init__(self, dialect: Dialect, folder: Path, written: Written) -> None:
        self.loose = dialect.python_json
        self.folder = folder
        self.written = written
        self.files: list[str] = []
        #: Whether a dict lost an order that nothing will restore.
        self.has_reordered = False
        #: JSONB's order for each set of keys, or None if they have it. The rows of a table share their keys.
        self._orders: dict[tuple[str, ...], list[str] | None] | None = {} if dialect.jsonb else None

    def top(self, value: Any) -> Any:
        return self.plain(value, self.loose and not isinstance(value, tuple))

    def plain(self, value: Any, bare: bool = False) -> Any:
        """`bare` is where Airflow 2 leaves the work to the json module: outside any value that needs a tag."""
        kind = type(value)
        if value is None or kind is bool:
            return value
        if kind is str:
            return value if self.loose or (value.isascii() and "\0" not in value) else _whole_text(value)
        if kind is int:
            return value if self.loose or -(2**63) <= value < 2**64 else _refuse_integer()
        if kind is float or (bare and isinstance(value, float)):
            return float(value) if self.loose else value if value and -1e16 < value < 1e16 else _rare_float(value)
        if isinstance(value, dict):
            return self._dict(value, bare)
        if isinstance(value, list | LazySequence) or (bare and isinstance(value, tuple)):
            return self._list(value, bare)
        if kind in (tuple, set, frozenset) or (isinstance(value, tuple) and hasattr(value, "_fields")):
            return tag("tuple" if isinstance(value, tuple) else kind.__name__, self._list(value, False))
        return self._rich(value, kind)

    def _list(self, items: Any, bare: bool) -> list[Any]:
        result: list[Any] = []
        try:
            for item in items:
                result.append(self.plain(item, bare))
        except Unstorable as error:
            error.path = f"[{len(result)}]{error.path}"
            raise
        return result

    def _dict(self, mapping: dict[Any, Any], bare: bool) -> dict[str, Any]:
        result = {}
        for key, item in mapping.items():
            try:
                result[key if type(key) is str else _key(key, bare)] = self.plain(item, bare)
            except Unstorable as error:
                error.path = f"[{key!r}]{error.path}"
                raise
        if "__classname__" in result or "__id__" in result:
            raise Unstorable("a dict with the key __classname__ or __id__", "Airflow reserves both: rename the key.")
        if self._orders is not None:
            if (keys := tuple(result)) not in self._orders:
                order = jsonb.in_order(map(_whole_text, keys))
                self._orders[keys] = None if tuple(order) == keys else order
            if changed := self._orders[keys]:
                self.has_reordered |= "__order__" not in result and "__converted__" not in result
                result = {key: result[key] for key in changed}
        return tag("dict", list(result.items())) if "$" in result else result

    def _rich(self, value: Any, kind: type) -> Any:
        library, name = kind.__module__.partition(".")[0], kind.__name__
        if (library, name) == _FRAME:
            name, shared, others = self._frame(value).partition(SHARED)
            return tag("frame", name) | ({"needs": shared + others} if shared else {})
        if library == "numpy" and (name in _NUMPY or (name in _NUMPY_IN_3 and not self.loose)):
            return tag("numpy", [name, self.plain(value.item())])
        if (library, name) == ("decimal", "Decimal"):
            if value.is_finite() and value.as_tuple().exponent >= 0:
                return tag("decimal", str(self.plain(int(value))))
            return tag("decimal", str(float(value) if self.loose else value))
        if (library, name) in _SIMPLE and not (self.loose and name == "UUID"):
            label, data = _SIMPLE[library, name]
            return tag(label, data(value))
        if isinstance(value, str | int | float):
            exact = next(base for base in (str, int, float) if isinstance(value, base))
            return self.plain(value.value if isinstance(value, enum.Enum) else exact(value))
        if library == "polars":  # Airflow calls its `serialize`, and then fails on the bytes that this gives.
            raise Unstorable(f"a polars {name}", "Return it as a pandas DataFrame or a list, or write a file.")
        fields = _fields(value, kind)
        if fields is NotImplemented:
            way_out = "Return its .value." if isinstance(value, enum.Enum) else _WAYS_OUT.get(name, _GENERAL_WAY_OUT)
            raise Unstorable(f"of type {name if library == 'builtins' else f'{library}.{name}'}", way_out)
        return tag("object", [kind.__module__, kind.__qualname__, getattr(kind, "__version__", 0), self.plain(fields)])

    def _frame(self, frame: Any) -> str:
        try:
            import pyarrow
        except ImportError as error:
            raise FlownbError(
                f"A DataFrame is stored with pyarrow, which can't be imported: {error}. "
                "Beside numpy 1, run: pip install 'pyarrow<26'. The extra flownb[numpy1] does that too."
            ) from None
        from flownb.store.xcom import frames

        try:
            if id(frame) not in self.written:
                self.written[id(frame)] = (frames.write(frame, self.folder), frame)
        except (pyarrow.ArrowException, ValueError, TypeError) as error:
            reason = "; ".join(map(str, error.args))
            way_out = "Give every column a name of its own and one plain type, for instance with .astype(str)."
            raise Unstorable(f"a DataFrame that does not survive Parquet ({reason})", way_out) from None
        self.files.append(self.written[id(frame)][0])
        return self.files[-1]


def passes_between_cells(value: Any) -> bool:
    """Whether a task cell can hand this value to another, under Airflow's default settings."""

    def is_stored(data: Any) -> bool:
        kind = type(data)
        if kind in (list, dict, set, frozenset):
            return all(map(is_stored, data.values() if kind is dict else data))
        library = kind.__module__.partition(".")[0]
        is_number = isinstance(data, int | float) or (library == "numpy" and kind.__name__ in _NUMPY)
        return data is None or kind is str or is_number or (library, kind.__name__) in {*_SIMPLE, _FRAME}

    try:
        return is_stored(to_xcom(value))
    except (TypeError, ValueError, RecursionError):
        return False


def _refuse_integer() -> NoReturn:
    raise Unstorable("an integer of more than 64 bits", "Return str() of it.")


def _rare_float(value: float) -> Any:
    if not math.isfinite(value):
        raise Unstorable(str(value), "Airflow 3 keeps strict JSON: use None in its place.")
    stored = jsonb.number(value)
    return tag("huge", stored) if type(stored) is int and stored not in jsonb.INTEGERS else stored


def _whole_text(text: str) -> str:
    if "\0" in text:
        raise Unstorable("text with a NUL character", "PostgreSQL has none: remove it with .replace('\\0', '').")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Unstorable("text with a lone surrogate", "Decode it with errors='replace'.") from None
    return text


def _key(key: Any, bare: bool) -> str:
    if not bare:
        return str(key)
    if not isinstance(key, str | int | float | None):
        raise Unstorable(f"under a key of type {type(key).__name__}", "Airflow 2 needs keys to be text or numbers.")
    return next(iter(json.loads(json.dumps({key: 0}))))  # type: ignore[no-any-return]


def _moment(value: datetime) -> list[Any]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)]


def _fields(value: Any, kind: Any) -> Any:
    """The data of an object that Airflow knows how to take apart."""
    if hasattr(kind, "model_dump") and hasattr(kind, "model_fields"):
        return value.model_dump(mode="json")
    if hasattr(kind, "serialize"):
        return value.serialize()
    if dataclasses.is_dataclass(kind):
        return dataclasses.asdict(value)
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__ if field.init}
    return NotImplemented


#: By library and class name. Airflow matches the exact class, so pandas' Timestamp is not a datetime to it.
_SIMPLE: dict[tuple[str, str], tuple[str, Callable[[Any], Any]]] = {
    ("datetime", "datetime"): ("datetime", _moment),
    ("datetime", "date"): ("date", str),
    ("datetime", "timedelta"): ("timedelta", lambda value: [value.days, value.seconds, value.microseconds]),
    ("pendulum", "DateTime"): ("pendulum", _moment),
    ("pendulum", "Date"): ("pendulum_date", str),
    ("pendulum", "Timezone"): ("pendulum_zone", lambda value: value.name),
    ("zoneinfo", "ZoneInfo"): ("zone", lambda value: value.key),
    ("uuid", "UUID"): ("uuid", str),
}
