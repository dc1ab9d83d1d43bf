import collections
import enum
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

from flownb.model.dialect import DIALECTS
from flownb.store.xcom.cell_values import from_xcom, to_xcom
from flownb.store.xcom.codec import Codec
from flownb.store.xcom.encoding import passes_between_cells
from tests.store.xcom.cell_value_examples import described, examples


def as_jsonb(text):
    """What PostgreSQL gives back: keys by length and then bytes, and numbers without exponents or a negative zero."""

    def in_order(pairs):
        return dict(sorted(pairs, key=lambda pair: (len(pair[0].encode()), pair[0].encode())))

    def number(digits):
        return json.loads(f"{Decimal(digits) + 0:f}")

    assert "\\u0000" not in text
    return json.dumps(json.loads(text, object_pairs_hook=in_order, parse_float=number), allow_nan=False)


@pytest.fixture(params=[2, 3])
def passed(request, tmp_path):
    codec = Codec(DIALECTS[request.param], tmp_path)
    return lambda value: from_xcom(codec.decode(as_jsonb(codec.encode(to_xcom(value)))))


@pytest.mark.parametrize("name", examples())
def test_a_value_arrives_intact(passed, name):
    value = examples()[name]
    for item in value if isinstance(value, list) else [value]:
        assert described(passed(item)) == described(item)
    assert passes_between_cells(value)


def test_polars_frames_arrive_intact(passed):
    frame = pl.DataFrame({"n": [1, None], "l": [[1.0], []], "c": pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"]))})
    assert_frame_equal(passed(frame), frame)
    assert_series_equal(passed({1: frame["l"]})[1], frame["l"])


def test_what_arrives_can_be_changed(passed):
    array, series = passed([np.zeros(2), pd.Series([1, 2])])
    array[0] = series[0] = 5
    assert array[0] == series[0] == 5


def test_what_airflow_keeps_is_stored_as_it_is():
    frame = examples()["frame"].drop(columns="k")
    assert to_xcom(frame) is frame
    assert to_xcom({"a": [1, 2.5, "x", None], "b": {}}) == {"a": [1, 2.5, "x", None], "b": {}}
    assert to_xcom({"b": (1, 2), "a": np.float64(1)}, exact=False) == {"b": (1, 2), "a": 1}


@pytest.mark.parametrize(
    "value",
    [
        collections.namedtuple("Point", "x y")(1, 2),
        enum.IntEnum("Level", "LOW").LOW,
        collections.defaultdict(lambda: 1),
        np.ma.masked_array([1, 2], [0, 1]),
        np.zeros(1, [("a", int)]),
        pl.LazyFrame(),
        pd.Series([object()]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_arrive_changed_is_refused(passed, value):
    with pytest.raises(TypeError):
        passed({"inside": [value]})
    assert not passes_between_cells(value)


def test_stored_data_cannot_name_what_to_call():
    with pytest.raises(ValueError, match="unknown kind"):
        from_xcom({"__converted__": "builtins.print", "parts": []})
