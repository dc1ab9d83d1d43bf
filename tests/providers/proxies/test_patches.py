from unittest import mock

from flownb import DAG, task
from flownb.providers.proxies import patches
from flownb.providers.proxies.factory import stand_in

Hook = stand_in("airflow.providers.absent.hooks.absent", "AbsentHook")
Operator = stand_in("airflow.providers.absent.operators.absent", "AbsentOperator")


def test_a_patched_method_of_a_hook_needs_no_provider():
    early = Hook("a")
    with DAG("d") as dag:
        task(lambda: [Hook("a").run("insert"), early.run("delete")], task_id="t")()
    with mock.patch.object(Hook, "run", return_value=1) as fake:
        assert dag.run().output("t") == [1, 1]
        assert patches.in_force() == ["AbsentHook.run"]
    assert fake.call_args_list == [mock.call("insert"), mock.call("delete")]
    assert patches.in_force() == []
    assert "MissingProvider" in dag.run().get_task_instance("t").error


def test_a_patched_operator_needs_no_provider(monkeypatch):
    with DAG("d") as dag:
        Operator(task_id="t", sql="select '{{ ds }}'")
    monkeypatch.setattr(Operator, "execute", lambda self, context: self.sql)
    assert dag.run("2025-03-10").output("t") == "select '2025-03-10'"
