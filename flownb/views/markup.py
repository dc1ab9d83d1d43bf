"""HTML and SVG in which text stays text: `tag` escapes everything that is not already `Markup`."""

import html
import re
from collections.abc import Iterable
from datetime import datetime, tzinfo

from flownb.views.theme import colour, icon_svg

# Terminal colour codes, then what XML does not allow.
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Markup(str):
    """Text that is safe to put in a page as it is."""


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("", text)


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


def state_name(state: str | None) -> str:
    return "not run" if state in (None, "none") else str(state).replace("_", " ")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return f"{seconds * 1000:.1f} ms" if seconds < 0.01 else f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def moment(value: datetime, zone: tzinfo | None = None) -> str:
    """`2025-03-10 06:00`, with seconds only when there are any."""
    local = value.astimezone(zone) if zone else value
    return local.strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00")
