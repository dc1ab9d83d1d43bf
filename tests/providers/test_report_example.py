from tests.providers.examples import execute


def test_a_report_is_run_for_each_region():
    checks = """
assert run.output("compare").set_index("region").penguins.to_dict() == {"Biscoe": 168, "Dream": 124, "Torgersen": 52}
assert run.output("report")[1] == "reports/2025-03-01-Dream.ipynb" and Path(run.output("report")[1]).exists()
assert "airflow" not in __import__("sys").modules
"""
    execute("07-regional-reports.ipynb", checks)
