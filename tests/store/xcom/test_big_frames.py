"""A big frame is mapped from its file rather than copied. Nobody must be able to tell."""

import numpy as np
import pandas as pd
import pytest

from flownb import DAG, task
from flownb.store.files import DamagedFile
from flownb.store.xcom import frames, shared_columns

MIXED = pd.DataFrame(
    {
        "int": [1, 2, 3],
        "text": ["a", None, "c"],
        "float": [0.5, np.nan, 2],
        "small": np.array([1, np.nan, 3], "float32"),
        "boxed": pd.Series([1.5, None, 2.5], dtype=object),
        "boxed ints": pd.Series([1, None, 2], dtype=object),
        "nullable": pd.array([1, None, 3], "Float64"),
        "flag": [True, False, True],
        "at": pd.to_datetime(["2025-01-01", "2025-01-02", "2025-01-03"]),
        "gaps": pd.to_datetime(["2025-01-01", None, "2025-01-03"]),
        "seconds": np.arange(3).astype("datetime64[s]"),
        "zoned": pd.date_range("2025-01-01", periods=3, tz="Europe/Zurich"),
        "span": pd.to_timedelta([1, 2, 3], "h"),
        "kind": pd.Categorical(["x", "y", "x"]),
        "codes": pd.Categorical([5, 6, 5]),
        "lists": [[1], [], None],
    }
)
NUMBERS = pd.DataFrame(np.where(np.eye(3), np.nan, np.arange(9.0).reshape(3, 3)))
NOTED = MIXED.copy()
NOTED.attrs = {"source": "shop"}
SHAPES = {
    "mixed": MIXED,
    "sliced": MIXED.iloc[::2],
    "indexed": MIXED.set_index(["text", "int"]),
    "index that is a column too": MIXED.set_index("int", drop=False),
    "repeated index": MIXED.set_axis([7, 7, 1]),
    "only numbers": NUMBERS,
    "named range": NUMBERS.set_axis(pd.RangeIndex(5, 11, 2, name="row")),
    "levels": NUMBERS.set_axis(pd.MultiIndex.from_tuples([("a", "x"), ("a", "y"), ("b", "x")]), axis=1),
    "wide": pd.DataFrame(np.ones((2, 150))),
    "empty": MIXED.iloc[:0],
    "attrs": NOTED,
}


@pytest.fixture(autouse=True)
def every_frame_is_big(monkeypatch):
    monkeypatch.setattr(frames, "_WORTH_MAPPING", 0)


@pytest.mark.parametrize("name", SHAPES)
def test_it_equals_the_parquet_round_trip(name, tmp_path):
    SHAPES[name].to_parquet(tmp_path / "frame.parquet")
    expected, found = (
        pd.read_parquet(tmp_path / "frame.parquet"),
        frames.read(tmp_path / frames.write(SHAPES[name], tmp_path)),
    )
    pd.testing.assert_frame_equal(found, expected, check_index_type=True, check_exact=True)
    assert str(MIXED["float"].dtype) == str(NUMBERS[0].dtype) == "float64"  # Writing left them as they were.
    assert found.attrs == expected.attrs


def test_changing_it_changes_no_other_read_and_it_outlives_its_file(tmp_path):
    path = tmp_path / frames.write(MIXED, tmp_path)
    first, second = frames.read(path), frames.read(path)
    first.loc[0, ["int", "float"]] = 99
    first.fillna({"float": 0}, inplace=True)
    third = frames.read(path)
    path.unlink()
    assert first["float"].tolist() == [99, 0, 2]
    assert second["int"][0] == third["int"][0] == 1
    assert third["float"].isna().tolist() == [False, True, False]


@pytest.fixture
def every_column_is_shared(monkeypatch):
    monkeypatch.setattr(shared_columns, "_SMALLEST_TABLE", 0)
    monkeypatch.setattr(shared_columns, "_SMALLEST_COLUMN", 1)


def handed_on(frame, change):
    """A run in which one task changes the frame that another made, and a third passes that on."""
    with DAG("frames") as dag:
        made = task(lambda: frame, task_id="made")()
        task(lambda given: given, task_id="passed")(task(change, task_id="changed")(made))
    return dag.run()


@pytest.mark.parametrize("name", [name for name, frame in SHAPES.items() if len(frame)])
def test_a_frame_with_shared_columns_equals_one_without(name, every_column_is_shared):
    run = handed_on(SHAPES[name], lambda frame: frame)
    pd.testing.assert_frame_equal(run.output("passed"), run.output("made"), check_index_type=True, check_exact=True)
    assert run.output("passed").attrs == SHAPES[name].attrs


def test_a_change_is_stored_however_it_was_made(every_column_is_shared):
    def change(frame):
        frame["written"].array[1] = 7  # Past pandas's copy on write.
        frame["signed"] = -frame["signed"]
        return frame.rename(columns={"old": "new"}).assign(twin=frame["same"])

    given = pd.DataFrame({"written": [1, 2], "signed": [0.0, 0.0], "old": [3, 4], "same": [np.nan, 1]})
    found = handed_on(given, change).output("passed")
    assert found["written"].tolist() == [1, 7] and np.signbit(found["signed"]).all() and found["new"].tolist() == [3, 4]
    found["twin"].array[1] = 5
    assert found["same"][1] == 1


def test_only_new_columns_take_room_and_a_damaged_source_is_noticed(home):
    run = handed_on(
        pd.DataFrame(np.ones((100_000, 10))), lambda frame: frame.copy().assign(new=2.0).rename(columns=str)
    )
    *_, added, first = sorted((home / "files").iterdir(), key=lambda path: path.stat().st_size)
    assert 800_000 < added.stat().st_size < 820_000 and run.output("passed").shape == (100_000, 11)
    first.write_bytes(b"x")
    with pytest.raises(DamagedFile):
        run.output("passed")
