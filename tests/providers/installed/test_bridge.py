"""The bridge itself, with the providers that every Airflow brings. It runs on Airflow 2 and 3."""

import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from flownb.providers.connection import using
from flownb.providers.proxies.factory import stand_in
from flownb.secrets import connections, variables
from flownb.secrets.connection_uri import parse
from tests.providers.dags import DAY, errors, load, run, states, succeed
from tests.services.servers import PASSWORD, refusing_port

pytestmark = pytest.mark.usefixtures("sqlite")


def store(conn_id, name, protected):
    """A connection to a database whose table `origin` holds its name."""
    with sqlite3.connect(f"{name}.db") as database:
        database.execute("create table origin as select ? as name", [name])
    fields = parse(conn_id, {"conn_type": "sqlite", "host": os.path.abspath(f"{name}.db")})
    connections.set_connections({conn_id: fields}, protected)


@pytest.mark.parametrize("executor", ["kernel", "threads", "subprocess"])
def test_operators_subclasses_and_hooks_run_on_every_executor(executor):
    store("warehouse", "production", protected=True)
    store("dev", "development", protected=False)
    Path("day.sql").write_text("select '{{ ds }}', :n, name from origin")
    done = succeed(
        """
        from concurrent.futures import ThreadPoolExecutor
        from airflow.providers.common.sql.sensors.sql import SqlSensor
        from airflow.providers.sqlite.hooks.sqlite import SqliteHook
        from airflow.sdk import PokeReturnValue

        class Shouting(SQL):
            template_fields = (*SQL.template_fields, "suffix")

            def __init__(self, suffix, **kwargs):
                super().__init__(**kwargs)
                self.suffix = suffix

            def execute(self, context):
                return super().execute(context)[0][0].upper() + self.suffix

        @task
        def seven():
            return 7

        class Origin(SqliteHook):
            def name(self):
                return self.get_first("select name from origin")[0]

        made_at_import = Origin(sqlite_conn_id="warehouse")

        @task
        def hooked():
            return made_at_import.name()

        @task
        def in_a_thread():
            with ThreadPoolExecutor() as pool:
                return pool.submit(lambda: Origin(sqlite_conn_id="warehouse").name()).result()

        class Handing(SqlSensor):
            def poke(self, context):
                return PokeReturnValue(super().poke(context), xcom_value=self.sql)

        SQL(task_id="plain", sql="day.sql", parameters={"n": seven()})
        Shouting(task_id="subclass", sql="select 'on {{ ds }}'", suffix=" {{ ds_nodash }}")
        Handing(task_id="sensor", sql="select {{ ds_nodash }}")
        hooked(), in_a_thread()
        """,
        "default_args={'conn_id': 'warehouse'}",
        executor=executor,
        connections={"warehouse": "dev"},
    )
    assert [list(row) for row in done.output("plain")] == [[DAY, 7, "development"]]
    assert done.output("subclass") == f"ON {DAY} 20250310"
    assert done.output("hooked") == done.output("in_a_thread") == "development"
    assert done.output("sensor") == "select 20250310"
    assert f"select '{DAY}'" in done.log("plain")


def test_a_protected_connection_needs_allowing_in_each_run_also_for_a_hook_made_at_import():
    store("warehouse", "production", protected=True)
    dag = load(
        """
        from airflow.providers.sqlite.hooks.sqlite import SqliteHook

        hook = SqliteHook(sqlite_conn_id="warehouse")
        SQL(task_id="operator", conn_id="warehouse", sql="select name from origin")
        task(lambda: hook.get_first("select name from origin")[0], task_id="hook")()
        """
    )
    assert dag.run(allow=["warehouse"]).output("hook") == "production"
    refused = errors(dag.run())
    assert refused.keys() == {"operator", "hook"}
    assert all('allow=["warehouse"]' in error for error in refused.values())


def test_a_hook_in_a_plain_cell_is_refused_too():
    store("warehouse", "production", protected=True)
    hook = stand_in("airflow.providers.sqlite.hooks.sqlite", "SqliteHook")(sqlite_conn_id="warehouse")
    with using("warehouse"):
        assert hook.get_first("select name from origin")[0] == "production"
    with pytest.raises(connections.ProtectedConnection):
        hook.get_first("select name from origin")


