import email.policy
import mailbox
from pathlib import Path

import pytest

from flownb import DAG, BaseNotifier, Connection, mask_secret, task
from flownb.operators.configuration import conf
from flownb.providers.mail import send_email
from tests.services import servers

pytestmark = pytest.mark.slow  # Most need a mail server.


@pytest.fixture(scope="module")
def smtp():
    with servers.running("smtp") as variables:
        yield variables


@pytest.fixture
def inbox(smtp, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", smtp["AIRFLOW_CONN_SMTP_DEFAULT"])
    found = mailbox.Maildir(
        smtp["MAILDIR"], lambda file: email.message_from_binary_file(file, policy=email.policy.SMTP)
    )
    found.clear()
    return found


def failing(**settings):
    with DAG("alarming") as dag:

        @task(email="a@example.com; b@example.com", retries=1, **settings)
        def load():
            mask_secret("opensesame")
            raise ValueError("<b>opensesame</b> was refused")

        load()
    return dag


def test_an_interactive_run_lists_the_mail_and_sends_none(inbox):
    assert "would mail a@example.com, b@example.com" in " ".join(failing().run().notes)
    assert len(inbox) == 0


@pytest.mark.parametrize(
    ("settings", "tries"),
    [({}, [1, 2]), ({"email_on_retry": False}, [2]), ({"email_on_failure": False}, [1])],
)
def test_mail_on_retry_and_on_failure(inbox, settings, tries):
    failing(**settings).run(callbacks=True)
    assert sorted(mail.get_content().strip().partition("<br>Host")[0] for mail in inbox) == [
        f"Try {number} out of 2<br>ValueError: &lt;b&gt;***&lt;/b&gt; was refused" for number in tries
    ]
    assert all("alarming.load" in mail["Subject"] and "b@example.com" in mail["X-RcptTo"] for mail in inbox)


def test_mail_that_cannot_be_sent_is_noted_and_changes_no_state():
    run = failing().run(callbacks=True)
    assert "smtp_default" in " ".join(run.notes) and "ValueError" in run.get_task_instance("load").error


def test_send_email_with_a_file_and_a_hidden_copy(inbox):
    Path("rows.csv").write_text("a,b\n")
    send_email("a@example.com", "Größe\nBcc: c@example.com", "<p>é</p>", files=["rows.csv"], bcc="b@example.com")
    (mail,) = inbox
    assert (mail["X-RcptTo"], mail["Bcc"]) == ("a@example.com, b@example.com", None)
    assert [part.get_content() for part in mail.iter_attachments()] == [b"a,b\n"]


def test_a_notifier_is_rendered_afresh_for_each_run():
    sent = []

    class Pager(BaseNotifier):
        template_fields = ("text",)

        def __init__(self, text):
            self.text = text

        def notify(self, context):
            sent.append(self.text)

    dag = failing(on_failure_callback=Pager("{{ ti.task_id }} on {{ ds }}"))
    for day in ("2025-03-10", "2025-03-11"):
        dag.run(day, callbacks=True)
    assert sent == ["load on 2025-03-10", "load on 2025-03-11"]


def test_airflow_2s_settings_name_the_server_unless_the_connection_names_another(inbox, monkeypatch):
    server = Connection.get("smtp_default")
    with servers.refusing_port() as port, monkeypatch.context() as patch:
        patch.setenv("AIRFLOW__SMTP__SMTP_HOST", "localhost")
        patch.setenv("AIRFLOW__SMTP__SMTP_PORT", str(port))
        send_email("a@example.com", "redirected", "")
    monkeypatch.delenv("AIRFLOW_CONN_SMTP_DEFAULT")
    monkeypatch.setenv("AIRFLOW__SMTP__SMTP_HOST", server.host)
    Path("airflow.cfg").write_text(f"[smtp]\nsmtp_port={server.port}\nsmtp_starttls=False\nsmtp_mail_from=etl@x.org")
    monkeypatch.setattr(conf, "root", "")
    failing(email_on_retry=False).run(callbacks=True)
    assert sorted(mail["From"] == "etl@x.org" for mail in inbox) == [False, True]
