"""Run every benchmark, each in a process of its own."""

import subprocess
import sys

PARTS = [
    "tasks",
    "startup",
    "edit_loop",
    "executors",
    "views",
    "scale",
    "loading",
    "export",
    "upgrade",
    "integrity",
    "providers",
    "schedules",
    "dashboard",
    "pull",
]

for name in PARTS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
