"""Run every benchmark, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
    if "def main(" in path.read_text():
        subprocess.run([sys.executable, "-m", f"benchmarks.{path.stem}"], check=True)
