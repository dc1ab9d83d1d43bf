"""Random DAGs end here as they did on a real Airflow 3 server, or say which of their tasks depend on timing there."""

from tests import referee
from tests.referee import random_dags, recorded

COUNT = 230


def test_random_dags_end_as_on_airflow_3(tmp_path):
    known, same = recorded.outcomes(random_dags.RECORDING), 0
    for file in random_dags.write(range(COUNT), tmp_path):
        there = known.get(recorded.fingerprint(file.read_text()))
        assert there, f"The DAGs have changed. Record them again: python -m tests.referee.random_dags 0 {COUNT}"
        here = referee.on_flownb(file)
        assert referee.unforeseen(there, here) == []
        same += not (there["error"] or referee.differences(there, here))
    assert same >= 200
