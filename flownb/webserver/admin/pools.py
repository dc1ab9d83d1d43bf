"""The page of pools."""

from __future__ import annotations

from collections.abc import Mapping

from flownb.model.errors import FlownbError
from flownb.store import pools
from flownb.views.html import Markup
from flownb.webserver.access import SETTINGS, WRITE
from flownb.webserver.admin.editor import Item, editor, name_to_save, saved, text_field
from flownb.webserver.visit import Action, Visit


def page(visit: Visit) -> Markup:
    known = pools.pools(visit.store)
    edited = known.get(visit.place.get("edit", ""), pools.Pool("", 1))
    limits = {"min": pools.UNLIMITED, "max": pools.MAX_SLOTS}
    fields = [
        text_field("Slots", "slots", edited.slots, "-1 means no limit.", type="number", required=True, **limits),
        text_field("Description", "description", edited.description),
    ]
    items = [
        Item(name, ("no limit" if slots == pools.UNLIMITED else f"{slots:,}", description))
        for name, slots, description in known.values()
    ]
    return editor(visit, "pool", ("Name", "Slots", "Description"), items, fields)


def _save(visit: Visit, given: Mapping[str, str]) -> str:
    name = name_to_save(given, pools.pools(visit.store), "pool")
    try:
        slots = int(given.get("slots", ""))
    except ValueError:
        raise FlownbError("A pool's slots are a whole number, or -1 for no limit.") from None
    pools.set_pool(visit.store, pools.Pool(name, slots, given.get("description", "")))
    return saved(visit, "set pool", f"{name} ({slots:,} slots)")


def _delete(visit: Visit, given: Mapping[str, str]) -> str:
    pools.delete_pool(visit.store, given.get("name", ""))
    return saved(visit, "delete pool", given["name"])


ACTIONS = {"save_pool": Action(WRITE, SETTINGS, _save), "delete_pool": Action(WRITE, SETTINGS, _delete)}
