"""The dashboard as a web server. It has Jupyter Server's login machinery, and none of its routes."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import secrets
import signal
from urllib.parse import quote, urlsplit

from tornado import httpserver, netutil, web

from flownb.model.errors import FlownbError
from flownb.store import users
from flownb.store.database import open_store
from flownb.webserver.address import Address
from flownb.webserver.dashboard import Dashboard
from flownb.webserver.handlers import ROUTES, NotFound
from flownb.webserver.identity import LOGIN_DAYS, RoleAuthorizer, StoreIdentityProvider

_LARGEST_REQUEST = 2**20


def serve(address: Address, read_only: bool = False) -> None:
    """Print where it is, and serve until interrupted."""
    has_users = users.exist(open_store())
    address.check(has_users)
    given = os.environ.get("FLOWNB_DASHBOARD_TOKEN")
    # A server that started with users never has a token, even if they are all deleted.
    token = "" if has_users else given or secrets.token_hex(24)
    # Tornado warns of every refused request, with its address, which may hold the token.
    logging.getLogger("tornado").setLevel(logging.ERROR)
    remark = "FLOWNB_DASHBOARD_TOKEN is not used, since there are users." if has_users and given else ""
    asyncio.run(_serve(Dashboard(open_store(), read_only, is_served=True), address, token, remark))


async def _serve(dashboard: Dashboard, address: Address, token: str, remark: str) -> None:
    tls = address.tls()
    try:
        sockets = netutil.bind_sockets(address.port, address.host)
    except OSError as error:
        raise FlownbError(
            f"The dashboard can't listen on port {address.port} of {address.host}: {error.strerror}. "
            "Choose another with --port or --host."
        ) from None
    address = address._replace(port=sockets[0].getsockname()[1])
    app = application(dashboard, address, token)
    server = httpserver.HTTPServer(app, ssl_options=tls, xheaders=bool(address.proxy), max_body_size=_LARGEST_REQUEST)
    server.add_sockets(sockets)
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    query = f"?token={quote(token, safe='')}" if token else ""
    print(f"The dashboard is at {address.origin}{address.base_path}dashboard/{query}\n{remark}".strip(), flush=True)
    await stopped.wait()
    server.stop()


def application(dashboard: Dashboard, address: Address, token: str) -> web.Application:
    base, is_encrypted = address.base_path, bool(address.certfile or address.proxy)
    cookie = {"samesite": "Lax", "path": base} | ({"secure": True} if is_encrypted else {})
    logins = StoreIdentityProvider(
        dashboard.store,
        token,
        cookie_name=f"flownb-{address.port}",
        cookie_options=cookie | {"expires_days": LOGIN_DAYS},
        get_secure_cookie_kwargs={"max_age_days": LOGIN_DAYS},
    )
    return web.Application(
        [(re.escape(base + path), handler) for path, handler in ROUTES.items()],
        default_handler_class=NotFound,
        dashboard=dashboard,
        identity_provider=logins,
        authorizer=RoleAuthorizer(dashboard, identity_provider=logins),
        base_url=base,
        login_url=f"{base}login",
        # A login to an earlier server, perhaps a read-only one, must not open this one.
        cookie_secret=secrets.token_bytes(32),
        xsrf_cookies=True,
        xsrf_cookie_kwargs=cookie,
        allow_unauthenticated_access=False,
        allow_origin=address.origin if address.proxy else "",
        allow_remote_access=not address.is_local,
        local_hostnames=["localhost", urlsplit(address.origin).hostname],
        headers={"Cache-Control": "no-store", "Referrer-Policy": "same-origin"},
        log_function=lambda handler: None,
    )
