import json
from base64 import b64encode
from urllib.parse import quote

import pytest

from flownb.secrets import masking, variables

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
