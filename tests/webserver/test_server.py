"""A real server, over HTTP."""

import json
import socket
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from jupyter_server.auth.security import passwd

from flownb import DAG, EmptyOperator
from flownb.store import audit, scheduling, users
from flownb.store.database import open_store
from flownb.store.users import Account, Role
from flownb.webserver import accounts
from flownb.webserver.address import Address
from flownb.webserver.dashboard import ACTIONS, VIEWS, Dashboard
from flownb.webserver.server import application
from tests.webserver.clients import PASSWORD, Client, add_run, register, served

pytestmark = pytest.mark.slow

EVERYONE = (None, "viewer", "operator", "admin")
#: For each route and method: the status with no login, and with any.
ROUTES = {
    "": {"GET": (302, 302)},
    "dashboard": {"GET": (302, 302)},
    "dashboard/": {"GET": (302, 200)},
    "dashboard/answer": {"POST": (403, 200)},
    "dashboard/log": {"GET": (302, 200)},
    "login": {"GET": (200, 302), "POST": (401, 401)},
    "logout": {"GET": (302, 302)},
}
#: What a Jupyter Server answers, among others.
NOT_ROUTES = (
    "files/notes.txt view/notes.txt api api/me api/status api/contents api/kernels api/terminals api/shutdown "
    "api/config/x api/security/csp-report metrics static/style/index.css custom/custom.js favicon.ico lab tree "
    "dashboard/notes.txt dashboard/../notes.txt"
)
LEAST_ROLE = {
    "viewer": "go set find tap turn chart page log_part close inspect show_run find_run focus toggle_all find_task "
    "next_match next_in_state view: view:dependencies",
    "operator": "pause unpause trigger start_run cancel resume clear mark_success mark_failed",
    "admin": "save_user delete_user save_pool delete_pool save_variable delete_variable save_connection "
    "delete_connection view:audit view:users view:pools view:variables view:connections",
}


def add_account(name, role):
    users.save(open_store(), Account(name, Role(role), (), passwd(PASSWORD, "sha256")))  # Quicker than the real hash.


@pytest.fixture(scope="module")
def team_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("team")


