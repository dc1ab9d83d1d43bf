"""A mail server that takes mail only over an encrypted connection, and after a login."""

import json
import ssl
from contextlib import contextmanager
from email import message_from_bytes

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.services import certificates, servers


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        if not (session.authenticated and server.transport.get_extra_info("ssl_object")):
            return "530 Log in over TLS first"
        self.append(message_from_bytes(envelope.content))
        return "250 OK"


def _log_in(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"flow", servers.PASSWORD.encode()), handled=False)


@contextmanager
def secured(folder, kind, monkeypatch):
    """`kind` is "starttls" or "tls". Yields the inbox, and a function that makes the server `smtp_default`."""
    certificate, key = certificates.make(folder)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    if kind == "starttls":
        options, extras = {"tls_context": context, "require_starttls": True}, {"disable_ssl": True}
    else:
        options, extras = {"ssl_context": context, "auth_require_tls": False}, {"disable_tls": True}
    server = Controller(Inbox(), servers.HOST, servers._free_port(), ready_timeout=60, authenticator=_log_in, **options)

    def connect(password=servers.PASSWORD, **more):
        fields = {"conn_type": "smtp", "host": servers.HOST, "port": server.port, "login": "flow", "password": password}
        extra = {"from_email": "flownb@example.com", **extras, **more}
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps({**fields, "extra": extra}))

    server.start()
    try:
        yield server.handler, connect
    finally:
        server.stop()
