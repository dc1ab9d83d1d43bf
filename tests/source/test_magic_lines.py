from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from flownb.model.errors import FlownbError
from flownb.source.magic_lines import DagLine, TaskLine, parse_dag, parse_task


def test_a_dag_line_gives_only_the_arguments_it_names():
    assert parse_dag("daily-sales") == DagLine("daily-sales", "daily_sales")
    assert parse_dag("sales --start 2025-01-01 --schedule @daily --as dag --airflow 2") == DagLine(
        "sales", "dag", 2, {"schedule": "@daily", "start_date": datetime(2025, 1, 1, tzinfo=UTC)}
    )


def test_values_take_their_types():
    line = parse_dag(
        "s --schedule 6h --start 2025-01-01 --tz Europe/Paris --retries 2 --retry-delay 90s --no-catchup "
        "--param limit=5 --param colour=#fff --tags a,b  # a comment's quote"
    )
    assert line.arguments == {
        "schedule": timedelta(hours=6),
        "start_date": datetime(2025, 1, 1, tzinfo=ZoneInfo("Europe/Paris")),
        "catchup": False,
        "params": {"limit": 5, "colour": "#fff"},
        "tags": ["a", "b"],
        "default_args": {"retries": 2, "retry_delay": timedelta(seconds=90)},
    }
    assert parse_dag("s --schedule '0 6 * * 1#2'").arguments == {"schedule": "0 6 * * 1#2"}
    assert parse_dag("s --schedule None").arguments == {"schedule": None}


def test_a_task_line_keeps_its_own_options_apart_from_the_operators():
    assert parse_task("clean --dag s --after a,b --after c --out df --run --retries 1") == TaskLine(
        "clean", "s", ("a", "b", "c"), ("df",), False, True, {"retries": 1}
    )


@pytest.mark.parametrize(
    ("parse", "line", "message"),
    [
        (parse_dag, "", "DAG_ID"),
        (parse_dag, "s --shedule @daily", "Did you mean '--schedule'"),
        (parse_dag, "s --schedule 0 6 * * *", "Put quotes"),
        (parse_dag, "s --schedule '0 6", "No closing quotation"),
        (parse_dag, "s --start 03/04/2025", "year first"),
        (parse_dag, "s --start 2025-01-01 --tz Paris", "not a time zone"),
        (parse_dag, "s --tz UTC", "needs --start"),
        (parse_dag, "s --as class", "Python name"),
        (parse_dag, "s --param limit", "NAME=VALUE"),
        (parse_task, "t --retries two", "whole number"),
        (parse_task, "t --timeout soon", "length of time"),
        (parse_task, "t --bash --out x", "--bash task has none"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(parse, line, message):
    with pytest.raises(FlownbError, match=message):
        parse(line)
