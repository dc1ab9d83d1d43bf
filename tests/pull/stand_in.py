"""A stand-in for the REST API of Airflow 2 or 3, for the faults that a real server can't be made to have.

Its replies have the shapes that test_real_servers.py meets. It starts with one failed run of `revenue`.
"""

import base64
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pandas as pd

from tests.pull import revenue

LOGIN, PASSWORD, TOKEN = "reader", "a-stand-ins-password", "a-stand-ins-token-0"
ORDERS = pd.DataFrame({"region": ["eu", "us", "UK"], "amount": [10.0, 20.0, 30.0]})
ENDED = "2025-01-03T00:05:00+00:00"
EDGES = {"extract": ["convert", "regions"], "regions": ["convert"], "convert": ["total"], "total": []}


class Reply(Exception):
    """Raised by `StandIn.before` to answer otherwise. A status of 0 cuts the connection."""

    def __init__(self, status, body=None, **headers):
        self.status, self.body, self.headers = status, body or {}, headers


class StandIn:
    def __init__(self, version=3, prefix=""):
        self.version, self.prefix, self.release = version, prefix, {3: "3.4.1", 2: "2.11.2"}[version]
        self.token, self.page, self.delay = TOKEN, 100, 0
        self.source = revenue.text(version)
        self.variables = {"fx": revenue.FX}
        self.run = {"dag_id": "revenue", "dag_run_id": revenue.RUN_ID, "run_type": "manual", "state": "failed"}
        self.run |= {"conf": {"limit": 3}, "start_date": revenue.DATE, "end_date": ENDED}
        self.run |= dict.fromkeys(["logical_date", "data_interval_start", "data_interval_end"], revenue.DATE)
        self.run |= {"run_after": revenue.DATE, "dag_versions": [{"version_number": 1}]} if version == 3 else {}
        self.instances, self.xcoms, self.events, self.earlier = [], {}, [], []
        frame = {"__classname__": "pandas.DataFrame", "__version__": 1, "__data__": ORDERS.to_parquet().hex()}
        self.add("extract", frame if version == 3 else f"pandas.core.frame.DataFrame@version=1({frame['__data__']})")
        self.add("regions", list(ORDERS.region))
        self.add("convert", 10.0, map_index=0)
        self.add("convert", 10.0, map_index=1)
        self.add("convert", map_index=2, state="failed", try_number=2)
        self.add("total", state="upstream_failed", try_number=0)
        #: The method, path and Authorization header of each request.
        self.requests = []
        #: Called with each request's path and query.
        self.before = lambda path, query: None

    def add(self, task_id, output=None, map_index=-1, state="success", try_number=1):
        times = {"start_date": revenue.DATE, "end_date": ENDED}
        self.instances.append(
            {"task_id": task_id, "map_index": map_index, "state": state, "try_number": try_number, **times}
        )
        if output is not None:
            self.xcoms[task_id, map_index, "return_value"] = output

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), type("Handler", (_Handler,), {"stand_in": self}))
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.base = f"http://127.0.0.1:{self._server.server_port}{self.prefix}"
        self.url = f"{self.base}/dags/revenue/runs/{revenue.RUN_ID}"
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method, path, query, authorization, body):
        self.requests.append((method, path, authorization))
        time.sleep(self.delay)
        self.before(path, query)
        if method == "POST" and path == f"{self.prefix}/auth/token" and self.version == 3:
            if json.loads(body) != {"username": LOGIN, "password": PASSWORD}:
                raise Reply(401, {"detail": "Invalid credentials"})
            return {"access_token": self.token}
        api = f"{self.prefix}/api/v{self.version - 1}/"
        if method != "GET" or not path.startswith(api):
            raise Reply(404)
        if path == f"{api}version":
            return {"version": self.release}
        basic = "Basic " + base64.b64encode(f"{LOGIN}:{PASSWORD}".encode()).decode()
        if authorization not in (f"Bearer {self.token}", basic if self.version == 2 else ""):
            raise Reply(401, {"detail": "Token Expired"})
        try:
            return self._get(list(map(unquote, path.removeprefix(api).split("/"))), query)
        except (KeyError, StopIteration):
            raise Reply(404, {"detail": "Not found"}) from None

    def _get(self, parts, query):
        match parts:
            case ["variables", key]:
                return {"key": key, "value": self.variables[key]}
            case ["dagSources", _]:
                return {"content": self.source}
            case ["dags", dag_id, *_] if dag_id != self.run["dag_id"]:
                raise KeyError
            case ["dags", _]:
                return {"file_token": "file"}
            case ["dags", _, "tasks"]:
                names = {each["task_id"] for each in self.instances}
                tasks = [{"task_id": name, "downstream_task_ids": EDGES.get(name, [])} for name in names]
                return {"tasks": [task | {"trigger_rule": "all_success"} for task in tasks]}
            case ["dags", _, "dagRuns"]:
                return {
                    "dag_runs": [run for run in (self.run, *self.earlier) if query.get("state") in (None, run["state"])]
                }
            case ["dags", _, "dagRuns", run_id, *rest] if run_id == self.run["dag_run_id"]:
                return self._of_run(rest, query)
        raise KeyError

    def _of_run(self, parts, query):
        index = int(query.get("map_index", -1))
        match parts:
            case []:
                return self.run
            case ["upstreamAssetEvents"]:
                return {"asset_events": self.events}
            case ["taskInstances"]:
                return self._paged("task_instances", self.instances, query)
            case ["taskInstances", task_id]:
                return next(each for each in self.instances if (each["task_id"], each["map_index"]) == (task_id, -1))
            case ["taskInstances", task_id, "listMapped"]:
                return self._paged("task_instances", [i for i in self.instances if i["task_id"] == task_id], query)
            case ["taskInstances", "~", "xcomEntries"]:
                entries = [dict(zip(("task_id", "map_index", "key"), place, strict=True)) for place in self.xcoms]
                return self._paged("xcom_entries", entries, query)
            case ["taskInstances", task_id, "xcomEntries", key]:
                return {"value": self._shown(self.xcoms[task_id, index, key], query)}
            case ["taskInstances", task_id, "logs", number]:
                return self._log(f"{task_id}[{index}] try {number}", (task_id, index) == ("convert", 2), query)
        raise KeyError

    def _paged(self, name, items, query):
        start = int(query.get("offset", 0))
        return {name: items[start : start + min(int(query["limit"]), self.page)], "total_entries": len(items)}

    def _shown(self, value, query):
        if self.version == 3:
            return value
        if "deserialize" in query:
            raise Reply(400, {"detail": "XCom deserialization is disabled in configuration."})
        if "stringify" in query and re.match(r"2\.\d\.", self.release):
            raise Reply(400, {"detail": "Extra query parameter(s) stringify not in spec"})
        return json.loads(json.dumps(value, sort_keys=True)) if query.get("stringify") == "false" else str(value)

    def _log(self, line, has_failed, query):
        if self.version == 2:
            return line + "\nTraceback (most recent call last):\n  File x\nKeyError: 'UK'\n" * has_failed
        if "token" not in query:
            more = "more" if has_failed else None
            return {"content": [{"event": "::group::Sources"}, {"event": line}], "continuation_token": more}
        raised = {"exc_type": "KeyError", "exc_value": "'UK'", "frames": [{"filename": "x", "lineno": 1, "name": "f"}]}
        return {"content": [{"event": "Task failed", "error_detail": [raised]}], "continuation_token": None}


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = self.command, url.path, dict(parse_qsl(url.query)), self.headers.get("Authorization"), sent
        try:
            reply = Reply(200, self.stand_in.answer(*request))
        except Reply as other:
            reply = other
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status or 200)
        for name, value in {"Content_Length": len(body), **reply.headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if reply.status else body[:1])
        self.close_connection = not reply.status

    do_POST = do_GET

    def log_message(self, *words):
        pass
