"""Where the server listens, and the conditions for serving beyond this machine."""

from __future__ import annotations

import ipaddress
import os
import re
import ssl
from typing import NamedTuple
from urllib.parse import urlsplit

from flownb.model.errors import FlownbError

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8780


class Address(NamedTuple):
    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT
    certfile: str | None = None
    keyfile: str | None = None
    #: The address that users open, if a proxy passes their requests on.
    proxy: str | None = None

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def base_path(self) -> str:
        """Every route starts with it. It ends in a slash."""
        return urlsplit(self.proxy or "").path.rstrip("/") + "/"

    @property
    def origin(self) -> str:
        """The scheme, host and port that users open."""
        if self.proxy:
            return f"https://{urlsplit(self.proxy).netloc.lower().removesuffix(':443')}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.certfile else 'http'}://{host}:{self.port}"

    def check(self, has_users: bool) -> None:
        if self.keyfile and not self.certfile:
            raise FlownbError("--keyfile goes with --certfile.")
        if self.proxy is not None and not re.fullmatch(r"https://[\w.:\[\]-]+(/[\w~.-]+)*/?", self.proxy):
            raise FlownbError(
                f"--proxy takes the https address that users open, such as https://example.com, not {self.proxy!r}."
            )
        if (self.proxy or not self.is_local) and not has_users:
            raise FlownbError(
                "The dashboard serves beyond this machine only with users. Add one first: "
                "flownb users add NAME --role admin"
            )
        if not (self.is_local or self.certfile or self.proxy):
            raise FlownbError(
                f"With --host {self.host}, passwords would cross the network unencrypted. Add --certfile and --keyfile "
                "for TLS, or --proxy https://… if a proxy in front of the dashboard provides it."
            )

    def tls(self) -> ssl.SSLContext | None:
        if not self.certfile:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(
                os.path.expanduser(self.certfile), self.keyfile and os.path.expanduser(self.keyfile)
            )
        except OSError as error:
            files = " and ".join(filter(None, [self.certfile, self.keyfile]))
            raise FlownbError(f"{files} can't be read as a PEM certificate and its key: {error.strerror}.") from None
        return context