def test_subclasses_in_the_styles_of_old_files():
    done = succeed(
        """
        from airflow.hooks.sqlite_hook import SqliteHook
        from airflow.operators.sqlite_operator import SqliteOperator
        from airflow.utils.decorators import apply_defaults

        class Counting(SqliteHook):
            def __init__(self, conn_id):
                SqliteHook.__init__(self, sqlite_conn_id=conn_id)

            def get_first(self, sql):
                return super(Counting, self).get_first(sql)[0] + 1

        class Old(SqliteOperator):
            @apply_defaults
            def __init__(self, number, *args, **kwargs):
                self.number = number
                super(Old, self).__init__(sql=None, *args, **kwargs)
                self.sql = "select {{ params.base }} + %d" % number
                self.commits = self.autocommit

            def execute(self, context):
                hook = Counting(self.sqlite_conn_id)
                rows = SqliteOperator.execute(self, context)
                return [rows[0][0], hook.get_first("select 1"), isinstance(hook, SqliteHook), self.commits, self.dag_id]

        Old(task_id="old", params={"base": 40})
        """,
        "default_args={'sqlite_conn_id': 'lite', 'number': 2}",
        airflow=2,
    )
    assert done.output("old") == [42, 2, True, False, "demo"]


def test_mapping_does_not_render_what_a_task_returned():
    done = succeed(
        """
        @task
        def queries():
            return ["select 1", "select '{{ ds }}'"]

        @task
        def parameters():
            return {}

        SQL.partial(task_id="each", conn_id="lite", parameters=parameters()).expand(sql=queries())
        """
    )
    assert [rows[0][0] for rows in done.output("each")] == [1, "{{ ds }}"]
    assert done.dag.get_task("each").upstream_task_ids == {"queries", "parameters"}


def test_a_provider_renders_inside_other_libraries_objects_afresh_for_each_run():
    dag = load(
        """
        from types import SimpleNamespace

        class LikeAPod(SQL):
            def _render_nested_template_fields(self, content, context, jinja_env, seen_oids):
                self._do_render_template_fields(content, ["value"], context, jinja_env, seen_oids)

            def execute(self, context):
                return self.parameters[0].value

        LikeAPod(task_id="pod", sql="", parameters=[SimpleNamespace(value="{{ ds }}")])
        """
    )
    assert [dag.run(day).output("pod") for day in (DAY, "2025-03-11")] == [DAY, "2025-03-11"]


def test_a_task_executes_an_operator_itself_and_a_subclass_defers_with_our_trigger():
    done = succeed(
        """
        from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger

        class Later(SQL):
            def execute(self, context):
                self.xcom_push(context, "began", True)
                self.defer(trigger=TimeDeltaTrigger(datetime.timedelta(0)), method_name="query")

            def query(self, context, event):
                return super().execute(context)[0][0]

        @task
        def by_hand(**context):
            return SQL(task_id="inner", conn_id="lite", sql="select 1").execute(context)[0][0]

        Later(task_id="later", conn_id="lite", sql="select '{{ ds }}'")
        by_hand()
        """
    )
    assert (done.output("by_hand"), done.output("later"), done.output("later", "began")) == (1, DAY, True)


def test_a_sql_branch_skips_the_other_side():
    done = succeed(
        """
        from airflow.providers.common.sql.operators.sql import BranchSQLOperator

        choose = BranchSQLOperator(
            task_id="choose", conn_id="lite", sql="select 1", follow_task_ids_if_true=["yes"],
            follow_task_ids_if_false=["no"],
        )
        choose >> [task(lambda: 1, task_id="yes")(), task(lambda: 1, task_id="no")()]
        """
    )
    assert states(done) == {"choose": "success", "yes": "success", "no": "skipped"}


def test_airflows_exceptions_mean_what_they_mean_on_airflow():
    done = run(
        """
        from airflow.exceptions import AirflowException, AirflowFailException
        from airflow.providers.common.sql.operators.sql import SQLCheckOperator
        from airflow.providers.common.sql.sensors.sql import SqlSensor
        from airflow.providers.http.hooks.http import HttpHook

        class GivingUp(SqlSensor):
            def poke(self, context):
                raise AirflowFailException("no")

        @task
        def caught():
            try:
                HttpHook("GET", "shop_api").run("nowhere")
            except AirflowException as error:
                return str(error)

        SQLCheckOperator(task_id="retried", sql="select 0")
        SQLCheckOperator(task_id="not_retried", sql="select 0", retry_on_failure=False)
        SqlSensor(task_id="timed_out", sql="select 0", timeout=0)
        SqlSensor(task_id="soft", sql="select 0", timeout=0, soft_fail=True)
        GivingUp(task_id="soft_subclass", sql="", soft_fail=True)
        caught()
        """,
        "default_args={'conn_id': 'lite', 'retries': 1}",
    )
    found = {row.task_id: (row.state, row.try_number) for row in done.task_instances.itertuples()}
    assert found == {
        "retried": ("failed", 2),
        "not_retried": ("failed", 1),
        "timed_out": ("failed", 1),
        "soft": ("skipped", 1),
        "soft_subclass": ("skipped", 1),
        "caught": ("success", 1),
    }
    assert "404" in done.output("caught")


