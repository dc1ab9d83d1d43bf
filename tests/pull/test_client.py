"""Credentials, and the faults of the API."""

import json
import threading
import time

import pytest

from flownb import FlownbError
from flownb.pull import client, credentials
from flownb.pull.address import parse
from tests.pull.stand_in import LOGIN, PASSWORD, TOKEN, Reply, StandIn


def connection(monkeypatch, name="airflow", **fields):
    given = {"conn_type": "http", "login": LOGIN, "password": PASSWORD, **fields}
    monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(given))


def failing(server, part, *replies):
    """The next requests whose path has `part` get these replies."""
    left = list(replies)

    def before(path, query):
        if part in path and left:
            raise left.pop(0)

    server.before = before


@pytest.mark.parametrize("version", [3, 2])
def test_a_connections_login_is_used_and_only_reads(server, dag, monkeypatch, version):
    monkeypatch.setenv("FLOWNB_AIRFLOW_TOKEN", "another-servers-token")
    connection(monkeypatch, host=server.base)
    assert dag.pull(server.url).state == "failed"
    assert [path for method, path, _ in server.requests if method != "GET"] == ["/auth/token"] * (version == 3)
    assert not [request for request in server.requests if "connections" in request[1] or "another" in str(request)]


@pytest.mark.parametrize(
    ("fields", "url", "matches"),
    [
        ({"host": "airflow.example.com"}, "https://AIRFLOW.example.com", True),
        ({"host": "https://airflow.example.com/"}, "https://airflow.example.com", True),
        ({"host": "airflow.example.com", "port": 8080}, "http://airflow.example.com:8080", True),
        ({"host": "https://example.com/a/api/v2"}, "https://example.com/a", True),
        ({"host": "https://example.com/a"}, "https://example.com/ab", False),
        ({"host": "airflow.example.com"}, "https://airflow.example.com.other.example", False),
        ({"host": "airflow.example.com"}, "https://airflow.example.com:8443", False),
        ({"host": "https://airflow.example.com"}, "http://airflow.example.com", False),
        ({"host": "airflow.example.com", "schema": "https"}, "http://airflow.example.com", False),
        ({"host": "airflow.example.com", "conn_type": "postgres"}, "https://airflow.example.com", False),
    ],
)
def test_a_connection_serves_its_own_server_alone(fields, url, matches, monkeypatch):
    connection(monkeypatch, **fields)
    assert (credentials.for_server(parse(f"{url}/dags/d")) is not None) == matches


def test_two_logins_for_one_server_are_refused(monkeypatch):
    connection(monkeypatch, "one", host="example.com")
    connection(monkeypatch, "two", host="example.com", login="other")
    with pytest.raises(FlownbError, match="one and two lead to"):
        credentials.for_server(parse("https://example.com/dags/d"))


def test_the_environments_token_does_not_leave_this_machine_unencrypted(monkeypatch):
    monkeypatch.setenv("FLOWNB_AIRFLOW_TOKEN", TOKEN)
    with pytest.raises(FlownbError, match="not sent over plain http"):
        credentials.for_server(parse("http://example.com/dags/d"))


def test_a_token_in_a_connection_serves_a_server_under_a_path(dag, monkeypatch):
    with StandIn(prefix="/team") as server:
        connection(monkeypatch, host=server.base, login=None, password=None, extra={"Authorization": f"Bearer {TOKEN}"})
        assert dag.pull(server.url).state == "failed"


