"""Real JupyterLab in real Chromium, driven through Playwright.

with Lab(folder) as lab:
    notebook = lab.open(["x = 1", "x"])
    notebook.run(0, 1)
    notebook.cell(1).get_by_text("1").last.wait_for()
"""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from playwright.sync_api import sync_playwright

PATIENCE = 120
EXTENSION = Path(__file__).parents[1] / "flownb/notebook/lab/labextension"

SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none", "kernelShutdown": True},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}


def until(condition, what="the condition"):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def chromium():
    """The browser on PATH, or None for the one that `playwright install chromium` fetches."""
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


class Lab(contextlib.ExitStack):
    """A server on loopback whose root is `folder`, and a browser."""

    def __init__(self, folder, width=1280, height=1000, scale=1):
        super().__init__()
        self.folder = Path(folder)
        self._screen = {"viewport": {"width": width, "height": height}, "device_scale_factor": scale}
        self._numbers = itertools.count()

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self._start_server()
            self.browser = self.enter_context(sync_playwright()).chromium.launch(executable_path=chromium())
            self.callback(self.browser.close)
            self.context = self.browser.new_context(**self._screen)
            self.context.set_default_timeout(PATIENCE * 1000)
            self.url = until(self._address, "JupyterLab to start")
            undo.pop_all()
        return self

    def _start_server(self):
        self._private = private = self.folder / ".jupyter"
        for name, values in SETTINGS.items():
            file = private / "settings" / f"{name}.jupyterlab-settings"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(values))
        # The extension as it is in this tree, rather than as it was when flownb was installed.
        (private / "first" / "labextensions").mkdir(parents=True)
        (private / "first" / "labextensions" / "flownb").symlink_to(EXTENSION)
        self._token = secrets.token_hex(16)
        environment = os.environ | {
            "FLOWNB_HOME": str(self.folder / ".flownb"),
            "IPYTHONDIR": str(private / "ipython"),
            "JUPYTER_CONFIG_DIR": str(private / "config"),
            "JUPYTER_DATA_DIR": str(private / "data"),
            "JUPYTER_PATH": str(private / "first"),
            "JUPYTER_RUNTIME_DIR": str(private / "runtime"),
            "JUPYTER_TOKEN": self._token,
            "JUPYTERLAB_SETTINGS_DIR": str(private / "settings"),
            "JUPYTERLAB_WORKSPACES_DIR": str(private / "workspaces"),
        }
        options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
        options += ["--LabApp.extension_manager=readonly", "--ServerApp.jpserver_extensions=jupyter_lsp=False"]
        options += ["--JupyterNotebookApp.expose_app_in_browser=True"]
        log = self.enter_context((private / "server.log").open("w"))
        command = [sys.executable, "-m", "jupyterlab", *options]
        self._server = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
        self.callback(self._server.wait)
        self.callback(self._server.terminate)

    def _address(self):
        assert self._server.poll() is None, (self._private / "server.log").read_text()
        with contextlib.suppress(OSError, ValueError):
            url = json.loads((self._private / "runtime" / f"jpserver-{self._server.pid}.json").read_text())["url"]
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}api").close()
            return url

    def open(self, cells, app="lab", extension=True):
        """A new notebook of these code cells, in a tab and a kernel of its own. `app="notebook"` is Notebook 7."""
        name = f"notebook{next(self._numbers)}"
        blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
        content = {
            "cells": [{**blank, "id": f"cell{index}", "source": source} for index, source in enumerate(cells)],
            "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
            "nbformat": 4,
            "nbformat_minor": 5,
        }
        path = self.folder / f"{name}.ipynb"
        path.write_text(json.dumps(content))
        notebook = Notebook(self.context.new_page(), path)
        if not extension:
            notebook.page.route("**/extensions/flownb/**", lambda route: route.abort())
        place = f"lab/workspaces/{name}/tree" if app == "lab" else "notebooks"
        notebook.page.goto(f"{self.url}{place}/{path.name}?token={self._token}")
        notebook.wait_for_kernel()
        return notebook


class Notebook:
    PANEL = "window.jupyterapp.shell.currentWidget"

    def __init__(self, page, path):
        self.page, self.path = page, path
        self.errors = []
        """Exceptions that scripts on the page have not caught."""
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))

    def wait_for_kernel(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")
        self.page.evaluate(f"{kernel}.info.then(() => window.jupyterapp.restored)")
        self.page.evaluate("window.jupyterapp.shell.collapseLeft()")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => window.jupyterapp.commands.execute(name, args)", [name, arguments])

    def cell(self, index):
        """A locator for what a cell has put out."""
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index).locator(".jp-Cell-outputArea")

    def edit(self, index, source):
        self.page.evaluate(
            f"([index, source]) => {self.PANEL}.content.model.cells.get(index).sharedModel.setSource(source)",
            [index, source],
        )

    def start(self, index):
        """Run a cell without waiting for it."""
        self.page.evaluate(
            f"""index => {{
                {self.PANEL}.content.activeCellIndex = index;
                {self.PANEL}.content.deselectAll();
                window.cellDone = window.jupyterapp.commands.execute("notebook:run-cell");
            }}""",
            index,
        )

    def run(self, *indexes):
        """Run cells one after another. A cell that raises fails the test."""
        for index in indexes:
            self.start(index)
            self.page.evaluate("window.cellDone")
            outputs = self.page.evaluate(f"i => {self.PANEL}.content.model.cells.get(i).outputs.toJSON()", index)
            for output in outputs:
                assert output["output_type"] != "error", "\n".join(output["traceback"])

    def set_theme(self, name):
        """`"Light"` or `"Dark"`."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.locator(f"body[data-jp-theme-name='JupyterLab {name}']").wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def save(self):
        self.page.evaluate(f"{self.PANEL}.context.save()")

    def reload(self):
        self.save()
        self.page.reload()
        self.wait_for_kernel()

    def close(self):
        self.page.evaluate(f"{self.PANEL}.sessionContext.shutdown()")
        self.page.close()
