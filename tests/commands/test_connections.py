import io
import json
from pathlib import Path

import pytest

from flownb import Connection, Variable, cli
from flownb.secrets.connections import ProtectedConnection


@pytest.fixture
def flow(capsys, monkeypatch):
    def call(line, typed="", status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        assert cli.main(line.split()) == status
        return "".join(capsys.readouterr())

    return call


def test_a_password_is_asked_for_and_never_shown(flow):
    shown = flow("connections add shop --type postgres --host db --port 5432 --login ada", "hunter2\n")
    shown += flow("connections add api", "http://:opensesame@example.com\n")
    shown += flow("connections") + flow("connections list --json")
    assert (Connection.get("shop").password, Connection.get("api").password) == ("hunter2", "opensesame")
    assert "db:5432" in shown and "hunter2" not in shown and "opensesame" not in shown


def test_an_imported_connection_is_protected_until_it_is_marked(flow):
    Path("c.json").write_text(json.dumps({"shop": "postgres://prod"}))
    assert "protected" in flow("connections import c.json")
    with pytest.raises(ProtectedConnection):
        Connection.get("shop")
    flow("connections dev shop")
    assert Connection.get("shop").host == "prod"
    flow("connections protect shop")
    assert json.loads(flow("connections --json"))[0]["protected"] is True
    flow("connections delete shop")
    assert json.loads(flow("connections --json")) == []


def test_nothing_stored_is_replaced_unasked(flow):
    flow("connections add shop --type postgres --host localhost")
    Path("c.json").write_text(json.dumps({"shop": "postgres://prod"}))
    assert "Kept the stored shop" in flow("connections import c.json")
    assert "--overwrite" in flow("connections add shop --type mysql", status=2)
    assert Connection.get("shop").host == "localhost"
    flow("connections import c.json --overwrite --dev")
    assert Connection.get("shop").host == "prod"


def test_variables(flow, monkeypatch):
    flow("variables set region north")
    flow("variables set api_token", "opensesame\n")
    Path("v.json").write_text('{"limit": 5}')
    flow("variables import v.json")
    assert [Variable.get(key) for key in ("region", "api_token", "limit")] == ["north", "opensesame", "5"]
    assert flow("variables get api_token").strip() == "***" and "opensesame" not in flow("variables")
    monkeypatch.setenv("AIRFLOW_VAR_REGION", "south")
    assert "AIRFLOW_VAR_REGION" in flow("variables delete region")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("connections add", "needs a name"),
        ("connections add shop --host db", "--type"),
        ("connections import c.json --host db", "takes no host"),
        ("connections import absent.json", "No such file"),
        ("connections dev shop", "No connection shop"),
        ("variables get region north", "takes no value"),
        ("variables delete region", "No Variable region"),
    ],
)
def test_misuse(flow, line, message):
    assert message in flow(line, status=2)
