"""Every release of Airflow that flownb writes for, installed side by side. `make releases` runs two of its modules.

`names` generates flownb/model/releases.txt from them. `matrix` loads exports on them, and records the outcomes that
`test_matrix` replays. `survey` and `parse` are the parts that run in Airflow's environments.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests import environments


def ask(release, script, request, variables=None):
    """The answer of one of this package's scripts on that release."""
    with tempfile.TemporaryDirectory() as home:
        question, answer = Path(home, "request.json"), Path(home, "answer.json")
        question.write_text(json.dumps(request))
        settings = {"AIRFLOW__CORE__LOAD_EXAMPLES": "False", "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "0"}
        done = subprocess.run(
            [environments.release(release), "-P", Path(__file__).with_name(script), question, answer],
            env=os.environ | settings | {"AIRFLOW_HOME": home} | (variables or {}),
            capture_output=True,
            text=True,
        )
        assert answer.exists(), done.stderr[-3000:]
        return json.loads(answer.read_text())
