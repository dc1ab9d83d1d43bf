"""Installs the browser that the tests drive, if there is none. `make test` runs this first."""

import os
import shutil
import subprocess
import sys


def main():
    if any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))):
        return
    if shutil.which("apt-get") and os.geteuid() == 0:
        print("The tests need a browser. Installing the system packages chromium and fonts-dejavu-core.", flush=True)
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-y", "-qq", "chromium", "fonts-dejavu-core"], check=True)
    else:
        print("The tests need a browser. Downloading Playwright's Chromium into this user's cache.", flush=True)
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


if __name__ == "__main__":
    main()
