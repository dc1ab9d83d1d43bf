"""What a pulled run holds, and working on it."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

import flownb
from flownb import FlownbError, Variable
from flownb.cli import main
from tests.pull import revenue
from tests.pull.stand_in import ORDERS, TOKEN, Reply

both = pytest.mark.parametrize("version", [3, 2])
FILE = Path("dags/revenue.py")


def edit(old, new):
    assert old in FILE.read_text()
    FILE.write_text(FILE.read_text().replace(old, new))


def loaded():
    return flownb.load("dags")["revenue"]


@both
def test_a_pulled_run_is_an_ordinary_run(server, dag):
    dag.pull(server.url)
    run = dag.get_run()
    assert run.notes == ["revenue, 3 January: convert[2] failed. 4 XComs and the Variable fx are here."]
    assert (run.run_id, run.state, run.conf) == (revenue.RUN_ID, "failed", {"limit": 3})
    assert run.logical_date == run.data_interval_end == datetime(2025, 1, 3, tzinfo=UTC)
    assert run.task_instances.state.tolist() == [*["success"] * 4, "failed", "upstream_failed"]
    assert run.output("extract").equals(ORDERS)
    failed = run.get_task_instance("convert", 2)
    assert (failed.try_number, failed.error) == (2, "KeyError: 'UK'")
    assert "convert[2] try 1" in failed.log and "convert[2] try 2" in failed.log and "::group" not in failed.log
    assert "pulled" in run.summary()


@both
def test_the_failure_is_reproduced_fixed_and_resumed(server, dag):
    dag.pull(server.url)
    assert dag.task_inputs("convert", map_index=2)["region"] == "UK"
    assert dag.test_task("convert", map_index=2).error == "KeyError: 'UK'"
    revenue.fix(FILE)
    assert dag.test_task("convert", map_index=2).output == 60
    run = dag.get_run().resume()
    assert (run.state, run.output("total")) == ("success", 80)
    assert run.get_task_instance("extract").try_number == 1


def test_pulled_variables_belong_to_that_run(server, dag):
    Variable.set("fx", '{"eu": 0, "us": 0, "uk": 0}')
    revenue.fix(FILE)
    assert dag.pull(server.url).resume().output("convert", map_index=2) == 60
    assert dag.run(revenue.DATE, {"limit": 3}).output("total") == 0


def test_a_pulled_run_stands_for_no_real_one(server):
    revenue.write(3)
    edit("schedule=None", 'schedule="@daily"')
    server.run |= {"state": "success", "run_type": "scheduled", "conf": {}}
    dag = loaded()
    dag.pull(server.url)
    assert dag.backfill("2025-01-03", "2025-01-03", dry_run=True).action.tolist() == ["run"]


def test_it_pages_nobody_and_reaches_only_dev_connections(server, monkeypatch):
    revenue.fix(revenue.write(3))
    edit("import DAG,", "import DAG, BaseHook,")
    edit("@task\ndef total", '@task(on_failure_callback=lambda context: open("paged", "w"))\ndef total')
    edit("return sum(amounts)", 'BaseHook.get_connection("warehouse")')
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "postgres://prod.invalid/shop")
    run = loaded().pull(server.url).resume()
    assert "warehouse is protected" in run.get_task_instance("total").error
    assert not Path("paged").exists()
    with pytest.raises(FlownbError, match="calls no callbacks"):
        run.resume(callbacks=True)
    Path("dev.env").write_text("dev=sqlite:///dev.db")
    main(["connections", "import", "dev.env"])
    assert run.resume(connections={"warehouse": "dev"}).state == "failed"
    main(["connections", "dev", "dev"])
    assert run.resume().state == "success"


def test_secret_variables_stay_on_the_server(server, home):
    revenue.write(3)
    reads = "; ".join(f"Variable.get({key!r})" for key in ("api_key", "settings", "hidden", "absent", "closed"))
    edit("return sum(amounts)", f"{reads}; Variable.get('rate_' + 'eu')")
    server.variables |= {"api_key": "k3y-0n-the-server", "settings": '{"password": "pw-0n-the-server"}', "unread": "1"}
    server.variables |= {"hidden": '{"key": "***"}', "rate_eu": "2"}

    def forbid(path, query):
        if path.endswith("closed"):
            raise Reply(403)

    server.before = forbid
    dag = loaded()
    notes = "\n".join(dag.pull(server.url).notes)
    for key in ("api_key", "settings", "hidden"):
        assert f"{key} was not pulled, since it looks like a secret" in notes
    assert "absent was not pulled, since the server's database has no such" in notes
    assert "closed was not pulled, since this user may not read it" in notes
    assert "The key of `Variable.get('rate_' + 'eu')` is computed" in notes
    assert not [path for _, path, _ in server.requests if path.endswith(("api_key", "unread", "/variables"))]
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"0n-the-server" not in stored and TOKEN.encode() not in stored
    assert "the Variables fx, rate_eu are here" in dag.pull(server.url, variables="rate_eu").notes[0]


@both
def test_it_says_where_the_code_here_differs(server, version):
    revenue.write(version)
    edit("return sum(amounts)", "return max(amounts)")
    edit('print("orders of", ds)', "print('orders of',  ds)  # Comments don't count.")
    edit("retries=1", "retries=2")
    edit("    orders = extract()\n", "    orders = extract()\n    regions.override(task_id='more')(orders)\n")
    server.add("notify")
    whose = "what the server ran" if version == 3 else "the server's present file"
    assert loaded().pull(server.url).notes[1:] == [
        "Only the server's run has notify.",
        "The server's run has no more.",
        f"The code of total differs from {whose}.",
        f"Outside its functions the file differs from {whose}, such as `@task(retries=2, retry_delay=timedelta(0))`.",
    ]


def test_it_says_when_the_dialect_or_an_edge_differs(server):
    revenue.write(2)
    edit("    total(convert", "    orders >> total(convert")
    notes = loaded().pull(server.url).notes
    assert "load it with airflow=3" in notes[1]
    assert notes[2] == "The server has no edge extract >> total."


@pytest.mark.parametrize(
    ("version", "release", "value", "why"),
    [
        (3, "3.4.1", "s3://aws@lake/xcom/revenue/r/regions/0b6f0c2e-7a5d-4c1b-9e55-3f1f6a7c9d10.gz", "object storage"),
        (3, "3.4.1", {"__classname__": "kubernetes.client.V1Pod", "__data__": {}}, "can't rebuild"),
        (3, "3.4.1", {"__classname__": "pandas.DataFrame", "__data__": "50415"}, "can't be rebuilt"),
        (2, "2.11.2", "(eu,us,UK)", "a text, a tuple or a set"),
        (2, "2.11.2", ["shop.Order@version=0(id=1)"], "only as display text"),
        (2, "2.9.3", ["eu"], "since this server sent only text"),
    ],
)
def test_a_value_that_the_server_only_describes_never_reaches_a_task(server, dag, release, value, why):
    server.release, server.xcoms["extract", -1, "return_value"] = release, value
    run = dag.pull(server.url)
    assert any(note.startswith("The XCom 'return_value' of extract") and why in note for note in run.notes)
    assert "not pulled" in str(run.xcoms.value[0])
    with pytest.raises(FlownbError, match=why):
        run.output("extract")
    assert why in dag.test_task("regions").error


@pytest.mark.parametrize("version", [2])
def test_airflow_2s_values_keep_their_type_and_order(server, dag):
    values = {"text": "[1, 2]", "number": 12, "digits": "12", "ranking": {"uk": 1, "de": {"z": 1, "a": 2}}}
    server.xcoms |= {("regions", -1, key): value for key, value in values.items()}
    run = dag.pull(server.url)
    assert repr({key: run.output("regions", key) for key in values}) == repr(values)


def test_a_log_that_is_gone_stops_nothing(server, dag):
    def lose(path, query):
        if "/logs/" in path:
            raise Reply(404, {"detail": "Gone"})

    server.before = lose
    assert "The log of this try was not pulled" in dag.pull(server.url).log("extract")


def test_a_run_that_assets_started_has_their_events_and_no_date(server):
    revenue.fix(revenue.write(3))
    edit("def total(amounts):", "def total(amounts, triggering_asset_events):")
    edit("sum(amounts)", "[events[0].extra for events in triggering_asset_events.values()]")
    server.run |= dict.fromkeys(["logical_date", "data_interval_start", "data_interval_end"])
    server.run["run_type"] = "asset_triggered"
    server.events = [{"id": 1, "uri": "s3://lake/o", "name": "o", "extra": {"rows": 3}, "timestamp": revenue.DATE}]
    dag = loaded()
    run = dag.pull(server.url)
    assert run.logical_date is None
    assert dag.test_task("convert", map_index=2).output == 60
    assert run.resume().output("total") == [{"rows": 3}]


def test_a_run_that_is_still_going_can_be_finished_here(server, dag):
    server.run |= {"state": "running", "end_date": None}
    server.instances[4]["state"], server.instances[5]["state"] = "up_for_retry", None
    revenue.fix(FILE)
    run = dag.pull(server.url)
    assert (run.state, "it is still going" in run.notes[0]) == ("interrupted", True)
    assert run.resume().output("total") == 80


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("/dags/revenue/runs/nope", "revenue has no run 'nope'"),
        ("/dags/other/runs/r", "That address is of the DAG other, and this is revenue"),
    ],
)
def test_the_wrong_address_is_named(server, dag, rest, message):
    with pytest.raises(FlownbError, match=message):
        dag.pull(server.base + rest)


def test_a_dags_address_means_its_latest_failed_run(server, dag):
    assert dag.pull(f"{server.base}/dags/revenue").run_id == revenue.RUN_ID
    server.run["state"] = "success"
    with pytest.raises(FlownbError, match="has no failed run"):
        dag.pull(f"{server.base}/dags/revenue")
    server.run["dag_id"] = "renamed"
    with pytest.raises(FlownbError, match="has no DAG 'revenue'"):
        dag.pull(f"{server.base}/dags/revenue")


def test_the_commands_pull_and_compare(server, capsys):
    path = str(revenue.write(3))
    Path("dags/other.py").write_text("from airflow.sdk import DAG\ndag = DAG('other')")
    assert not main(["pull", "dags", server.url])
    assert capsys.readouterr().out.startswith("revenue, 3 January: convert[2] failed.")
    main(["compare", path])
    assert capsys.readouterr().out.startswith("No state or XCom differs")
    revenue.fix(FILE)
    assert not main(["resume", path])
    capsys.readouterr()
    main(["compare", path, "--json"])
    assert [list(row.values()) for row in json.loads(capsys.readouterr().out)] == [
        ["convert", 2, "state", "", "success", "failed"],
        ["convert", 2, "return_value", "", 60, "(missing)"],
        ["total", -1, "state", "", "success", "upstream_failed"],
        ["total", -1, "return_value", "", 80, "(missing)"],
    ]
