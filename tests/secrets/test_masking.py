import json
from base64 import b64encode
from urllib.parse import quote

import pytest

from flownb.secrets import masking, variables
from flownb.secrets.stream import MaskedStream

PASSWORD = 'p@ss "wörd"/1'


@pytest.mark.parametrize(
    "spelled",
    [PASSWORD, quote(PASSWORD, safe=""), json.dumps(PASSWORD)[1:-1], b64encode(f"ada:{PASSWORD}".encode()).decode()],
)
def test_a_password_is_masked_however_it_is_spelled_before_any_task_asks_for_it(monkeypatch, spelled):
    monkeypatch.setenv("AIRFLOW_CONN_DB", json.dumps({"login": "ada", "password": PASSWORD}))
    assert masking.mask(f"ada sent {spelled}.") == "ada sent ***."
    assert masking.found_in(spelled) == ["the connection db"]


def test_only_the_sensitive_parts_of_extra_are_masked():
    key = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n"
    extra = {
        "region": "eu-west-1",
        "Api-Key": "k-12345",
        "keyfile_dict": {"project_id": "shop-dev", "private_key": key},
    }
    masking.remember_connection("cloud", {"extra": json.dumps(extra)})
    assert masking.mask("eu-west-1 k-12345 shop-dev MIIEvQIBADANBgkqhkiG9w0BAQEFAASC") == "eu-west-1 *** shop-dev ***"


def test_variables_are_masked_by_their_names():
    variables.set_variable("slack_token", "xoxb-1111")
    variables.set_variable("settings", '{"bucket": "reports", "password": "opensesame"}')
    variables.set_variable("db_secret", '{"user": "loader", "pw": "abracadabra"}')
    assert masking.mask("xoxb-1111 reports opensesame abracadabra") == "*** reports *** ***"
    assert [row["value"] for row in variables.list_variables()] == [
        "***",
        '{"bucket": "reports", "password": "***"}',
        "***",
    ]


def test_a_password_inside_a_url_is_masked_whatever_the_name():
    variables.set_variable("reporting", "postgresql://ada:opensesame@db/shop")
    assert variables.list_variables()[0]["value"] == "postgresql://ada:***@db/shop"


def test_a_secret_that_holds_another_is_masked_whole():
    masking.mask_secret("hunter2")
    masking.mask_secret("hunter2-and-more")
    assert masking.mask("hunter2-and-more") == "***"


def test_values_keep_their_shape():
    masking.mask_secret("hunter2")
    value = {"a": ["hunter2", 1, (None, b"hunter2")], "b": 2.5}
    assert masking.mask_value(value) == {"a": ["***", 1, (None, "b'***'")], "b": 2.5}


SECRET = "Zq7hunter2Pw9XkLmNo"


def test_secrets_put_in_the_environment_later_are_masked(monkeypatch):
    assert masking.mask(f"{SECRET} opensesame") == f"{SECRET} opensesame"
    monkeypatch.setenv("AIRFLOW_CONN_LATE", "postgres://ada:opensesame@db/shop")
    monkeypatch.setenv("API_TOKEN", SECRET)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/keys/shop.json")
    assert masking.mask(f"{SECRET} opensesame /keys/shop.json") == "*** *** /keys/shop.json"


@pytest.mark.parametrize(
    ("cut", "shown"),
    [
        (f"no login with {SECRET[:6]}...", "no login with ***..."),
        (f"'{SECRET[:5]}...{SECRET[-6:]}'", "'***...***'"),
        (f"no login with {SECRET[:11]}", "no login with ***"),
        (f"{SECRET[:9]} ... (10 characters truncated)", "*** ... (10 characters truncated)"),
        ("the warehouse is full", "the warehouse is full"),
    ],
)
def test_what_a_shortened_message_leaves_of_a_secret_is_masked(cut, shown):
    masking.mask_secret([SECRET, "warehouse2024"])
    assert masking.mask(cut) == shown


@pytest.mark.parametrize(
    "line", [f"it is {SECRET} now", "url = postgres://ada:opensesame@db", "abab abcabcab.", "api_key=opensesame"]
)
def test_output_is_masked_alike_wherever_it_is_split(line):
    masking.mask_secret([SECRET, "abcabcab"])
    stream = MaskedStream()
    shown = "".join(stream.add(letter) + stream.flush() for letter in line) + stream.close()
    assert "***" in shown
    assert shown == masking.mask(line)


def test_progress_marks_are_not_held_back():
    masking.mask_secret(SECRET)
    stream = MaskedStream()
    assert [stream.add(piece) + stream.flush() for piece in ("loading", ".", ".\n")] == ["loading", ".", ".\n"]


def test_entries_are_masked_by_their_names():
    conf = {"day": "monday", "db": {"password": "abc"}, "env": [{"name": "API_KEY", "value": "k"}], "tokens": ["a"]}
    masked = {**conf, "db": {"password": "***"}, "env": [{"name": "API_KEY", "value": "***"}]}
    assert masking.mask_value(conf) == masked


def test_a_data_frame_is_masked_cell_by_cell_in_a_copy():
    import pandas

    masking.mask_secret(SECRET)
    frame = pandas.DataFrame({"n": [1, 2], "note": ["x" * 80 + SECRET, None], "password": "abc"}, index=["a", SECRET])
    masked = masking.mask_value(frame)
    assert masked.loc["a"].tolist() == [1, "x" * 80 + "***", "***"]
    assert masked.index.tolist() == ["a", "***"]
    assert frame.password.tolist() == ["abc", "abc"]
    assert masking.mask_value(frame.note).iloc[0].endswith("x***")
    clean = pandas.DataFrame({"token": ["the", "cat"], "cells": [[1], {"a": 2}]})
    assert masking.mask_value(clean) is clean


@pytest.mark.parametrize(
    ("name", "value", "holds"),
    [
        ("headers", {"Authorization": "Bearer abc"}, True),
        ("password", "abc", True),
        ("urls", ["postgres://ada:opensesame@db"], True),
        ("raw", SECRET.encode(), True),
        ("tokens", ["a", "b"], False),
        ("token", "tokenization", False),
        ("n_tokens", 123456, False),
        ("secretary", "Ada", False),
    ],
)
def test_which_variables_hold_a_secret(name, value, holds):
    masking.mask_secret(SECRET)
    assert masking.holds_secret(name, value) is holds
