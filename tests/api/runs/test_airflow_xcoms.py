import json
import subprocess
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from flownb.api.runs.airflow_xcoms import entries, loaded
from flownb.model.errors import FlownbError
from tests import environments

VALUES = """{
    "tuple": (1, [2, {3}]),
    "naive": datetime(2025, 1, 1, 6),
    "utc": datetime(2025, 1, 1, tzinfo=UTC),
    "paris": datetime(2025, 1, 1, tzinfo=ZoneInfo("Europe/Paris")),
    "offset": datetime(2025, 1, 1, tzinfo=timezone(timedelta(hours=2))),
    "others": [date(2025, 1, 1), timedelta(1), Decimal("1.5"), UUID(int=1)],
}"""
NAMES = (UTC, date, datetime, timedelta, timezone, Decimal, UUID, ZoneInfo)


def value_of(value, notes=None, **more):
    return entries({"task_id": "t", "key": "k", "value": value, **more}, [] if notes is None else notes)["t", -1, "k"]


@pytest.mark.slow
def test_what_airflow_serialized_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("TZ", "UTC")
    script = f"""if 1:
        import json, pandas
        from datetime import *; from decimal import *; from uuid import *; from zoneinfo import *
        from airflow.sdk.serde import serialize
        json.dump(serialize([{VALUES}, pandas.DataFrame({{"a": [1]}})]), open("values.json", "w"))"""
    subprocess.run([environments.python("airflow3"), "-c", script], check=True)
    values, frame = value_of(loaded("values.json"))
    assert values == eval(VALUES)
    assert [values[name].utcoffset() for name in ("paris", "offset")] == [timedelta(hours=1), timedelta(hours=2)]
    assert frame.to_dict("list") == {"a": [1]}


def test_airflow_2s_text_is_read_as_a_value_and_that_is_said():
    notes = []
    assert value_of("{'rows': 3}", notes, execution_date="x") == {"rows": 3}
    assert "read as a dict" in notes[0]
    assert [value_of(text, execution_date="x") for text in ("a b", "007", "1.10")] == ["a b", "007", "1.10"]
    assert value_of("3") == "3"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (json.dumps({"xcom_entries": [{"task_id": "t", "key": "k"}]}), "leaves the values out"),
        ({"task_id": "t", "key": "k", "value": {"__classname__": "mine.Thing", "__data__": {}}}, "mine.Thing"),
        ([1], "takes a dict by task id"),
        ("absent.json", "neither JSON nor"),
        ('{"a"', "neither JSON nor"),
    ],
)
def test_what_cannot_be_replayed_is_refused(given, message):
    with pytest.raises(FlownbError, match=message):
        entries(loaded(given), [])


def test_display_text_is_rebuilt_or_refused_and_never_passed_on():
    shown = f"pandas.core.frame.DataFrame@version=1({pd.DataFrame({'a': [1]}).to_parquet().hex()})"
    assert value_of(shown, execution_date="x").to_dict("list") == {"a": [1]}
    assert value_of("{'day': 'datetime.date@version=2(2025-01-02)'}", execution_date="x") == {"day": date(2025, 1, 2)}
    for text in (shown[:60], shown[:60] + "…)", "shop.Order@version=0(id=1)", "(1,a)"):
        with pytest.raises(FlownbError, match="The XCom 'k' of t "):
            value_of(text, execution_date="x")
