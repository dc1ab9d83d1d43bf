"""Reads from Airflow's REST API: v1 on Airflow 2, v2 on Airflow 3."""

from __future__ import annotations

import base64
import json
import re
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NoReturn, Self, TypeVar
from urllib.parse import quote, urlsplit

import requests
import urllib3

from flownb import project
from flownb.model.dialect import DIALECTS
from flownb.model.errors import FlownbError
from flownb.pull import credentials
from flownb.pull.address import Address
from flownb.secrets import masking
from flownb.store.xcom.limit import MAX_JSON

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Requests in flight. Airflow's pool of database connections has 5, and allows 10 more.
AT_ONCE = 8
PAGE = 100
_TRIES = 4
_BUSY_TRIES = 10
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 60
_PASSING_FAULTS = (500, 502, 503, 504)


class ServerError(FlownbError):
    """The server did not give what was asked for. `status` is HTTP's, or 0 if there was no usable reply."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(masking.mask(message))
        self.status = status


class IncompleteList(ServerError):
    """The pages of a list did not add up to its total."""


def path(*parts: object) -> str:
    """A path of the API, in which each part stays one segment whatever it holds."""
    return "".join("/" + quote(str(part), safe="") for part in parts)


class Client:
    """A connection to one server. Entering it finds the server's release and logs in."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.release = ""
        self.dialect = DIALECTS[3]
        self._credentials = credentials.for_server(address)
        self._authorization = ""
        self._timeout = _timeout()
        self._session = requests.Session()
        self._session.auth = self._authorize  # This also keeps requests from sending the logins of ~/.netrc.
        self._logging_in = threading.RLock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if self._credentials and not self._credentials.login:
            self._authorization = f"Bearer {self._credentials.secret}"
        try:
            self._find_release()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._session.close()

    def _find_release(self) -> None:
        if self._credentials and self._credentials.login:
            pair = f"{self._credentials.login}:{self._credentials.secret}"
            self._authorization = f"Basic {base64.b64encode(pair.encode()).decode()}"
        for dialect in reversed(DIALECTS.values()):
            self.dialect = dialect
            try:
                self.release = self.get("/version")["version"]
            except ServerError as error:
                if error.status != 404:
                    raise
            else:
                self._log_in(self._authorization)
                return
        raise ServerError(f"{self.address.base} has no REST API of Airflow 2 or 3. Is that where Airflow is served?")

    def _log_in(self, refused: str) -> bool:
        """On Airflow 3, exchange a login for a token. Says whether there is now another than the `refused` one."""
        if not (self.release and self.dialect.api_tokens and self._credentials and self._credentials.login):
            return False
        with self._logging_in:
            if self._authorization == refused:
                login = {"username": self._credentials.login, "password": self._credentials.secret}
                token = self._json("POST", "/auth/token", body=login)["access_token"]
                masking.remember(token, f"the token for {self.address.host}")
                self._authorization = f"Bearer {token}"
        return True

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._authorization and request.method == "GET":
            request.headers["Authorization"] = self._authorization
        return request

    def get(self, where: str, **query: Any) -> dict[str, Any]:
        return self._json("GET", self.dialect.rest_api + where, query)

    def text(self, where: str, **query: Any) -> str:
        return self._fetch("GET", self.dialect.rest_api + where, query, None, "text/plain").decode(errors="replace")

    def listed(self, where: str, name: str, key: Callable[[Any], Hashable], **query: Any) -> list[dict[str, Any]]:
        """Every item of a list that comes in pages. `key` tells the items apart."""
        first = self.get(where, **query, limit=PAGE)
        total, size = first["total_entries"], len(first[name])  # A server may allow less than `PAGE`.
        offsets = range(size, total, size) if size else ()
        rest = self.each(lambda offset: self.get(where, **query, limit=size, offset=offset), offsets)
        pages = [first, *(page for _, page in sorted(rest, key=lambda pair: pair[0]))]
        items = {key(item): item for page in pages for item in page[name]}
        if len(items) != total or any(page["total_entries"] != total for page in pages):
            raise IncompleteList(f"The list of {name.replace('_', ' ')} changed while it was being read. Pull again.")
        return list(items.values())

    def each(self, fetch: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[Item, Result]]:
        """Call `fetch` for several items at once, and give each with its result as that arrives."""
        pool = ThreadPoolExecutor(AT_ONCE, "flownb pull")
        try:
            waiting = {pool.submit(fetch, item): item for item in items}
            for done in as_completed(waiting):
                yield waiting[done], done.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _json(
        self, method: str, where: str, query: Mapping[str, Any] | None = None, body: Any = None
    ) -> dict[str, Any]:
        content = self._fetch(method, where, query or {}, body, "application/json")
        try:
            found = json.loads(content)
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise _not_the_api(self.address.base + where)
        return _Reply(found, self.address.base + where)

    def _fetch(self, method: str, where: str, query: Mapping[str, Any], body: Any, accept: str) -> bytes:
        """The body of a reply. It waits for a busy server, tries again after a passing fault, and renews a token."""
        faults = busy = renewals = 0
        while True:
            used = self._authorization
            try:
                reply, content = self._send(method, where, query, body, accept)
            except requests.RequestException as error:
                problem, wait = self._unreachable(error), _FIRST_WAIT * 2**faults
                faults += _TRIES if isinstance(error, requests.exceptions.SSLError) else 1
            else:
                if 200 <= reply.status_code < 300:
                    return content
                problem, wait = self._refusal(reply, content), _retry_after(reply, _FIRST_WAIT * 2 ** (faults + busy))
                if _is_expired(reply, content) and method == "GET" and renewals < 2 and self._log_in(used):
                    renewals += 1
                    continue
                if reply.status_code != 429 and reply.status_code not in _PASSING_FAULTS:
                    raise problem
                busy += reply.status_code == 429
                faults += reply.status_code != 429
            if faults >= _TRIES or busy >= _BUSY_TRIES or wait > _LONGEST_WAIT or self._pause(wait):
                raise problem

    def _pause(self, seconds: float) -> bool:
        """Says whether the pull was given up meanwhile."""
        return self._closed.wait(seconds)

    def _send(
        self, method: str, where: str, query: Mapping[str, Any], body: Any, accept: str
    ) -> tuple[requests.Response, bytes]:
        with self._session.request(
            method,
            self.address.base + where,
            params=query,
            json=body,
            headers={"Accept": accept},
            timeout=self._timeout,
            allow_redirects=False,
            stream=True,
        ) as reply:
            content = bytearray()
            for piece in reply.iter_content(1 << 16):
                content += piece
                if len(content) > MAX_JSON:
                    raise ServerError(f"{where} is over {MAX_JSON // 10**6} MB, which is the limit.", 413)
        return reply, bytes(content)

    def _unreachable(self, error: requests.RequestException) -> ServerError:
        base = self.address.base
        if isinstance(error, requests.exceptions.SSLError):
            return ServerError(
                f"No secure connection to {base} could be made: {_first_cause(error)}. "
                "For a company's own certificate authority, set REQUESTS_CA_BUNDLE to its file."
            )
        if isinstance(_first_cause(error), TimeoutError):
            return ServerError(
                f"{base} did not answer within {self._timeout:g} s. Try again, or raise FLOWNB_PULL_TIMEOUT."
            )
        return ServerError(f"{base} can't be reached, or cut the connection: {_first_cause(error)}.")

    def _refusal(self, reply: requests.Response, content: bytes) -> ServerError:
        status, base, where = reply.status_code, self.address.base, urlsplit(reply.url).path
        said = f" It says: {detail}" if (detail := _detail(content)) else ""
        if reply.is_redirect:
            target = reply.headers["Location"].partition("?")[0]
            message = (
                f"{base} redirects to {target}, and credentials never follow a redirect. If Airflow is there, "
                "pull from that address. If that is a sign-in page, put a token that it "
                f"accepts in {credentials.TOKEN_VARIABLE}."
            )
        elif status in (401, 403) and not self._credentials:
            message = (
                f"{base} needs a login. Store one with {credentials.how_to_store(self.address)}, "
                f"or set {credentials.TOKEN_VARIABLE}."
            )
        elif self._credentials and _is_expired(reply, content):
            what = "login" if self._credentials.login else "token"
            message = f"{base} does not accept the {what} in {self._credentials.origin}: it is wrong, or has expired."
            if self._credentials.login and not self.dialect.api_tokens:
                message += " Airflow 2 takes a login only if its [api] auth_backends has basic_auth."
            message += said
        elif self._credentials and status == 403:
            message = f"The user of {self._credentials.origin} may not read {where}. Ask for that permission.{said}"
        elif status == 429:
            message = f"{base} keeps answering that it has too many requests (429). Try again later."
        else:
            message = f"{base} answered {status} for {where}.{said}"
        return ServerError(message, 401 if _is_expired(reply, content) else status)


