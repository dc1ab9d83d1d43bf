import pytest

from flownb.model.releases import Target
from flownb.upgrader.deployment import repinned


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Apache_Airflow[a,b] == 1.10.15 ; python_version>'3'", "Apache_Airflow[a,b] ==3.4.1 ; python_version>'3'"),
        ('dependencies = ["apache-airflow>=2.5,<3", "x==2"]', 'dependencies = ["apache-airflow==3.4.1", "x==2"]'),
        ("apache-airflow>=2.5", "apache-airflow>=3.4.1"),
        ("apache-airflow~=2.0.0b3", "apache-airflow~=3.4.1"),
        ('apache-airflow = "^2.9"', 'apache-airflow = "^3.4.1"'),
        (
            'apache-airflow = {extras = ["a"], version = "2.9.3"}',
            'apache-airflow = {extras = ["a"], version = "3.4.1"}',
        ),
        (
            "-c https://x/apache/airflow/constraints-2.9.3/c-3.11.txt",
            "-c https://x/apache/airflow/constraints-3.4.1/c-3.11.txt",
        ),
        (
            "[tool.flownb]\nairflow = 2\n[tool.other]\nairflow = 2",
            "[tool.flownb]\nairflow = 3\n[tool.other]\nairflow = 2",
        ),
        ("apache-airflow==3.1.0\napache-airflow-providers-http==2.0\n# apache-airflow==2.0",) * 2,
    ],
)
def test_a_pin_of_airflow_2_becomes_one_of_airflow_3(before, after):
    assert repinned(before, Target.named(3)) == after == repinned(after, Target.named(3))