@pytest.mark.parametrize("mode", ["poke", "reschedule"])
@pytest.mark.parametrize("executor", ["kernel", "threads"])
def test_a_sensor_lets_the_provider_task_that_it_waits_for_run(mode, executor):
    succeed(
        f"""
        from airflow.providers.common.sql.sensors.sql import SqlSensor

        SqlSensor(task_id="a_wait", sql="select count(*) from sqlite_master", poke_interval=0.05, timeout=120,
                  mode="{mode}")
        SQL(task_id="first", sql="select 1") >> SQL(task_id="create", sql="create table t (x)")
        """,
        "default_args={'conn_id': 'lite'}",
        executor=executor,
    )


def test_operators_on_threads_each_have_their_own_context():
    done = succeed(
        """
        import importlib, time

        class Asking(SQL):
            def execute(self, context):
                time.sleep(0.02)
                real = importlib.import_module("airflow.providers.common.compat.sdk")
                return real.get_current_context()["ti"].task_id

        for name in "abcd":
            Asking(task_id=name, sql="")
        """,
        executor="threads",
        workers=4,
    )
    assert [done.output(name) for name in "abcd"] == list("abcd")


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_a_deferred_operators_trigger_follows_redirects(executor):
    done = succeed(
        """
        from airflow.providers.http.operators.http import HttpOperator

        HttpOperator(task_id="get", http_conn_id="live_api", method="GET", endpoint="orders?day={{ ds }}",
                     deferrable=True, response_filter=lambda response: response.json()[0]["day"])
        """,
        connections={"live_api": "shop_api"},
        executor=executor,
    )
    assert done.output("get") == DAY


def test_provider_code_reads_and_writes_our_variables():
    variables.set_variable("region", "north")
    succeed(
        """
        import importlib

        class Copying(SQL):
            def execute(self, context):
                real = importlib.import_module("airflow.providers.common.compat.sdk").Variable
                real.set("copy", real.get("region") + real.get("absent", "!"))

        Copying(task_id="copy", sql="")
        """
    )
    assert variables.get_variable("copy") == "north!"


def test_credentials_reach_the_server_and_not_the_log():
    done = succeed(
        """
        from airflow.operators.http_operator import SimpleHttpOperator

        SimpleHttpOperator(task_id="who", http_conn_id="shop_api", method="GET", endpoint="whoami", log_response=True,
                           headers={"X-Key": "{{ conn.shop_api.password }}"})
        """
    )
    token = done.output("who").removeprefix("Basic ")
    shown = done.log("who") + done.xcoms.to_string()
    assert len(token) > 10 and "Basic ***" in done.log("who")
    assert token not in shown and PASSWORD not in shown


def test_a_token_that_a_hook_is_handed_is_masked():
    done = succeed(
        """
        import importlib

        class Logging(SQL):
            def execute(self, context):
                importlib.import_module("airflow.providers.common.compat.sdk").mask_secret("handed-over")
                self.log.info("The token is %s", "handed-over")

        Logging(task_id="log", sql="")
        """
    )
    assert "The token is ***" in done.log("log")


def test_a_server_that_is_down_is_retried(monkeypatch):
    with refusing_port() as port:
        monkeypatch.setenv("AIRFLOW_CONN_DOWN", f"http://127.0.0.1:{port}")
        done = run(
            """
            from airflow.providers.http.operators.http import HttpOperator

            HttpOperator(task_id="get", http_conn_id="down", retries=2)
            """
        )
    assert "ConnectionError" in errors(done)["get"]
    assert list(done.task_instances.try_number) == [3]


