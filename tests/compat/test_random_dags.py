from tests import referee
from tests.referee import random_dags


def test_random_dags_end_as_on_airflow_3(tmp_path):
    outcomes = referee.on_airflow(random_dags.write(range(12), tmp_path), remember=True)
    assert sum(not there["error"] for there in outcomes.values()) >= 10
    assert [
        line for file, there in outcomes.items() for line in referee.differences(there, referee.on_flownb(file))
    ] == []