@pytest.fixture(scope="module")
def team_root(team_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWNB_HOME", str(team_folder / "home"))
        patch.setenv("XDG_CONFIG_HOME", str(team_folder / "config"))
        patch.setenv("FLOWNB_DASHBOARD_TOKEN", "not-used")
        (team_folder / "notes.txt").write_text("private")
        for role in Role:
            add_account(role.value, role)
        for dag_id, access_control in (("sales", None), ("payroll", {})):
            with DAG(dag_id, access_control=access_control) as dag:
                EmptyOperator(task_id="work")
            register(dag)
            add_run(dag_id, "failed", log=f"the log of {dag_id}")
        with served(cwd=team_folder) as address:
            yield address.removesuffix("dashboard/")


@pytest.fixture
def client(team_root, team_folder, monkeypatch):
    """Gives a client that is signed in under a name, or with None one that is not."""
    monkeypatch.setenv("FLOWNB_HOME", str(team_folder / "home"))

    def signed_in(name):
        new = Client(team_root)
        assert new.sign_in(name).status == 302 if name else new.request("GET", "login").status == 200
        return new

    return signed_in


def test_the_table_above_is_the_servers_whole_route_table():
    app = application(Dashboard(open_store()), Address(), "token")
    assert {rule.matcher.regex.pattern for rule in app.wildcard_router.rules} == {f"/{path}$" for path in ROUTES}
    assert len(app.default_router.rules) == 1
    assert sorted(" ".join(LEAST_ROLE.values()).split()) == sorted([*ACTIONS, *(f"view:{name}" for name in VIEWS)])


@pytest.mark.parametrize("role", EVERYONE)
def test_every_route_with_every_method(client, role):
    user = client(role)
    for path in [*NOT_ROUTES.split(), *ROUTES]:
        for method in ("POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "GET"):
            body = f"username={role}{path}&password=no".encode() if path == "login" else b"{}"
            reply = user.request(method, f"{path}?run=1&task=work", body if method[0] == "P" else None)
            expected = ROUTES.get(path, {}).get(method)
            if expected:
                assert reply.status == expected[role is not None], (method, path)
            else:
                assert reply.status in ((302, 403, 405) if path in ROUTES else (404,)), (method, path)
            assert "private" not in reply.text and (role or "the log of" not in reply.text)


@pytest.mark.parametrize("role", EVERYONE)
def test_every_page_and_action(client, role):
    user, store = client(role), open_store()
    for least, names in LEAST_ROLE.items():
        is_allowed = EVERYONE.index(role) >= EVERYONE.index(least)
        for name in names.split():
            before = len(audit.entries(store))
            if name.startswith("view:"):
                reply = user.ask({"view": name.removeprefix("view:")})
            else:
                reply = user.ask({"dag": "sales"}, {"do": name, "run": "1", "task": "work", "name": "thing"})
            assert reply.status == (200 if is_allowed else 403), name
            assert is_allowed or len(audit.entries(store)) == before


def test_a_log_downloads_only_for_those_who_may_see_its_dag(client):
    for role, status in (("operator", 404), ("admin", 200)):
        reply = client(role).request("GET", "dashboard/log?run=2&task=work")
        assert reply.status == status and ("the log of payroll" in reply.text) is (status == 200)


def test_demoting_deleting_and_a_new_password_hold_from_the_next_request(client):
    pause = ({}, {"do": "pause", "dag": "sales"})
    add_account("temp", "operator")
    user = client("temp")
    assert user.ask(*pause).status == 200
    accounts.change_user("temp", role="viewer")
    assert user.ask(*pause).status == 403 and user.ask().status == 200
    accounts.change_user("temp", password=PASSWORD)
    assert json.loads(user.ask().text) == {"message": "Your login has ended.", "login": "/login"}
    user = client("temp")
    cookies = dict(user.cookies)
    accounts.delete_user("temp")
    assert user.ask().status == 403
    add_account("temp", "admin")
    user.cookies = cookies
    assert user.ask().status == 403


def test_signing_out_ends_the_session_on_the_server(client):
    user = client("viewer")
    cookies = dict(user.cookies)
    user.request("GET", "logout")
    user.cookies = cookies
    assert user.ask().status == 403


def test_repeated_wrong_passwords_are_slowed_and_recorded(client):
    add_account("forgetful", "viewer")
    user = client(None)
    replies = [user.sign_in("forgetful", "wrong") for _ in range(3)]
    assert [reply.status for reply in replies] == [401] * 3
    assert "Try again in" in user.sign_in("forgetful").text and user.ask().status == 403
    assert len(audit.entries(open_store(), "forgetful wrong password")) == 3


@pytest.mark.parametrize(
    ("asked", "landed"),
    [("/dashboard/?dag=sales&run=1", "/dashboard/?dag=sales&run=1"), ("https://elsewhere.test/", "/dashboard/")],
)
def test_a_login_leads_to_the_page_that_was_asked_for_and_never_away(client, asked, landed):
    assert client(None).sign_in("viewer", query=f"?next={quote(asked, safe='')}").headers["Location"] == landed


def test_another_site_cant_use_a_login_and_the_token_is_off(client):
    user = client("admin")
    assert user.ask(**{"X-XSRFToken": ""}).status == 403
    assert user.ask(Origin="http://elsewhere.test").status == 404
    assert user.request("GET", "dashboard/", Host="elsewhere.test").status == 403
    assert client(None).ask(Authorization="token not-used").status == 403


def test_with_no_users_the_token_works_until_one_is_added():
    register(DAG("sales", access_control={}))
    with served() as address:
        root, token = address.split("dashboard/?token=")
        browser, script, typist = Client(root), Client(root, {"Authorization": f"token {token}"}), Client(root)
        assert browser.request("GET", f"dashboard?token={token}").headers["Location"] == f"/dashboard/?token={token}"
        assert browser.request("GET", f"dashboard/?token={token}").status == 200
        assert typist.sign_in("", "wrong").status == 401 and typist.sign_in("", token).status == 302
        for user in (browser, script, typist):
            assert user.ask({}, {"do": "pause", "dag": "sales"}).status == 200
            assert user.ask({"view": "connections"}).status == 403
        add_account("first", "admin")
        assert [user.ask().status for user in (browser, script, typist)] == [403] * 3
        assert browser.sign_in("first").status == 302


def test_read_only_refuses_every_change_and_serves_no_file():
    register(DAG("sales"))
    Path("notes.txt").write_text("private")
    with served("--read-only") as address:
        root, token = address.split("dashboard/?token=")
        user = Client(root, {"Authorization": f"token {token}"})
        assert "sales" in user.ask().text and "Trigger" not in user.ask().text
        assert {user.request("GET", path).status for path in NOT_ROUTES.split()} == {404}
        assert user.ask({}, {"do": "pause", "dag": "sales"}).status == 403
        add_account("admin", "admin")
        user.sign_in("admin")
        for name in f"{LEAST_ROLE['operator']} {LEAST_ROLE['admin']}".split():
            assert (
                name.startswith("view:")
                or "read-only" in json.loads(user.ask({"dag": "sales"}, {"do": name}).text)["notice"]
            )
    assert not scheduling.progress(open_store())["sales"].paused


def write_certificate(path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    Path(path).write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)


def test_with_tls_the_cookie_is_secure():
    add_account("viewer", "viewer")
    write_certificate("server.pem")
    with served("--certfile", "server.pem") as address:
        user = Client(address.removesuffix("dashboard/"), tls=ssl.create_default_context(cafile="server.pem"))
        cookie = user.sign_in("viewer").headers["Set-Cookie"]
        assert address.startswith("https://") and "Secure" in cookie and "HttpOnly" in cookie
        assert user.ask().status == 200


def test_behind_a_proxy_it_answers_under_the_proxys_name_and_path():
    add_account("viewer", "viewer")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with served("--port", str(port), "--proxy", "https://flows.test/team") as address:
        passed_on = {"Host": "flows.test", "Origin": "https://flows.test", "X-Forwarded-For": "192.0.2.7"}
        user = Client(f"http://127.0.0.1:{port}/team/", passed_on)
        reply = user.sign_in("viewer")
        assert address == "https://flows.test/team/dashboard/" and reply.headers["Location"] == "/team/dashboard/"
        assert "Secure" in reply.headers["Set-Cookie"] and user.ask().status == 200
    assert audit.entries(open_store())[0].detail == "from 192.0.2.7"
