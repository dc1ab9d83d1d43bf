"""The page of Variables."""

from __future__ import annotations

from collections.abc import Mapping

from flownb.model.errors import FlownbError
from flownb.secrets import variables, vault
from flownb.secrets.masking import MASK
from flownb.views.html import Markup
from flownb.views.results.values import clip
from flownb.webserver.access import SETTINGS, WRITE
from flownb.webserver.admin.editor import Item, editor, long_field, name_to_save, saved, typed_or_stored
from flownb.webserver.visit import Action, Visit


def page(visit: Visit) -> Markup:
    listed = {row["key"]: row for row in variables.list_variables()}
    shown = listed[key]["value"] if (key := visit.place.get("edit", "")) in listed else ""
    help_text = "Leave it as it is to keep it, or type all of it again." if MASK in shown else ""
    items = [Item(key, [clip(row["value"], 300)], row["source"] == "stored") for key, row in listed.items()]
    return editor(visit, "Variable", ("Name", "Value"), items, [long_field("Value", "value", shown, help_text)])


def _save(visit: Visit, given: Mapping[str, str]) -> str:
    shown = {row["key"]: row["value"] for row in variables.list_variables()}
    key = name_to_save(given, shown, "Variable")
    stored = vault.read()["variables"].get(key, "")
    variables.set_variable(key, typed_or_stored("The value", given.get("value", ""), shown.get(key, ""), stored))
    return saved(visit, "set Variable", key)


def _delete(visit: Visit, given: Mapping[str, str]) -> str:
    if not variables.delete_variable(key := given.get("name", "")):
        raise FlownbError(f"No Variable {key} is stored.")
    return saved(visit, "delete Variable", key)


ACTIONS = {"save_variable": Action(WRITE, SETTINGS, _save), "delete_variable": Action(WRITE, SETTINGS, _delete)}
