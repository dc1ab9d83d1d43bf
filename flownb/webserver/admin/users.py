"""The page of users."""

from __future__ import annotations

from collections.abc import Mapping

from flownb.model.errors import FlownbError
from flownb.store import users
from flownb.store.users import Role
from flownb.views.html import Markup, tag
from flownb.views.panels.form import form_row
from flownb.webserver import accounts
from flownb.webserver.access import SETTINGS, WRITE
from flownb.webserver.admin.editor import Item, editor, password_field, text_field
from flownb.webserver.visit import Action, Visit


def page(visit: Visit) -> Markup:
    edited = users.find(visit.store, visit.place.get("edit", ""))
    chosen = edited.role if edited else Role.VIEWER
    roles = (tag("option", role.value, selected=role is chosen) for role in Role)
    groups = ", ".join(edited.groups) if edited else ""
    fields = [
        form_row("Role", tag("select", *roles, name="role", aria_label="Role")),
        text_field("Groups", "groups", groups, "Names for a DAG's access_control, with commas between them."),
        password_field("Leave it empty to keep it." if edited else "", required=not edited),
    ]
    items = [Item(each.name, (each.role.value, ", ".join(each.groups))) for each in users.accounts(visit.store)]
    return editor(visit, "user", ("Name", "Role", "Groups"), items, fields)


def _save(visit: Visit, given: Mapping[str, str]) -> str:
    name, role = given.get("edited") or given.get("name", "").strip(), given.get("role", "")
    password, groups, by = given.get("password", ""), given.get("groups", ""), visit.visitor.name
    with visit.store.transaction():
        if "edited" in given:
            accounts.change_user(name, role, password or None, groups, by=by)
        else:
            accounts.add_user(name, role, password, groups, by=by)
        _require_an_admin(visit)
    visit.move(edit=None)
    return f"Saved {name}."


def _delete(visit: Visit, given: Mapping[str, str]) -> str:
    with visit.store.transaction():
        accounts.delete_user(given.get("name", ""), by=visit.visitor.name)
        _require_an_admin(visit)
    visit.move(edit=None)
    return f"Deleted {given['name']}."


def _require_an_admin(visit: Visit) -> None:
    if not any(account.role is Role.ADMIN for account in users.accounts(visit.store)):
        raise FlownbError("That would leave no admin. Make another user an admin first.")


ACTIONS = {"save_user": Action(WRITE, SETTINGS, _save), "delete_user": Action(WRITE, SETTINGS, _delete)}