def _timeout() -> float:
    given = project.setting("pull_timeout", 60)
    try:
        if float(given) > 0:
            return float(given)
    except (TypeError, ValueError):
        pass
    raise FlownbError(f"The setting pull_timeout is a number of seconds, not {given!r}.")


class _Reply(dict[str, Any]):
    """A JSON object that says whose fault a missing field is."""

    def __init__(self, fields: Mapping[str, Any], url: str) -> None:
        super().__init__(fields)
        self._url = url

    def __missing__(self, name: str) -> NoReturn:
        raise _not_the_api(self._url)


def _not_the_api(url: str) -> ServerError:
    return ServerError(
        f"{url} did not answer as Airflow's API does. If a sign-in page stands in front of it, "
        f"put a token that it accepts in {credentials.TOKEN_VARIABLE}."
    )


def _is_expired(reply: requests.Response, content: bytes) -> bool:
    """Airflow 3 answers 401 for an old token, and 403 for one that it did not sign, as after a restart."""
    return reply.status_code == 401 or (reply.status_code == 403 and "JWT" in _detail(content))


def _retry_after(reply: requests.Response, otherwise: float) -> float:
    try:
        return urllib3.Retry().parse_retry_after(reply.headers["Retry-After"])
    except (KeyError, urllib3.exceptions.InvalidHeader):
        return min(otherwise, _LONGEST_WAIT / 4)


def _detail(content: bytes) -> str:
    try:
        reply = json.loads(content)
        return re.sub(r"[\x00-\x1f]+", " ", masking.mask(str(reply.get("detail") or reply.get("title") or "")))[:300]
    except (ValueError, AttributeError, RecursionError):
        return ""


def _first_cause(error: BaseException) -> BaseException:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error
