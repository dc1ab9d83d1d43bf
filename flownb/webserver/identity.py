"""Jupyter Server's identity provider and authorizer, over the store's users.

A login cookie holds only the id of a session. The account is read again for every request, so deleting or demoting a
user takes effect at once.
"""

from __future__ import annotations

import asyncio
import hmac
import math
import secrets
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jupyter_server.auth.authorizer import Authorizer
from jupyter_server.auth.identity import IdentityProvider, User
from jupyter_server.auth.security import passwd, passwd_check
from tornado import web

from flownb.store import audit, users
from flownb.store.database import Store
from flownb.store.users import Role
from flownb.webserver.access import Visitor
from flownb.webserver.dashboard import Dashboard
from flownb.webserver.throttle import Throttle

LOGIN_DAYS = 7
_TOKEN_HOLDER = Visitor("the token's holder", Role.OPERATOR, is_owner=True)
_TOKEN_SESSION = "token"


@dataclass
class SignedIn(User):
    visitor: Visitor = field(kw_only=True)
    session: str = field(kw_only=True)


class _Session(NamedTuple):
    name: str
    #: A new password, or a new user of the same name, has another hash, which ends the session.
    password_hash: str
    expires: float


class LoginRefused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class StoreIdentityProvider(IdentityProvider):
    """The token opens the dashboard only while the store has no users."""

    def __init__(self, store: Store, token: str, **options: Any) -> None:
        super().__init__(token=token, **options)
        self._store = store
        self._sessions: dict[str, _Session] = {}
        self._throttle = Throttle()
        #: One password is checked at a time, so that guesses sent together don't slip past the throttle.
        self._checking = asyncio.Lock()
        #: Checked for an unknown name, which then takes as long as a known one.
        self._decoy_hash = ""

    @property
    def takes_token(self) -> bool:
        return bool(self.token) and not users.exist(self._store)

    async def get_user_token(self, handler: web.RequestHandler) -> User | None:
        return self._token_holder(self.get_token(handler) or "")

    def _token_holder(self, given: str) -> SignedIn | None:
        if given and self.takes_token and hmac.compare_digest(given.encode(), str(self.token).encode()):
            return self.user_from_cookie(_TOKEN_SESSION)
        return None

    def user_to_cookie(self, user: User) -> str:
        assert isinstance(user, SignedIn)
        return user.session

    def user_from_cookie(self, cookie_value: str) -> SignedIn | None:
        if cookie_value == _TOKEN_SESSION:
            visitor = _TOKEN_HOLDER if self.takes_token else None
        else:
            visitor = self._visitor_of(self._sessions.get(cookie_value))
        return SignedIn(visitor.name, visitor=visitor, session=cookie_value) if visitor else None

    def _visitor_of(self, session: _Session | None) -> Visitor | None:
        account = users.find(self._store, session.name) if session else None
        if session and account and account.password_hash == session.password_hash and time.time() < session.expires:
            return Visitor(account.name, account.role, account.groups)
        return None

    async def sign_in(self, name: str, password: str, address: str) -> SignedIn:
        """With no users, `password` is the token."""
        async with self._checking:
            if wait := self._throttle.seconds_to_wait(name, address):
                raise LoginRefused(429, f"Too many wrong passwords. Try again in {math.ceil(wait)} s.")
            user = self._token_holder(password.strip()) or await self._check_password(name, password, address)
            if user is None:
                self._throttle.failed(name, address)
                raise LoginRefused(401, "That is not the token." if self.takes_token else "Wrong name or password.")
            self._throttle.succeeded(name, address)
            return user

    async def _check_password(self, name: str, password: str, address: str) -> SignedIn | None:
        account = users.find(self._store, name)
        self._decoy_hash = self._decoy_hash or await asyncio.to_thread(passwd, secrets.token_hex())
        is_right = await asyncio.to_thread(
            passwd_check, account.password_hash if account else self._decoy_hash, password
        )
        if account is None:
            return None  # The name is not recorded, since it may be a password typed in the wrong field.
        audit.record(self._store, account.name, "sign in" if is_right else "wrong password", detail=f"from {address}")
        if not is_right:
            return None
        now, key = time.time(), secrets.token_hex(24)
        self._sessions = {other: session for other, session in self._sessions.items() if now < session.expires}
        self._sessions[key] = _Session(account.name, account.password_hash, now + LOGIN_DAYS * 86400)
        return self.user_from_cookie(key)

    def sign_out(self, user: SignedIn) -> None:
        self._sessions.pop(user.session, None)


class RoleAuthorizer(Authorizer):
    def __init__(self, dashboard: Dashboard, **options: Any) -> None:
        super().__init__(**options)
        self._dashboard = dashboard

    def is_authorized(self, handler: web.RequestHandler, user: User, action: str, resource: str) -> bool:
        return isinstance(user, SignedIn) and self._dashboard.allows(user.visitor, action, resource)
