import dataclasses
import datetime as dt
import enum
import sys
import uuid
from collections import OrderedDict, namedtuple
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pendulum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flownb import FlownbError
from flownb.model.dialect import DIALECTS
from flownb.store.xcom.codec import Codec


@dataclasses.dataclass
class Point:
    x: int


def trip(value, version=3):
    codec = Codec(DIALECTS[version], Path("files"))
    return codec.decode(codec.encode(value))


@pytest.mark.parametrize(
    "value",
    [
        (1, ("a", {2})),
        frozenset({1}),
        {"$": "tuple", "v": [1]},
        dt.datetime(2025, 1, 2, 3, 4, 5, 6),
        dt.datetime(2025, 7, 1, tzinfo=ZoneInfo("Europe/Zurich")),
        pendulum.datetime(2025, 7, 1, tz="Asia/Tokyo"),
        dt.date(2025, 1, 2),
        dt.timedelta(days=-1, microseconds=1),
        Decimal("1.50"),
        uuid.UUID(int=7),
        np.int32(-3),
        np.float32(2.5),
        np.bool_(True),
        -12,
        "١٢",
        list(range(50_000)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_keeps_its_type(value):
    assert repr(trip(value)) == repr(value)


@pytest.mark.parametrize(
    ("version", "value", "delivered"),
    [
        (3, {1: "a", None: "b", (1, 2): "c"}, {"1": "a", "None": "b", "(1, 2)": "c"}),
        (2, {2: "a", None: "b", True: "c"}, {"2": "a", "null": "b", "true": "c"}),
        (3, OrderedDict(a=1), {"a": 1}),
        (3, namedtuple("Pair", "a b")(1, 2), (1, 2)),
        (3, enum.StrEnum("Colour", "red").red, "red"),
        (3, [{"germany": 1, "é": 2, "uk": 3, "$": 4}], [{"$": 4, "uk": 3, "é": 2, "germany": 1}]),
        (2, {"germany": 1, "uk": 3}, {"germany": 1, "uk": 3}),
        (3, [1e15, 1.5e16, -1e18, -0.0], [1e15, 15 * 10**15, -(10**18), 0.0]),
        (2, [1e16, "\0"], [1e16, "\0"]),
        (2, 2**70, 2**70),
        (2, [(1, 2)], [[1, 2]]),
        (2, ([(1, 2)],), ([(1, 2)],)),
        (2, [float("inf")], [float("inf")]),
    ],
)
def test_a_value_changes_as_on_airflow(version, value, delivered):
    assert repr(trip(value, version)) == repr(delivered)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"rows": [1, object()]}, r"the value\['rows'\]\[1\].*of type object"),
        (pd.Series([1]), r"\.to_frame\(\)"),
        (np.arange(2), r"\.tolist\(\)"),
        (pd.Timestamp("2025-01-01"), "to_pydatetime"),
        (float("nan"), "use None"),
        (b"bytes", "decode"),
        ({"a\0": 1}, "NUL"),
        (2**64, "64 bits"),
        ([6.02e23], "too big to be sent"),
        ("\ud800", "surrogate"),
        (pd.DataFrame({"mixed": [1, "a"]}), "Parquet.*mixed"),
        (pd.DataFrame({"bins": pd.cut([1, 5], 2)}), "Parquet"),
        (pd.DataFrame({"nothing": [{}, {}]}), "Parquet"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_airflow_cannot_store_is_refused_with_a_way_out(value, message):
    with pytest.raises(FlownbError, match=message):
        trip(value)


def test_a_value_inside_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(FlownbError, match="inside itself"):
        trip(loop)


def test_a_dataclass_reaches_a_task_only_if_its_class_is_allowed(monkeypatch):
    codec = Codec(DIALECTS[3], Path("files"))
    text = codec.encode(Point(1))
    assert codec.view(text) == Point(1)
    with pytest.raises(FlownbError, match="allow list"):
        codec.decode(text)
    monkeypatch.setenv("AIRFLOW__CORE__ALLOWED_DESERIALIZATION_CLASSES", "*.Point")
    assert codec.decode(text) == Point(1)


def test_a_frame_arrives_as_from_parquet():
    frame = pd.DataFrame(
        {
            "seconds": np.array([1, 2], "datetime64[s]"),
            "grade": pd.Categorical([1, 2]),
            "name": pd.Categorical(["a", "b"]),
            "count": pd.array([1, None], "Int64"),
            "tags": [["x"], []],
        },
        index=pd.Index(["p", "q"], name="key"),
    )
    frame.to_parquet("frame.parquet")
    pd.testing.assert_frame_equal(trip({"nested": [frame]})["nested"][0], pd.read_parquet("frame.parquet"))


TEXTS = st.text().filter(lambda text: "\0" not in text)
LEAVES = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | TEXTS | st.dates() | st.timedeltas()
KEYS = st.sampled_from(["$", "v", "@", "a", '"$"'])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner))


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(VALUES, max_size=3))
def test_any_plain_value_survives_whole_and_item_by_item(values):
    codec = Codec(DIALECTS[3], Path("files"))
    text = codec.encode(values)
    assert codec.decode(text) == [codec.decode(item) for item in codec.items(text)] == values


def test_a_pyarrow_that_cannot_be_imported_is_named_with_the_fix(monkeypatch):
    frame = pd.DataFrame({"a": [1]})
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(FlownbError, match="pip install 'pyarrow<26'"):
        trip(frame)
