"""`run.compare`."""

import numpy as np
import pandas as pd
import pytest

from flownb import DAG, FlownbError, task

ORDERS = pd.DataFrame({"amount": [1.0, np.nan, 3.0], "region": ["eu", None, "uk"]}, index=["a", "b", "c"])


def differences(this, other):
    """Between two runs in which one task gave these values."""
    with DAG("d") as dag:
        task(lambda: None, task_id="t")()
    found = dag.run(mock={"t": this}).compare(dag.run(mock={"t": other}))
    return [tuple(row) for row in found[["where", "this", "other"]].itertuples(index=False)]


@pytest.mark.parametrize(
    ("this", "other", "expected"),
    [
        ({"a": [1, {"b": 2}], "big": 1e16}, {"big": 10**16, "a": [1, {"b": 2}]}, []),
        ({"a": [1, {"b": 2}]}, {"a": [1, {"b": 3}], "c": 0}, [("['a'][1]['b']", 2, 3), ("['c']", "(missing)", 0)]),
        ([1, 2], [1], [("length", 2, 1)]),
        ([1], (1,), [("", [1], (1,))]),
        (1, True, [("", 1, True)]),
        (1, "1", [("", 1, "1")]),
        ({"password": "opensesame"}, {"password": "abracadabra"}, [("['password']", "***", "***")]),
        (ORDERS, ORDERS.copy(), []),
        (ORDERS, ORDERS.assign(amount=[1.0, np.nan, 4.0]), [("row 'c', column 'amount'", 3.0, 4.0)]),
        (ORDERS, ORDERS.drop(columns="amount"), [("column 'amount'", "float64", "(missing)")]),
        (ORDERS, ORDERS.astype({"amount": "float32"}), [("column 'amount'", "float64", "float32")]),
        (ORDERS, ORDERS.drop("a"), [("rows", 3, 2), ("row 'a'", "present", "(missing)")]),
        (ORDERS, ORDERS[::-1], [("order of rows", ["a", "b", "c"], ["c", "b", "a"])]),
        (ORDERS, ORDERS[["region", "amount"]], [("order of columns", ["amount", "region"], ["region", "amount"])]),
        (ORDERS, 1, [("", "DataFrame of 3 rows and 2 columns", 1)]),
        (pd.DataFrame({"x": [[1], [2]]}), pd.DataFrame({"x": [[1], [2]]}), []),
        (pd.DataFrame({"x": [1, 2]}, [0, 0]), pd.DataFrame({"x": [1, 5]}, [0, 0]), [("row 0, column 'x'", 2, 5)]),
    ],
)
def test_values_are_compared_down_to_the_item(this, other, expected):
    assert differences(this, other) == expected


def test_a_missing_cell_differs_from_a_value():
    assert [row[0] for row in differences(ORDERS, ORDERS.fillna({"region": "us"}))] == ["row 'b', column 'region'"]


def test_many_differences_are_counted_rather_than_listed():
    frame = pd.DataFrame({"x": range(1000)})
    assert differences(frame, frame + 1)[20:] == [("980 more rows, column 'x'", "…", "…")]
    assert differences([0] * 25, [1] * 25)[20:] == [("and 5 more items", "…", "…")]


def test_the_other_run_is_the_one_before_or_a_test_of_one_task():
    with DAG("d", params={"n": 1}) as dag:
        task(lambda n: 1 / n, task_id="second")(task(lambda params: params["n"], task_id="first")())
    first = dag.run()
    with pytest.raises(FlownbError, match="has no run before"):
        first.compare()
    found = dag.run(conf={"n": 0}).compare()
    assert found[["task_id", "what", "this", "other"]].values.tolist() == [
        ["first", "return_value", 0, 1],
        ["second", "state", "failed", "success"],
        ["second", "return_value", "(missing)", 1.0],
    ]
    assert first.compare(dag.test_task("second", inputs={"n": 2})).task_id.tolist() == ["second"]
    with pytest.raises(FlownbError, match="compare takes a run"):
        first.compare(3)
