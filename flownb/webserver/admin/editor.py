"""A list of named things, with a form that adds one or changes the one whose name is the place's `edit`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from flownb.model.errors import FlownbError
from flownb.secrets.masking import MASK
from flownb.store import audit
from flownb.views.html import SPACER, Markup, button, join, row, tag
from flownb.views.panels.form import form, form_row
from flownb.views.results.cards import heading, muted
from flownb.webserver import parts
from flownb.webserver.access import SETTINGS, WRITE
from flownb.webserver.visit import Visit, number


class Item(NamedTuple):
    name: str
    cells: Sequence[object]
    #: False for what comes from the server's environment.
    is_stored: bool = True


def editor(visit: Visit, noun: str, headers: Sequence[str], items: Sequence[Item], fields: Iterable[Markup]) -> Markup:
    """The form's action is `save_` and the noun, and that of a row's last button is `delete_` and the noun."""
    may_change, editing, kind = visit.may(WRITE, SETTINGS), visit.place.get("edit"), noun.lower()
    search = visit.place.get("query", "")
    found = [item for item in items if search.strip().casefold() in item.name.casefold()]
    page = min(number(visit.place.get("page")) or 0, max(0, len(found) - 1) // parts.PAGE_SIZE)
    shown = found[page * parts.PAGE_SIZE :][: parts.PAGE_SIZE]
    rows = [
        tag(
            "tr",
            *parts.cells(item.name, *item.cells),
            tag("td", _buttons(kind, item) if may_change else "", class_="fnb-buttons"),
            data_name=item.name,
        )
        for item in shown
    ]
    listing = tag(
        "section",
        row(parts.search_box(f"Find a {noun}", "find", search)),
        parts.table(kind, [*headers, ""], rows)
        if rows
        else tag("p", muted("None matches." if search else "None yet.")),
        parts.pager(page, bool(shown) and shown[-1] is not found[-1], f"{len(found):,} in all"),
        class_="fnb-pane",
    )
    if not may_change:
        return listing
    name = (
        tag("input", type="hidden", name="edited", value=editing)
        if editing
        else text_field("Name", "name", required=True)
    )
    title = heading(f"Change {editing}" if editing else f"Add a {noun}")
    close = button("✕", "set", "Close the form", edit="") if editing else ""
    filled = form(
        [name, *fields], "Save" if editing else "Add", data_action=f"save_{kind}", data_same=f"{kind} {editing}"
    )
    return tag(
        "div", listing, tag("section", row(title, SPACER, close), filled, class_="fnb-pane"), class_="fnb-editor"
    )


def _buttons(kind: str, item: Item) -> Markup:
    if not item.is_stored:
        return muted("from the environment")
    confirm = button("Delete for good", f"delete_{kind}", look="stop", name=item.name)
    return row(button("Edit", "set", edit=item.name), tag("details", tag("summary", "Delete"), confirm))


def text_field(label: str, name: str, value: object = "", help_text: str = "", **attributes: object) -> Markup:
    attributes = {"type": "text", "autocomplete": "off", **attributes}
    return form_row(label, tag("input", name=name, value=value, aria_label=label, **attributes), help_text)


def password_field(help_text: str, required: bool = False) -> Markup:
    return text_field(
        "Password", "password", "", help_text, type="password", autocomplete="new-password", required=required
    )


def long_field(label: str, name: str, value: str, help_text: str = "") -> Markup:
    # A browser drops one line break at the start of a textarea.
    return form_row(label, tag("textarea", join(["\n", value]), name=name, rows=4, aria_label=label), help_text)


def name_to_save(given: Mapping[str, str], taken: Iterable[str], noun: str) -> str:
    """The name being edited, or a new one. Adding never replaces, and saving never brings back what was deleted."""
    name = given.get("edited") or given.get("name", "").strip()
    if not name:
        raise FlownbError(f"A {noun} needs a name.")
    if "edited" in given and name not in taken:
        raise FlownbError(f"The {noun} {name} has been deleted meanwhile.")
    if "edited" not in given and name in taken:
        raise FlownbError(f"There is a {noun} {name} already. Press Edit beside it to change it.")
    return name


def typed_or_stored(label: str, typed: str, shown: str, stored: str) -> str:
    """A field shows its value with the secrets masked. Left as it is, it keeps the stored value."""
    typed = typed.replace("\r\n", "\n")
    if typed == shown.replace("\r\n", "\n"):
        return stored
    if MASK in typed and shown != stored:
        raise FlownbError(f"{label} has {MASK} in place of a secret. To change it, type all of it, secrets included.")
    return typed


def saved(visit: Visit, action: str, name: str) -> str:
    """Record the change, without its values, and close the form."""
    audit.record(visit.store, visit.visitor.name, action, detail=name)
    visit.move(edit=None)
    return f"{'Deleted' if action.startswith('delete') else 'Saved'} {name}."
