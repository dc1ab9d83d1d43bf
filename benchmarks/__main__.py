"""Run every benchmark, each in a process of its own."""

import subprocess
import sys
import time

PARTS = [
    "tasks",
    "startup",
    "edit_loop",
    "in_kernel",
    "executors",
    "views",
    "scale",
    "growth",
    "loading",
    "export",
    "upgrade",
    "commands",
    "integrity",
    "providers",
    "schedules",
    "dashboard",
    "pull",
]

subprocess.run([sys.executable, "-m", "compileall", "-q", "flownb"], check=True)
failed = []
for name in PARTS:
    began = time.monotonic()
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
    print(f"\n[{name} took {time.monotonic() - began:.0f} s]", flush=True)
sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)
