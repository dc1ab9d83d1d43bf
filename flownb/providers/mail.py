"""Sending mail through an SMTP connection, with the settings that Airflow's SMTP provider reads."""

import re
import smtplib
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path
from typing import Any

from flownb import project
from flownb.model.errors import AirflowNotFoundException, FlownbError
from flownb.operators.configuration import conf
from flownb.providers.connection import Connection

Addresses = str | Iterable[str] | None


def addresses(given: Addresses) -> list[str]:
    """A list of addresses, from a list or from text with commas or semicolons."""
    listed = re.split(r"[,;]", given) if isinstance(given, str) else given or ()
    return [address.strip() for address in listed if address.strip()]


def send_email(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    dryrun: bool = False,
    cc: Addresses = None,
    bcc: Addresses = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
    from_email: str | None = None,
) -> None:
    """Airflow's `send_email`: one HTML message, through `smtp_default` unless `conn_id` names another."""
    connection = _server(conn_id or project.airflow_option("email", "email_conn_id", "smtp_default"))
    sender = from_email or connection.extra_dejson.get("from_email")
    headers = {
        "From": sender or project.airflow_option("email", "from_email", "airflow@airflow"),
        "To": ", ".join(addresses(to)),
        "Cc": ", ".join(addresses(cc)),
        "Bcc": ", ".join(addresses(bcc)),  # smtplib sends to these and leaves the header out.
        "Subject": " ".join(subject.split()),
        "Date": formatdate(localtime=True),
        **(custom_headers or {}),
    }
    message = EmailMessage()
    for name, value in headers.items():
        if value:
            message[name] = value
    message.set_content(html_content, subtype="html", charset=mime_charset)
    for path in map(Path, files or ()):
        message.add_attachment(path.read_bytes(), "application", "octet-stream", filename=path.name)
    if message.is_multipart():
        message.set_type(f"multipart/{mime_subtype}")
    if not dryrun:
        _deliver(message, connection)


def _server(conn_id: str) -> Connection:
    """Airflow 2 takes the server from its `[smtp]` settings, and only the login from the connection.

    A connection to another host wins here, so that redirecting it keeps a rehearsal's mail from the real server.
    """
    if not (host := conf.get("smtp", "smtp_host", None)):
        return Connection.get(conn_id)
    login, password = (conf.get("smtp", name, None) for name in ("smtp_user", "smtp_password"))
    with suppress(AirflowNotFoundException):
        connection = Connection.get(conn_id)
        if connection.host and connection.host != host:
            return connection
        if connection.login and connection.password:
            login, password = connection.login, connection.password
    extra = {
        "from_email": conf.get("smtp", "smtp_mail_from", "airflow@example.com"),
        "disable_ssl": not conf.getboolean("smtp", "smtp_ssl", False),
        "disable_tls": not conf.getboolean("smtp", "smtp_starttls", True),
        "ssl_context": conf.get("email", "ssl_context", "default"),
        "timeout": conf.getint("smtp", "smtp_timeout", 30),
    }
    fields = {"host": host, "port": conf.getint("smtp", "smtp_port", 25), "login": login, "password": password}
    return Connection(conn_id, conn_type="smtp", extra=extra, **fields)


def _deliver(message: EmailMessage, connection: Connection) -> None:
    extra = connection.extra_dejson
    for name, known in {"ssl_context": ("default", "none"), "auth_type": ("basic",)}.items():
        if extra.get(name) and extra[name] not in known:
            raise FlownbError(
                f"For alerts, {name} of {connection.conn_id} is {' or '.join(known)}, not {extra[name]!r}."
            )
    context = ssl.create_default_context()
    if extra.get("ssl_context") == "none":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    host, port, timeout = connection.host or "", connection.port or 0, float(extra.get("timeout", 30))
    is_plain = bool(extra.get("disable_ssl"))
    with (
        smtplib.SMTP(host, port, timeout=timeout)
        if is_plain
        else smtplib.SMTP_SSL(host, port, timeout=timeout, context=context)
    ) as server:
        if is_plain and not extra.get("disable_tls"):
            server.starttls(context=context)
        if connection.login and connection.password:
            server.login(connection.login, connection.password)
        server.send_message(message)
