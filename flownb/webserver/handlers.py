"""The server's routes. Each needs a login unless it is marked otherwise, and `ROUTES` is all that there are."""

from __future__ import annotations

import functools
import secrets
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from jupyter_server.auth.decorator import allow_unauthenticated, authorized
from jupyter_server.base.handlers import JupyterHandler
from tornado import iostream, web

from flownb.model.errors import FlownbError
from flownb.secrets import masking
from flownb.store import overview
from flownb.views.html import Markup, tag
from flownb.views.panels.form import form, form_row
from flownb.views.state import logs
from flownb.webserver import assets
from flownb.webserver.access import DAG_PREFIX, DAGS, READ
from flownb.webserver.dashboard import Dashboard
from flownb.webserver.identity import LoginRefused, StoreIdentityProvider
from flownb.webserver.visit import number

_LOG_CHUNK = 2**18


class _Handler(JupyterHandler):
    auth_resource = DAGS

    @property
    def dashboard(self) -> Dashboard:
        dashboard: Dashboard = self.settings["dashboard"]
        return dashboard

    @property
    def logins(self) -> StoreIdentityProvider:
        provider: StoreIdentityProvider = self.settings["identity_provider"]
        return provider

    @functools.cached_property
    def nonce(self) -> str:
        return secrets.token_urlsafe(16)

    @property
    def content_security_policy(self) -> str:
        return (
            f"default-src 'none'; script-src 'nonce-{self.nonce}'; style-src 'unsafe-inline'; img-src data:; "
            "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
        )

    def set_cors_headers(self) -> None:
        """No other site may read an answer."""

    def finish_page(self, *body: Markup) -> None:
        head = tag(
            "head",
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("title", "flownb"),
            tag("link", rel="icon", href="data:,"),
            tag("style", Markup(assets.STYLE)),
        )
        self.finish(Markup("<!doctype html>") + tag("html", head, tag("body", *body), lang="en", class_="fnb-page"))

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        message = _explained(error) or HTTPStatus(status_code).phrase
        back = tag("a", "Go to the dashboard", href=f"{self.base_url}dashboard/")
        self.finish_page(_box(tag("p", message), back))


class _Start(_Handler):
    @allow_unauthenticated
    def get(self) -> None:
        self.redirect(f"{self.base_url}dashboard/{'?' if self.request.query else ''}{self.request.query}")


class _Page(_Handler):
    @web.authenticated
    @authorized
    def get(self) -> None:
        script = tag(
            "script", Markup(assets.SCRIPT + "serve(document.body.firstChild);"), type="module", nonce=self.nonce
        )
        self.finish_page(tag("div", data_xsrf=self.xsrf_token.decode()), script)


class _Answer(_Handler):
    def check_xsrf_cookie(self) -> None:
        # Jupyter Server calls this again once it knows the user. A login that has ended is the likelier cause.
        if getattr(self, "_jupyter_current_user", None):
            super().check_xsrf_cookie()

    @web.authenticated
    @authorized(action=READ)  # type: ignore[untyped-decorator]
    def post(self) -> None:
        request: Any = self.get_json_body()
        if not isinstance(request, dict):
            raise web.HTTPError(400, "Send a JSON object.")
        answer = self.dashboard.answer(self.current_user.visitor, request)
        self.set_status(answer.status)
        self.finish(answer._asdict())

    def write_error(self, status_code: int, **details: Any) -> None:
        if status_code == 403 and not getattr(self, "_jupyter_current_user", None):
            self.finish({"message": "Your login has ended.", "login": self.settings["login_url"]})
        else:
            error = details.get("exc_info", (None, None))[1]
            self.finish({"message": _explained(error) or "The server failed. Its output says why."})


class _Log(_Handler):
    """The whole log of one task instance."""

    @web.authenticated
    @authorized
    async def get(self) -> None:
        store, task_id = self.dashboard.store, self.get_argument("task", "")
        run = store.run_by_key(number(self.get_argument("run", "")) or 0)
        index = number(self.get_argument("index", ""))
        record = None
        if run and self.authorizer.is_authorized(self, self.current_user, READ, DAG_PREFIX + run.dag_id):
            record = overview.instance(store, run.key, task_id, -1 if index is None else index)
        if record is None:
            raise web.HTTPError(404, "There is no such log, or you may not read it.")
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.set_header("Content-Disposition", f"attachment; filename*=utf-8''{quote(task_id, safe='')}.log")
        masking.refresh()
        with logs.open_log(record) as file:
            while chunk := file.read(_LOG_CHUNK) + file.readline(_LOG_CHUNK):
                self.write(masking.mask(chunk.decode(errors="replace")))
                try:
                    await self.flush()
                except iostream.StreamClosedError:
                    return


class _Login(_Handler):
    @allow_unauthenticated
    def get(self) -> None:
        self.redirect(self._next_page()) if self.current_user else self._ask()

    @allow_unauthenticated
    async def post(self) -> None:
        name, password = self.get_body_argument("username", ""), self.get_body_argument("password", "", strip=False)
        try:
            user = await self.logins.sign_in(name, password, str(self.request.remote_ip))
        except LoginRefused as refusal:
            self.set_status(refusal.status)
            self._ask(str(refusal), name)
        else:
            self.logins.set_login_cookie(self, user)
            self.redirect(self._next_page())

    def _next_page(self) -> str:
        """Only the query is taken from the request, so a link can't lead anywhere but to the dashboard."""
        pairs = parse_qsl(self.get_argument("next", "").partition("?")[2])
        return f"{self.base_url}dashboard/{'?' if pairs else ''}{urlencode(pairs)}"

    def _ask(self, problem: str = "", name: str = "") -> None:
        if self.logins.takes_token:
            field = tag("input", type="password", name="password", aria_label="Token", required=True, autofocus=True)
            rows = [form_row("Token", field, "It is in the address that `flownb dashboard` printed.")]
        else:
            user = {"name": "username", "value": name, "autocomplete": "username", "autofocus": not name}
            secret = {"name": "password", "autocomplete": "current-password", "autofocus": bool(name)}
            rows = [
                form_row("Name", tag("input", type="text", aria_label="Name", required=True, **user)),
                form_row("Password", tag("input", type="password", aria_label="Password", required=True, **secret)),
            ]
        rows.append(tag("input", type="hidden", name="_xsrf", value=self.xsrf_token.decode()))
        alert = tag("p", problem, role="alert", class_="fnb-problem") if problem else Markup()
        self.finish_page(_box(alert, form(rows, "Sign in", method="post")))


class _Logout(_Handler):
    @allow_unauthenticated
    def get(self) -> None:
        if self.current_user:
            self.logins.sign_out(self.current_user)
        self.logins.clear_login_cookie(self)
        self.redirect(self.settings["login_url"])


class NotFound(_Handler):
    async def prepare(self) -> None:  # type: ignore[override]
        raise web.HTTPError(404, "There is no such page.")


ROUTES: dict[str, type[web.RequestHandler]] = {
    "": _Start,
    "dashboard": _Start,
    "dashboard/": _Page,
    "dashboard/answer": _Answer,
    "dashboard/log": _Log,
    "login": _Login,
    "logout": _Logout,
}


def _box(*content: Markup) -> Markup:
    return tag("main", tag("h1", "flownb"), *content, class_="fnb-card fnb-ui fnb-themed fnb-box")


def _explained(error: BaseException | None) -> str:
    if isinstance(error, web.HTTPError):
        return error.log_message or ""
    return masking.mask(str(error)) if isinstance(error, FlownbError) else ""
