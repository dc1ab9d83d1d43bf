"""HTML and SVG in which text stays text: `tag` escapes everything that is not already `Markup`."""

import html
from collections.abc import Iterable

from flownb.views.format import printable, state_name
from flownb.views.theme import colour, icon_svg


class Markup(str):
    """Text that is safe to put in a page as it is."""


def escape(content: object) -> Markup:
    if isinstance(content, Markup):
        return content
    return Markup("" if content is None else html.escape(printable(str(content))))


def join(parts: Iterable[object]) -> Markup:
    return Markup("".join(map(escape, parts)))


def tag(name: str, /, *content: object, **attributes: object) -> Markup:
    """`tag("td", value, class_="wide", data_do="select")`. An attribute that is None or False is left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(round(value, 1) if isinstance(value, float) else value)}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Markup(f"<{name}{written}>" if name in ("input", "img") else f"<{name}{written}>{join(content)}</{name}>")


def button(label: str, action: str, hint: str, disabled: bool = False, look: str = "", **data: str) -> Markup:
    """In the widget, a click sends `action` and `data` to Python."""
    extras = {f"data_{key}": value for key, value in data.items()}
    return tag("button", label, data_do=action, title=hint, disabled=disabled, class_=look and f"fnb-{look}", **extras)


def tab(name: str, action: str, is_open: bool) -> Markup:
    return tag("button", name, data_do=action, data_name=name, class_="fnb-tab", aria_pressed=str(is_open).lower())


def pill(state: str | None, count: int | None = None) -> Markup:
    """A state's icon and name, or with a count `3 success`."""
    name = state_name(state)
    text = name if count is None else f"{count:,} {name}"
    return tag("span", Markup(icon_svg(state)), text, class_="fnb-pill", style=f"background:{colour(state)}22")
