import pytest

from flownb import DAG, EmptyOperator, TriggerDagRunOperator
from flownb.store import scheduling
from flownb.store.database import open_store
from tests.webserver.clients import add_run, register

BOTH = {"can_read", "can_edit"}


def restricted(access_control):
    with DAG("payroll", access_control=access_control) as dag:
        EmptyOperator(task_id="work") >> TriggerDagRunOperator(task_id="go", trigger_dag_id="open")
    register(dag)
    register(DAG("open"))
    return add_run("payroll", "failed", log="salaries")


@pytest.mark.parametrize(
    ("access_control", "role", "groups", "sees", "runs"),
    [
        (None, "viewer", [], True, False),
        (None, "operator", [], True, True),
        ({}, "operator", [], False, False),
        ({}, "admin", [], True, True),
        ({"Finance": BOTH}, "operator", [], False, False),
        ({"Finance": BOTH}, "operator", ["finance"], True, True),
        ({"Finance": BOTH}, "viewer", ["finance"], True, False),
        ({"Finance": ["can_read"]}, "operator", ["finance"], True, False),
        ({"Finance": {"can_edit"}}, "operator", ["finance"], False, False),
        ({"finance": {"DAGs": BOTH, "DAG Runs": {"can_create"}}}, "operator", ["finance"], True, True),
        ({"finance": {"DAG Runs": {"can_read", "can_create"}}}, "operator", ["finance"], False, False),
        ({"finance": {"can_dag_read", "can_dag_edit"}}, "operator", ["finance"], True, True),
        ({"Op": BOTH}, "operator", [], True, True),
        ({"Op": BOTH}, "viewer", [], False, False),
        ({"Viewer": {"can_read"}}, "operator", [], True, False),
        (["operator"], "operator", [], False, False),
    ],
)
def test_access_control_narrows_who_may_see_and_run_a_dag(tab, access_control, role, groups, sees, runs):
    run = restricted(access_control)
    assert ("payroll" in tab(role, groups).dags) is sees
    assert ("payroll" in tab(role, groups, view="dependencies").text) is sees
    page = tab(role, groups, dag="payroll", task="work", tab="Log")
    assert ("salaries" in page.text) is sees and ("Resume" in page.buttons) is runs
    assert page.send("resume", run=str(run.key)).status == (200 if runs else 403 if sees else 404)
    assert open_store().run_by_key(run.key).state == ("queued" if runs else "failed")


def test_a_hidden_dag_is_reached_neither_through_another_nor_through_hints_or_errors(tab):
    run, store = restricted({}), open_store()
    assert "salaries" not in tab(dag="open", run=str(run.key), task="work", tab="Log").text
    assert tab(dag="open").send("resume", run=str(run.key)).status == 404
    assert "payroll" not in tab(dag="payrol").text and "payroll" not in tab().send("trigger", dag="payrol").notice
    scheduling.retire(store, "payroll")
    scheduling.set_import_errors(store, {"/dags/payroll.py": "salaries = oops", "/dags/new.py": "typo"})
    assert "salaries" not in tab().text and "typo" in tab().text and "salaries" in tab("admin").text


def test_a_dag_whose_stored_summary_does_not_say_who_may_see_it_is_for_admins(tab):
    register(DAG("old"))
    open_store().sql(
        "UPDATE scheduled_dags SET summary = json_remove(summary, '$.file', '$.access_control', '$.params')"
    )
    assert tab().dags == [] and tab("admin").dags == ["old"] and tab("admin", dag="old", form="run").status == 200
