"""Functions in containers, which must end alike through their providers and in a rehearsal."""

from tests.providers.dags import DAY, errors

TASKS = ("docker", "kubernetes", "silent", "leaky")
BODY = """
RATE = 2

def describe(numbers, day):
    import os
    print("in the container")
    return (sum(numbers), day, os.environ.get("DAY"), os.environ.get("ONLY_OUTSIDE"))

def leaky():
    return RATE

numbers = task(lambda: [1, 2], task_id="numbers")()
pod = {"image": "bare", "namespace": "team", "in_cluster": False, "startup_check_interval_seconds": 1}
task.docker(image="bare", environment={"DAY": "{{ ds }}"}, expect_airflow=False, task_id="docker")(describe)(
    numbers, day="{{ ds }}"
)
task.kubernetes(**pod, env_vars={"DAY": "{{ ds }}"}, do_xcom_push=True, task_id="kubernetes")(describe)(
    numbers, day="{{ ds }}"
)
task.kubernetes(**pod, task_id="silent")(describe)([], None)
task.docker(image="bare", expect_airflow=False)(leaky)()
"""


def check(done):
    assert errors(done).keys() == {"leaky"}, [done.log(task_id) for task_id in errors(done)]
    assert "name 'RATE' is not defined" in done.log("leaky")
    assert list(done.output("docker")) == done.output("kubernetes") == [3, DAY, DAY, None]
    assert done.output("silent") is None
    assert all("in the container" in done.log(task_id) for task_id in ("docker", "kubernetes"))
