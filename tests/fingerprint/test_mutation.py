import pandas as pd
import pytest

from flownb.fingerprint.mutation import watch


@pytest.fixture
def df():
    frame = pd.DataFrame({"n": [1, 2], "s": ["x", None], "l": [[1], [2]], "t": pd.to_datetime(["2025-01-01"] * 2)})
    return frame.assign(m=3, f=float("nan"), c=frame.s.astype("category"))


def test_reading_a_frame_is_no_change(df):
    changed = watch({"frame": df}), watch(df)
    df.describe(), df.groupby("c", observed=True).n.sum(), df.values, df.loc[0], df.t.dt.year, df.take([1])
    assert not changed[0]()
    assert not changed[1]()


@pytest.mark.parametrize(
    "change",
    [
        "df.loc[0, 'n'] = 5",
        "df.loc[0, 's'] = 'y'",
        "df.pop('n')",
        "df.insert(0, 'z', 1)",
        "df.update(df[['n']] + 1)",
        "df.l[0].append(2)",
        "df.index.name = 'i'",
        "df['n'] = df.n.astype(float)",
    ],
)
def test_each_way_to_change_a_frame_is_seen(df, change):
    changed = watch(df)
    exec(change)
    assert changed()


def test_a_change_deep_in_a_container_is_seen():
    rows = [{"tags": ["a"]}]
    changed = watch(rows)
    rows[0]["tags"].append("b")
    assert changed()
