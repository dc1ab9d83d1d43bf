"""What the dashboard's tests drive it with: a tab without a browser, an HTTP client, and a real server."""

import html
import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import urlencode

from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunState, DagRunType, TaskInstanceState
from flownb.store import scheduling
from flownb.store.database import open_store
from flownb.store.users import Role
from flownb.views.state.summary import full_summary
from flownb.webserver.access import Visitor

PASSWORD = "correct horse"
FIRST = datetime(2025, 1, 1, tzinfo=UTC)


def visitor(role, groups=()):
    return Visitor(f"the_{role}", Role(role), tuple(groups))


def register(dag, paused=False):
    """Put a DAG into the store as a scheduler would."""
    store, file = open_store(), f"/dags/{dag.dag_id}.py"
    scheduling.register(store, dag.dag_id, file, file, full_summary(dag, file))
    scheduling.set_paused(store, dag.dag_id, paused, by="tester")


def add_run(dag_id, state, number=0, log="", **fields):
    """A finished run with one task, `work`. Runs are ten minutes apart."""
    store, date = open_store(), FIRST + timedelta(minutes=10 * number)
    fields = {"source": f"/dags/{dag_id}.py", "state": DagRunState(state), "start": 1.0, "end": 2.0, **fields}
    run = RunRecord(dag_id, DagRunType.SCHEDULED, date, date, date, date, **fields)
    store.add_run(run)
    store.save_tasks(run.key, [TaskRecord("work", -1, "@task", TaskInstanceState(state), 1, 1.0, 2.0, log=log)])
    return run


class _Buttons(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found, self._open = [], None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "button" and "data-do" in given and "disabled" not in given:
            self._open = [[], {name[5:]: value for name, value in given.items() if name.startswith("data-")}]

    def handle_data(self, data):
        if self._open:
            self._open[0].append(data)

    def handle_endtag(self, tag):
        if tag == "button" and self._open:
            self.found.append(("".join(self._open[0]), self._open[1]))
            self._open = None


class Tab:
    """Keeps its place and presses the page's own buttons, as the browser does."""

    def __init__(self, dashboard, visitor, place):
        self._dashboard, self._visitor, self.place = dashboard, visitor, place
        self.send()

    def send(self, do=None, /, **given):
        request = {"place": self.place, "action": do and {"do": do, **given}}
        self.place, self.page, self.notice, self.has_failed, self.status = self._dashboard.answer(
            self._visitor, request
        )
        return self

    def press(self, label, **having):
        buttons = [data for text, data in _Buttons(self.page).found if text == label and having.items() <= data.items()]
        assert buttons, f"no button {label!r} among {self.buttons}"
        return self.send(buttons[0].pop("do"), **buttons[0])

    @property
    def buttons(self):
        return [text for text, _ in _Buttons(self.page).found]

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", self.page)).split())

    @property
    def dags(self):
        return re.findall(r'<tr data-dag="([^"]*)"', self.page)


@contextmanager
def served(*options, **popen):
    """Yields the address that `flownb dashboard` prints."""
    command = [sys.executable, "-m", "flownb", "dashboard", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


class Reply(NamedTuple):
    status: int
    headers: object
    text: str


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *details):
        return None


class Client:
    """Keeps cookies, and follows no redirect. `root` ends in a slash."""

    def __init__(self, root, headers=None, tls=None):
        self.root, self.cookies, self._headers = root, {}, headers or {}
        handlers = (_NoRedirects, urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
        self._opener = urllib.request.build_opener(*handlers)

    def request(self, method, path, body=None, **headers):
        cookies = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        headers = {"Cookie": cookies, "X-XSRFToken": self.cookies.get("_xsrf", ""), **self._headers, **headers}
        try:
            reply = self._opener.open(urllib.request.Request(self.root + path, body, headers, method=method))
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            for cookie in reply.headers.get_all("Set-Cookie", ()):
                name, _, value = cookie.partition(";")[0].partition("=")
                self.cookies[name] = value
            return Reply(reply.status, reply.headers, reply.read().decode())

    def sign_in(self, name, password=PASSWORD, query=""):
        self.request("GET", "login")
        return self.request("POST", f"login{query}", urlencode({"username": name, "password": password}).encode())

    def ask(self, place=None, action=None, **headers):
        body = json.dumps({"place": place or {}, "action": action}).encode()
        return self.request("POST", "dashboard/answer", body, **headers)
