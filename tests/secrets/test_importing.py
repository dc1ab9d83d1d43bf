import json

import pytest

from flownb.model.errors import FlownbError
from flownb.secrets.importing import connections_in, variables_in

FIELDS = {"conn_type": "postgres", "host": "db", "login": "ada", "password": "012345", "port": 5432}
URI = "postgres://ada:012345@db:5432"
FILES = {
    "export.json": json.dumps({"shop": {**FIELDS, "schema": None, "description": None, "extra": None}}),
    "uris.JSON": json.dumps({"shop": URI}),
    "export.yaml": "shop:\n  conn_type: postgres\n  host: db\n  login: ada\n  password: 012345\n  port: 5432\n",
    "export.env": f"shop={URI}\n",
    "json.env": f"shop={json.dumps(FIELDS)}\n",
    ".env": f"# local\nAIRFLOW_UID=50000\n\nexport AIRFLOW_CONN_SHOP='{URI}'\nAIRFLOW_VAR_REGION=north\n",
    "airflow_settings.yaml": """
airflow:
  connections:
    - conn_id: shop
      conn_type: Postgres
      conn_host: db
      conn_schema:
      conn_login: ada
      conn_password: 012345
      conn_port: 5432
      conn_extra:
    - conn_id:
      conn_type:
  pools:
    - pool_name:
  variables:
    - variable_name: region
      variable_value: north
""",
}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_connection(tmp_path, name, windows):
    text = "\ufeff" + FILES[name].replace("\n", "\r\n") if windows else FILES[name]
    (tmp_path / name).write_bytes(text.encode())
    found = connections_in(tmp_path / name)
    assert {conn_id: {k: v for k, v in fields.items() if v} for conn_id, fields in found.items()} == {"shop": FIELDS}


@pytest.mark.parametrize("name", [".env", "airflow_settings.yaml"])
def test_variables_beside_connections(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    assert variables_in(tmp_path / name) == {"region": "north"}


def test_exported_variables_become_text(tmp_path):
    exported = {"limit": 5, "tables": ["a"], "region": {"value": "north", "description": "where"}}
    (tmp_path / "v.json").write_text(json.dumps(exported))
    found = variables_in(tmp_path / "v.json")
    assert (found["limit"], json.loads(found["tables"]), found["region"]) == ("5", ["a"], "north")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", '{\n"a": "hunter2" x}', "line 2 is not valid JSON"),
        ("c.yaml", "a: 1\nb: hunter2: [", "line 2 is not valid YAML"),
        ("c.env", "a=http://x\nhunter2 hunter2\n", "line 2 is not NAME=VALUE"),
        ("c.json", '["hunter2"]', "must map names to values"),
        ("c.json", '{"a": 1}', "a is not a connection"),
        ("c.csv", "hunter2", "not a .json, .yaml or .env file"),
    ],
)
def test_a_bad_file_is_explained_without_quoting_it(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(FlownbError, match=message) as error:
        connections_in(tmp_path / name)
    assert "hunter2" not in str(error.value)


def test_a_value_that_airflow_exported_keeps_its_hash(tmp_path):
    (tmp_path / "c.env").write_text(f"# Exported.\nshop={json.dumps({**FIELDS, 'description': 'db #2'})}\r\n")
    assert connections_in(tmp_path / "c.env")["shop"]["description"] == "db #2"
