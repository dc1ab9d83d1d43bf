import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flownb.model.errors import AirflowNotFoundException, FlownbError
from flownb.model.runtime import Access
from flownb.secrets import connections, variables, vault
from flownb.secrets.connection_uri import FIELDS, parse, to_uri

URI = "postgresql://ada:s3cr%2Fet-pw@db.example.com:5432/shop?sslmode=require"


def store(conn_id, uri=URI, protected=False):
    connections.set_connections({conn_id: parse(conn_id, uri)}, protected)


def test_a_uri_gives_airflows_fields():
    assert parse("db", URI) == {
        "conn_type": "postgres",
        "description": None,
        "host": "db.example.com",
        "schema": "shop",
        "login": "ada",
        "password": "s3cr/et-pw",
        "port": 5432,
        "extra": '{"sslmode": "require"}',
    }


@pytest.mark.parametrize(
    ("uri", "field", "value"),
    [
        ("http://https://api.example.com:8443", "host", "https://api.example.com"),
        ("sqlite://%2FData%2Fshop.db", "host", "/Data/shop.db"),
        ("google-cloud-platform://", "conn_type", "google_cloud_platform"),
        ("aws://?endpoint_url=http://localhost:9000", "extra", '{"endpoint_url": "http://localhost:9000"}'),
        ('{"conn_type": "http", "port": "80", "extra": {"a": 1}}', "port", 80),
    ],
)
def test_other_spellings(uri, field, value):
    assert parse("db", uri)[field] == value


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.text(min_size=1), st.text(min_size=1), st.dictionaries(st.sampled_from("abc"), st.text() | st.integers()))
def test_fields_survive_a_uri(login, password, extra):
    given = {"conn_type": "my_db", "host": "h", "schema": "s", "login": login, "password": password, "extra": extra}
    fields = parse("db", given)
    assert parse("db", to_uri(fields)) == fields


@pytest.mark.parametrize(
    "spelled",
    [
        "postgres://ada:hunter2/x@db/shop",
        "postgres://ada:12/hunter2@db/shop",
        "postgres://ada:hunter2#1@db/shop",
        "hunter2",
        '{"password": "hunter2"',
        '{"port": "hunter2"}',
        '{"pasword": "hunter2"}',
    ],
)
def test_a_bad_connection_is_named_without_its_password(spelled):
    with pytest.raises(FlownbError, match="connection db can't be read") as error:
        parse("db", spelled)
    assert "hunter2" not in str(error.value)


def test_the_file_is_encrypted_and_its_key_is_private_and_elsewhere(home):
    store("db")
    variables.set_variable("region", "north-by-northwest")
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"s3cr" not in stored and b"northwest" not in stored
    key = vault.key_path()
    assert not key.is_relative_to(home) and key.stat().st_mode & 0o777 == 0o600
    assert connections.get_connection("db", Access()).keys() == {"conn_id", *FIELDS}


def test_a_lost_key_is_explained_and_the_file_is_kept(home):
    store("db")
    vault.key_path().unlink()
    before = (home / "secrets.enc").read_bytes()
    with pytest.raises(FlownbError, match="Put back the key"):
        store("other")
    assert (home / "secrets.enc").read_bytes() == before


def test_the_environment_comes_first(monkeypatch):
    store("db")
    variables.set_variable("region", "north")
    monkeypatch.setenv("AIRFLOW_CONN_DB", json.dumps({"conn_type": "mysql"}))
    monkeypatch.setenv("AIRFLOW_VAR_REGION", "south")
    assert connections.get_connection("db", Access())["conn_type"] == "mysql"
    assert variables.get_variable("region") == "south"
    assert connections.connection_ids() == ["db"]


def test_a_protected_connection_needs_allowing_or_marking():
    store("prod", protected=True)
    with pytest.raises(connections.ProtectedConnection, match=r'allow=\["prod"\]'):
        connections.get_connection("prod", Access())
    assert connections.get_connection("prod", Access(frozenset({"prod"})))["login"] == "ada"
    connections.set_protected("prod", False)
    assert connections.get_connection("prod", Access())["login"] == "ada"


def test_a_redirect_keeps_the_id_and_the_targets_protection():
    store("prod", protected=True)
    store("dev", "postgres://localhost")
    found = connections.get_connection("prod", Access(redirect={"prod": "dev"}))
    assert (found["conn_id"], found["host"]) == ("prod", "localhost")
    with pytest.raises(connections.ProtectedConnection):
        connections.get_connection("dev", Access(frozenset({"dev"}), {"dev": "prod"}))
    with pytest.raises(FlownbError, match="redirected to dve"):
        connections.get_connection("prod", Access(redirect={"prod": "dve"}))


def test_a_redirect_is_not_missed_for_its_spelling(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", URI)
    store("warehouse_dev", "postgres://localhost")
    access = Access(redirect={"warehouse": "warehouse_dev"})
    assert connections.get_connection("Warehouse", access)["host"] == "localhost"
    misspelt = {"warehose": "warehouse_dev"}
    with pytest.raises(FlownbError, match="Did you mean 'warehouse'"):
        connections.check_redirects(Access(redirect=misspelt))
    connections.check_redirects(Access(frozenset({"warehouse"}), misspelt))
    connections.check_redirects(Access(redirect={"only_on_airflow": "warehouse_dev"}))


def test_an_unknown_connection_offers_the_nearest():
    store("warehouse")
    with pytest.raises(AirflowNotFoundException, match=r"'warehouse'.*connections add warehose"):
        connections.get_connection("warehose", Access())


def test_writers_do_not_lose_each_others_variables():
    writers = [threading.Thread(target=variables.set_variable, args=(f"v{n}", str(n))) for n in range(8)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [variables.get_variable(f"v{n}") for n in range(8)] == list("01234567")
    assert variables.delete_variable("v0") and variables.get_variable("v0") is None


@pytest.mark.parametrize(
    ("holder", "folder", "file"), [(0o755, 0o700, 0o600), (0o1777, 0o700, 0o600), (0o775, 0o770, 0o660)]
)
def test_the_state_folder_is_private_unless_a_group_shares_the_project(home, holder, folder, file):
    home.parent.chmod(holder)
    variables.set_variable("region", "eu")
    assert home.stat().st_mode & 0o777 == folder
    assert (home / "secrets.lock").stat().st_mode & 0o777 == file


def test_a_pulled_run_may_use_only_connections_marked_for_development(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_INHERITED", URI)
    connections.set_connections(dict.fromkeys(["added", "marked"], parse("db", URI)), protected=False)
    connections.set_protected("marked", False)
    pulled = Access(only_dev=True)
    assert connections.get_connection("marked", pulled)["host"] == "db.example.com"
    for conn_id in ("added", "inherited"):
        with pytest.raises(connections.ProtectedConnection, match="pulled from a server"):
            connections.get_connection(conn_id, pulled)
    assert "db.example.com" not in connections.redirects_as_environment(pulled)["AIRFLOW_CONN_INHERITED"]