def test_no_credentials_are_sent_that_were_not_given(server, dag, monkeypatch, tmp_path):
    monkeypatch.delenv("FLOWNB_AIRFLOW_TOKEN")
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ada password opensesame")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with pytest.raises(FlownbError, match=r"needs a login. Store one with `flownb connections add"):
        dag.pull(server.url)
    assert {authorization for _, _, authorization in server.requests} == {None}


def test_a_redirect_is_not_followed(server, dag):
    with StandIn() as elsewhere:
        failing(server, "dagRuns", Reply(302, Location=f"{elsewhere.base}/login?state=hidden"))
        with pytest.raises(FlownbError, match=f"redirects to {elsewhere.base}/login, and credentials never follow"):
            dag.pull(server.url)
        assert elsewhere.requests == []


def test_a_token_that_expires_in_mid_pull_is_renewed_once(server, dag, monkeypatch):
    connection(monkeypatch, host=server.base)
    server.before = lambda path, query: "/logs/" in path and setattr(server, "token", "a-stand-ins-token-1")
    assert "try 1" in dag.pull(server.url).log("extract")
    assert [path for method, path, _ in server.requests if method == "POST"] == ["/auth/token"] * 2


@pytest.mark.parametrize(
    ("part", "reply", "message"),
    [
        ("/logs/", Reply(401, {"detail": "Token Expired"}), "token in FLOWNB_AIRFLOW_TOKEN: it is wrong, or has"),
        ("/logs/", Reply(403, {"detail": "Invalid JWT token"}), "it is wrong, or has expired"),
        ("xcomEntries/", Reply(403, {"detail": f"No, {TOKEN}"}), r"may not read .*xcomEntries.* It says: No, \*\*\*"),
        ("xcomEntries/", Reply(429, Retry_After="3600"), "too many requests"),
        ("xcomEntries/", Reply(429, Retry_After="0"), "too many requests"),
        ("xcomEntries/", Reply(503), "answered 503"),
        ("xcomEntries/", Reply(0), "cut the connection"),
        ("/variables/", Reply(502), "answered 502"),
        ("/version", Reply(200, "<html>Sign in</html>"), "did not answer as Airflow's API does"),
        ("/version", Reply(404), "has no REST API of Airflow 2 or 3"),
        ("/taskInstances", Reply(200, {"unexpected": 1}), "did not answer as Airflow's API does"),
    ],
)
def test_a_pull_that_fails_says_why_and_stores_nothing(server, dag, home, part, reply, message):
    failing(server, part, *[reply] * 1000)
    with pytest.raises(FlownbError, match=message):
        dag.pull(server.url)
    assert dag.runs.empty
    assert not list(home.glob("files/*"))


def test_a_wrong_password_is_tried_once(server, dag, monkeypatch):
    connection(monkeypatch, host=server.base, password="not-the-password")
    with pytest.raises(FlownbError, match="does not accept the login in the connection airflow"):
        dag.pull(server.url)
    assert [method for method, _, _ in server.requests].count("POST") == 1


def test_passing_faults_are_waited_out(server, dag):
    failing(server, "regions/xcomEntries", Reply(429, Retry_After="0"), Reply(503), Reply(0), Reply(429))
    assert dag.pull(server.url).output("regions") == ["eu", "us", "UK"]


def test_retry_after_is_obeyed(server, dag, monkeypatch):
    waits = []
    monkeypatch.setattr(client.Client, "_pause", lambda self, seconds: waits.append(seconds))
    failing(server, "/variables/", Reply(429, Retry_After="7"))
    dag.pull(server.url)
    assert waits == [7]


def test_a_server_that_does_not_answer_times_out(server, dag, monkeypatch):
    monkeypatch.setenv("FLOWNB_PULL_TIMEOUT", "0.05")
    server.before = lambda path, query: time.sleep(5)
    with pytest.raises(FlownbError, match=r"did not answer within 0\.05 s"):
        dag.pull(server.url)


def test_requests_are_made_side_by_side(server, dag):
    together = threading.Barrier(4, timeout=30)
    server.before = lambda path, query: "xcomEntries/" in path and together.wait()
    assert len(dag.pull(server.url).xcoms) == 4


@pytest.mark.parametrize("version", [3, 2])
def test_lists_are_read_in_the_servers_pages(server, dag):
    server.page = 4
    for index in range(3, 12):
        server.add("convert", float(index), map_index=index)
    assert dag.pull(server.url).output("convert") == [10, 10, *range(3, 12)]


@pytest.mark.parametrize("version", [2])
def test_pages_that_overlap_are_read_again_task_by_task(server, dag):
    server.page = 4
    server.before = lambda path, query: path.endswith("taskInstances") and "offset" in query and query.update(offset=0)
    assert len(dag.pull(server.url).task_instances) == 6


def test_a_run_that_is_cleared_meanwhile_is_not_stored(server, dag):
    server.before = lambda path, query: "/logs/" in path and setattr(server, "run", server.run | {"state": "queued"})
    with pytest.raises(FlownbError, match="was cleared on the server"):
        dag.pull(server.url)


def test_a_reply_past_the_limit_is_left_out_by_name(server, dag, monkeypatch):
    monkeypatch.setattr(client, "MAX_JSON", 2000)
    assert "The XCom 'return_value' of extract could not be read" in dag.pull(server.url).notes[1]