def test_mistakes_are_named_when_the_task_runs(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_LEDGER", "oracle://127.0.0.1")
    done = run(
        """
        from airflow.providers.common.sql.operators.sql import SQLCheckOperater

        SQL(task_id="argument", conn_id="lite", sql="select 1", autocomit=True)
        SQL(task_id="connection", conn_id="lit", sql="select 1")
        SQL(task_id="provider", conn_id="ledger", sql="select 1")
        SQLCheckOperater(task_id="name", sql="select 1")
        """
    )
    found = errors(done)
    assert "pip install apache-airflow-providers-oracle" in found["provider"]
    assert "autocomit" in found["argument"]
    assert "Did you mean 'lite'" in found["connection"]
    assert "Did you mean 'SQLCheckOperator'" in found["name"]


def test_airflow_is_imported_only_for_a_provider_task_and_leaves_no_trace(tmp_path):
    load("SQL(task_id='query', conn_id='lite', sql='select 1'); task(lambda: 1, task_id='plain')()")
    script = """
import json, logging, os, sys, flownb
dag = flownb.load("demo.py")["demo"]
assert dag.test_task("plain").state == "success" and "airflow" not in sys.modules
before = dict(os.environ), list(logging.root.handlers)
assert dag.run().state == "success" and "airflow" in sys.modules
assert before == (dict(os.environ), logging.root.handlers)
"""
    homes = {"HOME": str(tmp_path / "user"), "AIRFLOW_HOME": str(tmp_path / "user" / "airflow")}
    subprocess.run([sys.executable, "-c", script], env=os.environ | homes, check=True)
    assert not (tmp_path / "user").exists()
    assert not list(tmp_path.rglob("airflow.db"))


def test_airflow_that_the_user_imported_first_still_works(tmp_path):
    load("SQL(task_id='query', conn_id='lite', sql='select 1')")
    script = """
import airflow, flownb
from airflow.providers.common.compat import sdk
assert flownb.load("demo.py")["demo"].run().output("query")[0][0] == 1
with airflow.DAG("theirs") as theirs:
    sdk.BaseOperator(task_id="own")
assert theirs.task_ids == ["own"] and sdk.BaseHook.get_connection("lite").conn_type == "sqlite"
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"AIRFLOW_HOME": str(tmp_path)}, check=True)


def test_an_edit_or_a_redirect_makes_a_provider_task_stale():
    store("one", "one", protected=False)
    store("two", "two", protected=False)
    body = "SQL(task_id='q', conn_id='one', sql='select name{} from origin')"
    first = succeed(body.format(""))
    again = succeed(body.format(""), changed=True)
    assert list(again.task_instances.end_date) == list(first.task_instances.end_date)
    assert succeed(body.format(" || 1"), changed=True).output("q")[0][0] == "one1"
    assert succeed(body.format(" || 1"), changed=True, connections={"one": "two"}).output("q")[0][0] == "two1"


def test_connections_are_read_as_airflow_reads_them():
    stand_in("airflow.providers.sqlite.hooks.sqlite", "SqliteHook").conn_type
    from airflow.models.connection import Connection

    for uri in [
        "postgresql://a%40b:p%2Fw@DB.example.com:5432/my%20db?sslmode=require&x=",
        "http://https://api.example.com:8443/v1",
        "sqlite://%2FData%2Fshop.db",
        "sqlite:////data/shop.db",
        "aws://key:secret@",
        "my-type://:token@:80?__extra__=%7B%22a%22%3A+1%7D",
    ]:
        theirs, ours = Connection(conn_id="c", uri=uri), parse("c", uri)
        assert json.dumps({name: getattr(theirs, name) for name in ours}) == json.dumps(ours)


def test_a_method_replaced_on_a_subclass_is_the_one_that_runs():
    done = succeed(
        """
        class Mine(SQL):
            def execute(self, context):
                return "first"

        Mine(task_id="mine", conn_id="lite", sql="select 1")
        """
    )
    type(done.dag.get_task("mine")).execute = lambda self, context: "second"
    assert done.dag.run().output("mine") == "second"


def test_a_patched_hook_is_patched_for_the_providers_operators_too(sqlite):
    from unittest import mock

    hook = stand_in("airflow.providers.sqlite.hooks.sqlite", "SqliteHook")
    code = """
        from airflow.providers.sqlite.hooks.sqlite import SqliteHook
        from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
        SQLExecuteQueryOperator(task_id="operator", conn_id="lite", sql="create table a (n)", do_xcom_push=False)
        task(lambda: SqliteHook("lite").run("create table b (n)"), task_id="function")()
    """
    with mock.patch.object(hook, "run", return_value=None) as fake:
        succeed(code)
    assert (fake.call_count, sqlite.exists()) == (2, False)
    succeed(code)
    assert sqlite3.connect(sqlite).execute("select count(*) from sqlite_master").fetchone() == (2,)
