import getpass
import io
import json

import pytest
from jupyter_server.auth.security import passwd_check

from flownb.cli import main
from flownb.store import audit, users
from flownb.store.database import open_store


@pytest.fixture
def piping(monkeypatch):
    def run(text, *words):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        return main(["users", *words])

    return run


def test_a_user_is_added_listed_changed_and_deleted(piping, capsys, home):
    assert piping("first password\r\n", "add", "on_call", "--role", "Operator", "--groups", "finance") == 0
    assert passwd_check(users.find(open_store(), "on_call").password_hash, "first password")
    assert piping("second password\n", "change", "ON_CALL", "--role", "viewer", "--password") == 0
    assert passwd_check(users.find(open_store(), "on_call").password_hash, "second password")
    capsys.readouterr()
    assert main(["users", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == [{"name": "on_call", "role": "viewer", "groups": "finance"}]
    assert piping("", "change", "on_call", "--groups", "") == 0 and users.find(open_store(), "on_call").groups == ()
    assert main(["users", "delete", "on_call"]) == 0 and not users.exist(open_store())
    assert {entry.user for entry in audit.entries(open_store())} == {audit.local_user()}
    assert not any(b"second password" in file.read_bytes() for file in home.iterdir() if file.is_file())


@pytest.mark.parametrize(
    ("password", "words", "message"),
    [
        ("long enough", "add new", "--role"),
        ("long enough", "add new --role boss", "invalid choice"),
        ("long enough", "add a/b --role viewer", "can't be a user's name"),
        ("long enough", "add new --role viewer --groups admin", "name of a role"),
        ("", "add new --role viewer", "needs a password"),
        ("two lines\nof it\n", "add new --role viewer", "line break"),
        ("", "delete nobody", "no user 'nobody'"),
        ("", "delete nobody --role viewer", "takes no --role"),
        ("", "list someone", "takes no name"),
    ],
)
def test_mistakes_are_named_and_store_nothing(piping, capsys, password, words, message):
    assert piping(password, *words.split()) == 2
    assert message in capsys.readouterr().err and not users.exist(open_store())


def test_a_name_with_accents_is_one_user_however_it_is_typed(piping):
    assert piping("a password", "add", "Équipe", "--role", "viewer") == 0
    assert piping("a password", "add", "e\u0301quipe", "--role", "admin") == 2
    assert piping("", "delete", "ÉQUIPE") == 0 and not users.exist(open_store())


def test_at_a_terminal_the_password_is_asked_for_twice(monkeypatch, capsys):
    typed = iter(["a password", "a passwrod"])
    monkeypatch.setattr("sys.stdin.isatty", lambda: True, raising=False)
    monkeypatch.setattr(getpass, "getpass", lambda prompt: next(typed))
    assert main(["users", "add", "new", "--role", "admin"]) == 2 and "differ" in capsys.readouterr().err
