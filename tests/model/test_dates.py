from contextlib import suppress
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings, strategies

from flownb import DAG
from flownb.model import dates


@pytest.mark.parametrize("day", ["2025-03-09", " 2025-3-9 ", "2025/03/09", "2025.03.09", "20250309", date(2025, 3, 9)])
def test_year_first_spellings_are_one_day(day):
    assert dates.parse(day) == datetime(2025, 3, 9, tzinfo=UTC)
    assert dates.is_day(day)


@pytest.mark.parametrize(
    "text", ["2025-03-09T06:00Z", "2025-03-09 6:00 UTC", "2025-03-09t07:00", "2025-03-09 08:00 +02:00"]
)
def test_an_instant_is_in_the_zone_given_unless_it_has_an_offset(text):
    assert dates.parse(text, ZoneInfo("Europe/Zurich")) == datetime(2025, 3, 9, 6, tzinfo=UTC)
    assert not dates.is_day(text)


@pytest.mark.parametrize("text", ["03/09/2025", "yesterday", "2025-02-30", "", 20250309])
def test_what_is_ambiguous_or_no_date_is_refused(text):
    with pytest.raises(dates.BadDate, match="2025-03-10"):
        dates.parse(text)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(strategies.text("0129-/.:TZ+ W", max_size=26).map("2025-".__add__))
def test_any_text_gives_an_aware_date_or_our_error(text):
    with suppress(dates.BadDate):
        assert dates.parse(text).utcoffset() is not None


def test_a_start_date_with_no_zone_is_in_airflows_default_timezone(monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__DEFAULT_TIMEZONE", "Asia/Tokyo")
    dag = DAG("d", schedule="@daily", start_date=datetime(2025, 1, 1))
    assert dag.run("2025-03-10").logical_date.isoformat() == "2025-03-09T15:00:00+00:00"
