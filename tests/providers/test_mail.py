"""Alerts over STARTTLS and over TLS, with a login."""

import pytest

from flownb import DAG, task
from tests.services import mail


@pytest.fixture(params=["starttls", "tls"])
def server(request, tmp_path, monkeypatch):
    with mail.secured(tmp_path, request.param, monkeypatch) as found:
        yield found


def alert():
    """All that the user is told."""
    with DAG("alarming") as dag:
        task(lambda: 1 / 0, task_id="divide", email="team@example.com")()
    run = dag.run(callbacks=True)
    return run.log("divide") + "\n".join(run.notes)


def test_an_alert_arrives(server):
    inbox, connect = server
    connect()
    alert()
    assert [(each["To"], "divide" in each["Subject"]) for each in inbox] == [("team@example.com", True)]


def test_a_wrong_password_is_reported_and_not_shown(server):
    inbox, connect = server
    connect(password="mistyped-1234")
    told = alert()
    assert "SMTPAuthenticationError" in told and "mistyped" not in told and not inbox


def test_an_unknown_certificate_is_refused_unless_the_connection_says_otherwise(server, monkeypatch):
    inbox, connect = server
    monkeypatch.delenv("SSL_CERT_FILE")
    connect()
    assert "certificate verify failed" in alert()
    connect(ssl_context="off")
    assert "default or none, not 'off'" in alert() and not inbox
    connect(ssl_context="none")
    alert()
    assert len(inbox) == 1
