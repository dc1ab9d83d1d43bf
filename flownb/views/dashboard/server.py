"""The dashboard on its own: a Jupyter Server that has its login and these pages, and no kernels, files or terminals."""

from __future__ import annotations

import json
import secrets
from typing import Any

from jupyter_server.auth.login import LoginFormHandler
from jupyter_server.auth.logout import LogoutHandler
from jupyter_server.base.handlers import APIHandler, JupyterHandler
from jupyter_server.serverapp import ServerApp
from tornado import web
from traitlets.config import Config

from flownb.model.errors import FlownbError
from flownb.views.dashboard.pages import SCRIPT, STYLE, Dashboard, ReadOnly
from flownb.views.html import Markup, tag

_BODY = ":root{color-scheme:light dark}body{max-width:1280px;margin:20px auto;padding:0 20px}"


class _Page(JupyterHandler):
    @web.authenticated
    def get(self) -> None:
        start = f'serve(document.querySelector("div"), {json.dumps(self.xsrf_token.decode())});'
        head = tag("head", tag("title", "flownb"), tag("style", Markup(STYLE + _BODY)))
        body = tag("body", tag("div"), tag("script", Markup(SCRIPT + start), type="module"))
        self.finish(Markup("<!doctype html>") + tag("html", head, body, lang="en"))


class _Answer(APIHandler):
    @web.authenticated
    def post(self) -> None:
        request: Any = self.get_json_body()
        if not isinstance(request, dict):
            raise web.HTTPError(400, "Send a JSON object.")
        try:
            self.finish(json.dumps(self.settings["dashboard"].answer(request)))
        except ReadOnly as error:
            raise web.HTTPError(403, str(error)) from None


ROUTES: list[Any] = [
    ("/", web.RedirectHandler, {"url": "/dashboard/", "permanent": False}),
    ("/dashboard/", _Page),
    ("/dashboard/answer", _Answer),
    ("/login", LoginFormHandler),
    ("/logout", LogoutHandler),
]


class _Server(ServerApp):
    default_services = ("auth",)  # type: ignore[assignment]

    def load_config_file(self, *args: Any, **kwargs: Any) -> None:
        """The user's Jupyter settings might open it to the network or drop the token."""


def serve(dashboard: Dashboard, port: int, token: str | None) -> None:
    """Print its address, and serve until interrupted."""
    token = token or secrets.token_hex(24)
    settings = {
        "ip": "127.0.0.1",
        "port": port,
        "port_retries": 0,
        "open_browser": False,
        "allow_root": True,
        "answer_yes": True,
        "log_level": "ERROR",
        "default_url": "/dashboard/",
        "max_body_size": 2**16,
        # A login to an earlier server, perhaps a read-only one, must not open this one.
        "cookie_secret": secrets.token_bytes(32),
    }
    # Jupyter's login form would otherwise let anyone with the token set the password of the user's own Jupyter.
    login = {"token": token, "allow_password_change": False}
    server = _Server(config=Config({"ServerApp": settings, "PasswordIdentityProvider": login}))
    server.initialize([], find_extensions=False, new_httpserver=False)
    server.web_app.settings["dashboard"] = dashboard
    # Jupyter Server adds routes whatever its services, and one of them serves the project's files.
    server.web_app.wildcard_router.rules.clear()
    server.web_app.wildcard_router.add_rules(ROUTES)
    try:
        server.init_httpserver()
    except SystemExit:
        raise FlownbError(f"The dashboard can't listen on port {port}. Choose another with --port.") from None
    address = f"http://127.0.0.1:{server.port}/dashboard/?token={token}"
    server.io_loop.add_callback(print, f"The dashboard is at {address}", flush=True)
    server.start()
