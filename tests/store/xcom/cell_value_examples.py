"""Values that must pass between task cells unchanged. Real Airflow's Python reads this file too."""

import collections
import datetime
import decimal
import fractions
import pathlib
import uuid

import numpy as np
import pandas as pd


def examples():
    days = pd.date_range("2025-01-01", periods=3)
    frame = pd.DataFrame({"k": ["a", "b", "a"], "n": [1, 2, 3], "x": [0.5, np.nan, 2.0], "day": days})
    odd = frame.assign(
        mixed=pd.Series([1, "a", None], dtype=object),
        text=pd.Series(["a", np.nan, None], dtype=object),
        lists=[[1], [], [2, 3]],
        cut=pd.cut(frame.n, 2),
        grade=frame.n.astype("category"),
        label=frame.k.astype("category").cat.add_categories("unused").cat.as_ordered(),
        seconds=days.as_unit("s"),
        zoned=days.tz_localize("Europe/Paris"),
        zoned_seconds=days.as_unit("s").tz_localize("UTC"),
        month=days.to_period("M"),
        gap=days - days[0],
        date=days.date,
        maybe=pd.array([1, None, 3], "Int64"),
        string=pd.array(["a", None, "c"], "string"),
        nothing=None,
        z=[1j, 2, 3],
    )
    return {
        "plain": [None, True, 1, 1.0, "é", [], {}, datetime.date(2025, 1, 1), datetime.timedelta(1)],
        "numbers": [float("nan"), float("-inf"), 1e16, 1.5e300, -0.0, 2**70, -(2**63), 1j, fractions.Fraction(1, 3)],
        "texts": ["a\0b", "\ud800", b"\xff", bytearray(b"a"), pathlib.Path("a/b"), datetime.time(6), uuid.UUID(int=1)],
        "decimals": [decimal.Decimal("1.10"), decimal.Decimal("1E+2")],
        "order": {"zebra": 1, "b": {"y": 1, "x": (1, [2, (3,)])}, "a": 3},
        "keys": {1: "a", (1, 2): {2.5: None}, None: 0, days[0]: 1, "1": 2},
        "reserved": [{"__order__": 1}, {"__converted__": "int"}, {"__classname__": 1}, {"$": 1}],
        "sets": [{1}, frozenset({(1, 2)}), range(1, 9, 2), slice(1, None)],
        "counter": [collections.Counter("abb"), collections.OrderedDict(b=1, a=2), collections.deque([1], 3)],
        "default": collections.defaultdict(list, a=[1]),
        "scalars": [np.int64(1), np.uint64(2**63), np.float64(0.1), np.float32(0.1), np.float64("nan"), np.True_],
        "more_scalars": [np.str_("a"), np.str_(""), np.datetime64("2025-01-01"), np.timedelta64(1, "h")],
        "arrays": [np.arange(6).reshape(2, 3).T, np.array(["a", "bc"]), np.array([]), np.array(1), np.arange(9)[::2]],
        "objects": [frame.to_numpy(), frame.k.unique(), odd.cut.unique(), days.array],
        "moments": [days[0], days[0].tz_localize("Asia/Tokyo"), pd.Timestamp("2025-01-01 00:00:00.000000001+02:00")],
        "spans": [pd.Timedelta("1h"), pd.Period("2025Q1"), pd.Interval(1, 2), pd.NaT, pd.NA],
        "series": [frame.n, frame.k.value_counts(), frame.groupby(["k", "n"]).x.sum(), frame.iloc[0], frame.x[:0]],
        "indexes": [frame.columns, days, days.to_period("D"), pd.Index([(1, 2), "a"], tupleize_cols=False)],
        "frame": frame,
        "odd": odd,
        "filtered": [frame[frame.n != 2], frame[:0], odd[:0], frame[[]], pd.DataFrame(), frame.set_index("k")],
        "labels": [pd.DataFrame(np.eye(2)), frame[["n", "n"]], frame.T, frame.pivot(index="k", columns="n")],
        "indexed": [frame.set_index(days), frame.set_index(odd.cut), frame.describe(), pd.crosstab(frame.k, frame.n)],
    }


def described(value):
    """Text that differs for any two values that a task could tell apart."""
    kind = type(value).__name__
    if isinstance(value, pd.DataFrame):
        parts = [value.index, value.columns, value.attrs, *(column for _, column in value.items())]
    elif isinstance(value, pd.Series):
        parts = [value.name, value.index, repr(value.dtype), *value]
    elif isinstance(value, pd.Index):
        parts = [list(value.names), repr(value.dtype), repr(getattr(value, "freq", None)), *value]
    elif isinstance(value, np.ndarray):
        parts = [value.shape, value.dtype.str, value.flags.fnc, *value.flat]
    elif isinstance(value, dict):
        parts = [repr(getattr(value, "default_factory", None)), *value.keys(), *value.values()]
    elif isinstance(value, list | tuple):
        parts = value
    else:
        return f"{kind} {value!a}"
    return f"{kind}({', '.join(map(described, parts))})"
