from importlib.util import find_spec

# test_installed.py runs those folders in environments that have Airflow.
collect_ignore = [] if find_spec("airflow") else ["installed", "libraries"]
