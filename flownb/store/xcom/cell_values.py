"""Converts the values that task cells hand each other, so that they come through Airflow's XCom unchanged.

Export copies `to_xcom` and `from_xcom` into the DAG file, so they stand alone: no other name of this module, no
import of flownb, and no import of a library that the value does not come from.
"""

from inspect import cleandoc
from typing import Any


def is_conversion(name: str, docstring: str | None) -> bool:
    """Whether a function is a file's copy of `to_xcom` or `from_xcom`, which touch only their argument."""
    original = {"to_xcom": to_xcom, "from_xcom": from_xcom}.get(name)
    return bool(original and docstring and cleandoc(docstring) == cleandoc(original.__doc__ or ""))


def to_xcom(value: Any, exact: Any = True) -> Any:
    """What to store so that `from_xcom` gives the value back. Most values are stored as they are.

    Without `exact`, what Airflow only tidies (the order of keys, a tuple into a list) is left to it.
    """

    def converted(kind: Any, *parts: Any) -> Any:
        return {"__converted__": kind, "parts": [to_xcom(part) for part in parts]}

    kind = type(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if abs(value) < 2**63 else converted("int", hex(value))
    if kind is float:  # JSON has no NaN, and PostgreSQL makes an integer of 1e16 and 0 of -0.0.
        return value if abs(value) < 1e16 and (value or str(value) == "0.0") else converted("float", str(value))
    if kind is str:
        is_whole = "\0" not in value and (value.isascii() or value.encode(errors="replace").decode() == value)
        return value if is_whole else converted("str", value.encode(errors="surrogatepass"))
    if kind is list or (kind is tuple and not exact):
        return kind([to_xcom(item, exact) for item in value])
    if kind is dict:
        keys = "\n".join(["", *value]) if set(map(type, value)) <= {str} else "\0"
        if "\n__" in keys or to_xcom(keys) is not keys:
            return converted("dict", list(value), list(value.values()))
        stored = {key: to_xcom(item, exact) for key, item in value.items()}
        is_sorted = not exact or list(value) == sorted(value, key=lambda key: (len(key.encode()), key))
        return stored if is_sorted else {**stored, "__order__": list(value)}  # PostgreSQL sorts keys.

    import sys
    from base64 import b64encode

    def parquet_keeps(column: Any) -> Any:
        dtype = str(column.dtype)
        if dtype == "category":
            labels = column.dtype.categories
            return column.count() > 0 and labels.dtype == pd.Index(["text"]).dtype and labels.inferred_type == "string"
        if dtype == "object":  # pandas 3 reads text back as another dtype.
            return pd.Index(["text"]).dtype == "object" and {str} <= set(map(type, column)) <= {str, type(None)}
        if dtype.startswith(("datetime64", "timedelta64")):
            return column.array.unit != "s"
        return dtype == "str" or dtype.lower().rstrip("123468") in ("bool", "boolean", "int", "uint", "float")

    pd: Any = sys.modules.get("pandas")
    library, name = kind.__module__.partition(".")[0], kind.__name__
    match library, name:
        case "builtins", "set" | "frozenset" if all(to_xcom(item) is item for item in value):
            return value
        case "builtins", "tuple" | "set" | "frozenset":
            return converted(f"builtins.{name}", list(value))
        case "builtins", "bytes" | "bytearray":
            return converted(name, b64encode(value).decode())
        case "builtins", "range" | "slice":
            return converted(f"builtins.{name}", value.start, value.stop, value.step)
        case ("builtins", "complex") | ("fractions", "Fraction"):
            return converted(f"{library}.{name}", str(value))
        case ("decimal", "Decimal") | ("uuid", "UUID") if exact:
            return converted(f"{library}.{name}", str(value))
        case "pathlib", "PosixPath" | "WindowsPath":
            return converted("pathlib.Path", str(value))
        case "datetime", "time":
            return converted("time", value.isoformat())
        case "collections", "Counter" | "OrderedDict":
            return converted(f"collections.{name}", dict(value))
        case "collections", "deque":
            return converted("collections.deque", list(value), value.maxlen)
        case "collections", "defaultdict" if value.default_factory in (int, float, str, list, set, dict):
            return converted(name, value.default_factory(), dict(value))
        case "sklearn", "Bunch":
            return converted(name, dict(value))
        case "numpy", "Generator" if type(value.bit_generator).__name__ == "PCG64":
            return converted(name, value.bit_generator.state, value.bit_generator.seed_seq.state)
        case "numpy", "RandomState":
            return converted(name, value.get_state())
        case "numpy", "float64" if not exact and abs(value) < 1e16:
            return value
        case "numpy", "int8" | "int16" | "int32" | "int64":
            return value
        case "numpy", "bool" | "bool_" if not exact:
            return bool(value)
        case "numpy", "ndarray" if value.dtype == "object":
            return converted("objects", list(value.ravel("A")), list(value.shape), "F" if value.flags.fnc else "C")
        case "numpy", _ if (name == "ndarray" or not hasattr(value, "__dict__")) and hasattr(value, "tobytes"):
            if value.dtype.kind in "biufcmMSU":
                order, dtype = "F" if value.flags.fnc else "C", value.__array__().dtype.str
                shape = list(value.shape) if name == "ndarray" else None
                return converted("numpy", value.__array__().tobytes(order), dtype, shape, order)
        case "polars", "DataFrame":
            return converted("polars", value.write_ipc(None, compression="zstd").getvalue())
        case "polars", "Series":
            return converted("polars column", value.to_frame())
        case "pandas", "DataFrame":
            columns, index, labels = [column for _, column in value.items()], value.index, value.columns
            others = {at: column.array for at, column in enumerate(columns) if not parquet_keeps(column)}
            is_simple = type(index) is pd.RangeIndex or (type(index) is pd.Index and parquet_keeps(index))
            is_named = columns and labels.is_unique and labels.inferred_type == "string" and parquet_keeps(labels)
            if is_simple and is_named and not (others or value.attrs or labels.name or index.name is not None):
                return value
            kept = {str(at): column.array for at, column in enumerate(columns) if at not in others}
            table = pd.DataFrame({at: pd.Series(array, dtype=array.dtype) for at, array in kept.items()})
            return converted(name, table if kept else None, others, index, labels, value.attrs)
        case "pandas", "Series":
            return converted(name, value.to_frame("values"), value.name, value.attrs)
        case "pandas", "RangeIndex":
            return converted(f"pandas.{name}", value.start, value.stop, value.step, None, False, value.name)
        case "pandas", "MultiIndex":
            return converted(f"pandas.{name}", list(value.levels), list(value.codes), None, list(value.names))
        case "pandas", _ if isinstance(value, pd.Index):
            frequency = value.freqstr if name in ("DatetimeIndex", "TimedeltaIndex") else None
            return converted("Index", pd.DataFrame({"values": pd.Series(value)}), value.name, frequency)
        case "pandas", "Categorical":
            return converted(name, value.codes, value.categories, value.ordered)
        case "pandas", _ if isinstance(value, pd.api.extensions.ExtensionArray):
            is_numpy = name == "NumpyExtensionArray" or str(value.dtype).endswith("64[s]")
            return converted("pandas.array", value.to_numpy() if is_numpy else list(value), str(value.dtype))
        case "pandas", "Timestamp":
            return converted(name, value.asm8, value.tz and str(value.tz))
        case "pandas", "Timedelta":
            return converted("pandas.Timedelta", value.asm8)
        case "pandas", "Period":
            return converted("pandas.Period", None, value.freqstr, value.ordinal)
        case "pandas", "Interval":
            return converted("pandas.Interval", value.left, value.right, value.closed)
        case "pandas", "NaTType" | "NAType":
            return converted(name)
    if exact and isinstance(value, dict | list | tuple | str | int | float):
        raise TypeError("A value can't be handed on", f"a {name}, which would reach the next task as plain data")
    return value


def from_xcom(stored: Any) -> Any:
    """The value that `to_xcom` was given."""
    containers = {dict, list, tuple}
    if type(stored) not in containers:
        return stored
    if type(stored) is not dict:
        return stored if containers.isdisjoint(map(type, stored)) else type(stored)(map(from_xcom, stored))
    if "__converted__" not in stored:
        items = {key: stored[key] for key in stored["__order__"]} if "__order__" in stored else stored
        is_flat = containers.isdisjoint(map(type, items.values()))
        return items if is_flat else {key: from_xcom(item) for key, item in items.items()}

    from base64 import b64decode
    from importlib import import_module

    kind, parts = stored["__converted__"], from_xcom(stored["parts"])
    match kind, parts:
        case "int", [digits]:
            return int(digits, 16)
        case "float", [text]:
            return float(text)
        case "str", [data]:
            return data.decode(errors="surrogatepass")
        case "bytes" | "bytearray", [text]:
            return b64decode(text) if kind == "bytes" else bytearray(b64decode(text))
        case "dict", [keys, values]:
            return dict(zip(keys, values, strict=True))
        case "time", [text]:
            return import_module("datetime").time.fromisoformat(text)
        case "defaultdict", [empty, items]:
            return import_module("collections").defaultdict(type(empty), items)
        case "Bunch", [items]:
            return import_module("sklearn.utils").Bunch(**items)
        case "Generator", [state, seed]:
            random = import_module("numpy.random")
            generator = random.default_rng(random.SeedSequence(**seed))
            generator.bit_generator.state = state
            return generator
        case "RandomState", [state]:
            generator = import_module("numpy.random").RandomState(0)
            generator.set_state(state)
            return generator
        case "objects", [items, shape, order]:
            return import_module("numpy").fromiter(items, object, len(items)).reshape(shape, order=order)
        case "numpy", [data, dtype, shape, order]:
            array = import_module("numpy").frombuffer(bytearray(data), dtype)
            return array[0] if shape is None else array.reshape(shape, order=order)
        case "polars", [data]:
            return import_module("polars").read_ipc(data)
        case "polars column", [frame]:
            return frame.to_series()
        case "DataFrame", [table, others, index, labels, attrs]:
            pd = import_module("pandas")
            columns = {at: pd.Series(array, dtype=array.dtype) for at, array in others.items()}
            columns = {at: columns[at] if at in others else table[str(at)] for at in range(len(labels))}
            frame = pd.DataFrame(columns, index=range(len(index)))
            frame.index, frame.columns, frame.attrs = index, labels, attrs
            return frame
        case "Series", [frame, name, attrs]:
            series = frame["values"]
            series.name, series.attrs = name, attrs
            return series
        case "Index", [frame, name, frequency]:
            index = import_module("pandas").Index(frame["values"], frame["values"].dtype, tupleize_cols=False)
            index.name = name
            return type(index)(index, freq=frequency) if frequency else index
        case "Categorical", [codes, labels, ordered]:
            return import_module("pandas").Categorical.from_codes(codes, labels, ordered)
        case "Timestamp", [moment, zone]:
            timestamp = import_module("pandas").Timestamp(moment)
            return timestamp.tz_localize("UTC").tz_convert(zone) if zone else timestamp
        case "NaTType" | "NAType", []:
            return getattr(import_module("pandas"), kind.removesuffix("Type"))
    classes = {
        "builtins": "tuple set frozenset range slice complex",
        "collections": "Counter OrderedDict deque",
        "decimal": "Decimal",
        "fractions": "Fraction",
        "pandas": "RangeIndex MultiIndex array Timedelta Period Interval",
        "pathlib": "Path",
        "uuid": "UUID",
    }
    library, _, name = kind.partition(".")
    if name not in classes.get(library, "").split():
        raise ValueError(f"An XCom holds a value of the unknown kind {kind!r}.")
    return getattr(import_module(library), name)(*parts)
