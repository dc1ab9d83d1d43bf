"""`python -m tests.services [NOTEBOOK]`: JupyterLab with the providers installed and the local servers running."""

import os
import subprocess
import sys

from tests.services import programs, servers

python = programs.providers_python()
with servers.running(*servers.FOR_TUTORIALS) as variables:
    sys.exit(subprocess.call([python, "-m", "jupyterlab", *sys.argv[1:]], env=os.environ | variables))
