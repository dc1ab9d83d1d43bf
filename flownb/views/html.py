"""HTML and SVG in which text stays text: `tag` escapes everything that is not already `Markup`."""

from collections.abc import Iterable

import markupsafe
from markupsafe import Markup as Markup

from flownb.views.format import printable, state_name
from flownb.views.theme import colour, icon_svg


def _escaped(content: object) -> str:
    if isinstance(content, Markup):
        return content
    if type(content) in (int, float):  # Most of a drawing is numbers.
        return str(content)
    return "" if content is None else markupsafe.escape(printable(str(content)))


def join(parts: Iterable[object]) -> Markup:
    return Markup("".join(map(_escaped, parts)))


def tag(name: str, /, *content: object, **attributes: object) -> Markup:
    """`tag("td", value, class_="wide", data_do="select")`. An attribute that is None or False is left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(round(value, 1) if isinstance(value, float) else value)!s}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    if name in ("input", "img", "meta", "link"):
        return Markup(f"<{name}{written}>")
    return Markup(f"<{name}{written}>{''.join(map(_escaped, content))}</{name}>")


def button(
    label: object, action: str, hint: str = "", disabled: bool = False, look: str = "", **data: object
) -> Markup:
    """A click sends `action` and `data` to Python."""
    extras = {f"data_{key}": value for key, value in data.items()}
    looks = f"fnb-{look}" if look else None
    return tag("button", label, data_do=action, title=hint or None, disabled=disabled, class_=looks, **extras)


def tab(name: str, action: str, is_open: bool) -> Markup:
    return tag("button", name, data_do=action, data_name=name, class_="fnb-tab", aria_pressed=str(is_open).lower())


def row(*content: object) -> Markup:
    """Things side by side, which wrap when there is no room. What follows `SPACER` goes to the right."""
    return tag("div", *content, class_="fnb-row")


SPACER = tag("span", class_="fnb-spacer")


def pill(state: str | None, count: int | None = None) -> Markup:
    """A state's icon and name, or with a count `3 success`."""
    name = state_name(state)
    text = name if count is None else f"{count:,} {name}"
    return tag("span", Markup(icon_svg(state)), text, class_="fnb-pill", style=f"background:{colour(state)}22")
