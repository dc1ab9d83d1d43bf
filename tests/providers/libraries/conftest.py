"""These need real Airflow. `test_installed.py` runs them with Pythons that have it."""

import sys
import textwrap

import pytest

TEAM_LIBRARY = """
    from airflow.providers.common.compat.sdk import (
        DAG, BaseOperator, BaseSensorOperator, PokeReturnValue, TaskGroup, get_current_context, task,
    )
    from airflow.providers.common.compat.standard.operators import PythonOperator

    class Greet(BaseOperator):
        template_fields = ("name",)

        def __init__(self, *, name, greeting="hello", **kwargs):
            super().__init__(**kwargs)
            self.name, self.words = name, [greeting]

        def execute(self, context):
            self.words.append(str(self.name))
            return " ".join(self.words)

    class Ready(BaseSensorOperator):
        def poke(self, context):
            return PokeReturnValue(True, context["ds"])

    class TeamDag(DAG):
        def __init__(self, name, **kwargs):
            super().__init__(**kwargs)
            Greet(task_id="greet", name=name, dag=self)

        @classmethod
        def make(cls, name):
            return cls(name, dag_id=name, schedule=None)

    def audit(group_id):
        with TaskGroup(group_id) as group:
            first = Greet(task_id="first", name="{{ ds }}", retries=4)
            Greet(task_id="second", name=first.output, greeting="again")
        return group

    def whole(dag_id, **settings):
        with DAG(dag_id, **settings) as dag:
            @task
            def numbers():
                return [1, 2]

            @task
            def scaled(n, by):
                return n * by * get_current_context()["params"]["factor"]

            each = scaled.partial(by=2).expand(n=numbers())
            total = PythonOperator(task_id="total", python_callable=sum, op_args=[each])
            total >> audit("audit")
        return dag
"""


@pytest.fixture(scope="session", autouse=True)
def team_library(tmp_path_factory):
    """`teamlib`, as if it had been installed from a wheel."""
    folder = tmp_path_factory.mktemp("environment") / "site-packages"
    folder.mkdir()
    (folder / "teamlib.py").write_text(textwrap.dedent(TEAM_LIBRARY))
    sys.path.append(str(folder))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", ":".join([*sys.path[:1], str(folder)]), prepend=":")
        yield
