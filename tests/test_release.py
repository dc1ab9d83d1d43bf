"""The built wheel holds the whole product."""

import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_has_every_file_and_runs_the_quickstart_from_elsewhere(tmp_path):
    uv, venv = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv"
    subprocess.run([*uv, "build", "--wheel", "--python", sys.executable, "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    files = (path for path in (ROOT / "flownb").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert {str(path.relative_to(ROOT)) for path in files} <= set(zipfile.ZipFile(wheel).namelist())

    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "-p", venv, wheel], check=True)
    assert (venv / "share/jupyter/labextensions/flownb/static/entry.js").is_file()
    command = [venv / "bin/flownb", "run", ROOT / "notebooks/01-quickstart.ipynb", "--date", "2025-03-10"]
    assert "6 rows for 2025-03-10" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
