"""`python -m tests.pull`: JupyterLab on the tutorial, beside a real Airflow on which its DAG has failed."""

import os
import subprocess
import sys
import tempfile

from tests.pull import revenue

with tempfile.TemporaryDirectory() as folder, revenue.failed_on_airflow(3, folder) as airflow:
    lab = [sys.executable, "-m", "jupyterlab", "notebooks/08-pull-a-failed-run.ipynb", *sys.argv[1:]]
    sys.exit(subprocess.call(lab, env=os.environ | airflow.variables()))
