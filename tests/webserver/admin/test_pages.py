import json

from flownb.secrets import connection_uri, connections, variables, vault
from flownb.store import audit, pools, users
from flownb.store.database import open_store
from flownb.store.users import Account, Role
from tests.webserver.clients import PASSWORD


def everything(tab):
    """All that an admin can get onto a page."""
    names = {"connections": list(vault.read()["connections"]), "variables": list(vault.read()["variables"])}
    pages = [tab("admin", view=view, edit=name) for view in names for name in ["", *names[view]]]
    return "".join(page.page for page in [*pages, tab("admin", view="audit"), tab("admin", view="users")])


def test_users_are_managed_but_the_last_admin_stays(tab):
    store = open_store()
    users.save(store, Account("the_admin", Role.ADMIN, (), "argon2:stored-hash"))
    page = tab("admin", view="users").send("save_user", name="new", role="viewer", groups="A, b", password=PASSWORD)
    before = users.find(store, "new")
    assert before[:3] == ("new", Role.VIEWER, ("a", "b"))
    assert "already" in page.send("save_user", name="NEW", role="admin", password=PASSWORD).notice
    page.press("Edit", edit="new").send("save_user", edited="new", role="operator", groups="", password="")
    assert users.find(store, "new") == before._replace(role=Role.OPERATOR, groups=())
    assert "no admin" in page.press("Delete for good", name="the_admin").notice
    assert "no admin" in page.send("save_user", edited="the_admin", role="viewer").notice
    assert users.find(store, "the_admin").role is Role.ADMIN
    assert not any(secret in everything(tab) for secret in (PASSWORD, "argon2"))
    page.press("Delete for good", name="new")
    assert [entry.action for entry in audit.entries(store)] == ["delete user", "change user", "add user"]


def test_pools_are_added_changed_and_deleted(tab):
    page = tab("admin", view="pools").send("save_pool", name="db", slots="2", description="The warehouse")
    assert "already" in page.send("save_pool", name="db", slots="9").notice
    assert "whole number" in page.send("save_pool", edited="db", slots="many").notice
    page.send("save_pool", edited="db", slots="4", description="")
    assert pools.pools(open_store()) == {"db": pools.Pool("db", 4, "")}
    assert "None yet" in page.press("Delete for good").text


def test_a_variables_secret_is_never_shown_and_saving_its_mask_keeps_it(tab):
    stored = {"api_key": "s3cr3t-key", "db": '{"host": "db1", "password": "opensesame"}', "plain": "a\nb"}
    variables.set_variables(stored)
    assert "db1" in everything(tab) and not any(secret in everything(tab) for secret in ("s3cr3t", "opensesame"))
    page = tab("admin", view="variables")
    for row in variables.list_variables():
        page.send("save_variable", edited=row["key"], value=row["value"].replace("\n", "\r\n"))
    half_typed = '{"host": "db2", "password": "***"}'
    assert "in place of a secret" in page.send("save_variable", edited="db", value=half_typed).notice
    assert vault.read()["variables"] == stored
    page.send("save_variable", edited="api_key", value="n3w-s3cr3t").press("Delete for good", name="plain")
    assert variables.get_variable("api_key") == "n3w-s3cr3t" and variables.get_variable("plain") is None
    assert "s3cr3t" not in everything(tab)


def test_a_connections_password_and_extra_are_never_shown_and_are_kept_unless_typed(tab):
    fields = connection_uri.parse("db", "postgres://ada:pw1@db1:5432/shop?anything=extra-value")
    connections.set_connections({"db": fields}, protected=True)
    assert "db1" in everything(tab) and not any(secret in everything(tab) for secret in ("pw1", "extra-value"))
    form = {
        "conn_type": "postgres",
        "host": "db2",
        "port": "5432",
        "schema": "shop",
        "login": "ada",
        "protected": "true",
    }
    page = tab("admin", view="connections").send("save_connection", edited="db", password="", extra="", **form)
    assert fields.items() - {("host", "db1")} <= vault.read()["connections"]["db"].items()
    assert "not JSON" in page.send("save_connection", edited="db", extra="ssl=1", **form).notice
    assert "whole number" in page.send("save_connection", edited="db", **{**form, "port": "x"}).notice
    page.send("save_connection", name="api", conn_type="http", password="pw2", extra='{"a": 1}')
    added = vault.read()["connections"]["api"]
    assert (added["password"], json.loads(added["extra"]), added["protected"]) == ("pw2", {"a": 1}, False)
    assert "pw2" not in everything(tab)
    page.press("Delete for good", name="db")
    assert connections.connection_ids() == ["api"]


def test_the_audit_page_says_who_did_what_and_can_be_searched(tab):
    for number in range(60):
        audit.record(open_store(), "on_call" if number == 0 else "other", "pause", f"dag{number}.")
    page = tab("admin", view="audit")
    assert "dag59." in page.text and "dag0." not in page.text and "on_call pause dag0." in page.press("Next").text
    assert page.send("find", text="ON_CALL").page.count("data-entry") == 1
