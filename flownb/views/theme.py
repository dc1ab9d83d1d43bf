"""Colours and icons. Every state has Airflow's colour and a shape of its own, so colour is never the only cue."""

from typing import NamedTuple


class Palette(NamedTuple):
    canvas: str
    card: str
    border: str
    ink: str
    line: str
    group: str
    accent: str


LIGHT = Palette("#fafbfc", "#ffffff", "#c9d1d9", "#1f2328", "#98a2ad", "#eef3fa", "#0b6fdb")
DARK = Palette("#15181d", "#20252c", "#414a55", "#e6edf3", "#66717e", "#1a222e", "#58a6ff")
MUTED = "#7b8591"
"""Secondary text. It reads on both themes."""


class Look(NamedTuple):
    colour: str
    glyph: str
    """An SVG path, stroked on a disc 16 wide."""
    symbol: str
    """The same idea for a terminal."""
    pen: str = "#fff"


_DARK_PEN = "#1f2328"
# In order of urgency: the first state among a group's tasks is the group's.
LOOKS = {
    "running": Look("#3ddc3d", "M6.4 5.2v5.6L11 8z", "▶", _DARK_PEN),
    "failed": Look("#e5322d", "M5.3 5.3l5.4 5.4m0-5.4l-5.4 5.4", "✗"),
    "upstream_failed": Look("#ff9d0a", "M4 8h5M7 5.8L9.2 8 7 10.2M11.5 5v6", "⊘", _DARK_PEN),
    "up_for_retry": Look("#ffd000", "M11.2 9A3.3 3.3 0 1 1 10.6 6M11.2 4v2.4H8.8", "↻", _DARK_PEN),
    "restarting": Look("#ee82ee", "M4.8 9A3.3 3.3 0 1 0 5.4 6M4.8 4v2.4h2.4", "↺", _DARK_PEN),
    "up_for_reschedule": Look("#40e0d0", "M5.5 4.5h5l-5 7h5z", "⧗", _DARK_PEN),
    "stopped": Look("#9370db", "M5.8 5.8h4.4v4.4H5.8z", "■"),
    "deferred": Look("#9370db", "M6.3 5.2v5.6m3.4-5.6v5.6", "‖"),
    "queued": Look("#808080", "M4.6 8h.1M8 8h.1m3.2 0h.1", "…"),
    "scheduled": Look("#d2b48c", "M8 4.5V8l2.4 1.6", "◷", _DARK_PEN),
    "none": Look("#98a2ad", "", "○"),
    "success": Look("#1a9240", "M4.7 8.3L7 10.6l4.3-5", "✓"),
    "skipped": Look("#ff69b4", "M4.6 5.4L7.2 8l-2.6 2.6m4.2-5.2L11.4 8l-2.6 2.6", "»"),
    "removed": Look("#d3d3d3", "M5 8h6", "–", _DARK_PEN),
}
#: The task states whose looks serve for the states that only a run has.
_RUN_STATES = {"interrupted": "stopped", "stopping": "running", "cleared": "none"}
MARKS = {"stale": "#c77700", "reused": "#2f81f7", "mocked": "#a371f7", "tested": "#0e8a8a"}


def look(state: str | None) -> Look:
    """For a task's state or a run's."""
    return LOOKS.get(_RUN_STATES.get(state or "", state or "none"), LOOKS["none"])


def colour(state: str | None) -> str:
    return look(state).colour


def icon(state: str | None, x: float = 0, y: float = 0, size: float = 16) -> str:
    """A state's icon, to go inside an SVG."""
    fill, glyph, _, pen = look(state)
    if glyph:
        shapes = (
            f'<circle cx="8" cy="8" r="8" fill="{fill}"/><path d="{glyph}" fill="none" stroke="{pen}" '
            'stroke-width="1.7" stroke-linecap="round" stroke-linejoin="round"/>'
        )
    else:
        shapes = f'<circle cx="8" cy="8" r="6.8" fill="none" stroke="{fill}" stroke-width="1.4"/>'
    return f'<g transform="translate({x:g} {y:g}) scale({size / 16:g})">{shapes}</g>'


def icon_svg(state: str | None, size: int = 14) -> str:
    """A state's icon, to go inside HTML."""
    return f'<svg class="fnb-icon" width="{size}" height="{size}" viewBox="0 0 16 16">{icon(state)}</svg>'


def blend(base: str, tint: str, share: float) -> str:
    channels = zip(bytes.fromhex(base[1:]), bytes.fromhex(tint[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in channels).hex()


def card_colours(state: str, palette: Palette) -> tuple[str, str]:
    """The fill and the border of a task in this state."""
    if not look(state).glyph:
        return palette.card, palette.border
    return blend(palette.card, colour(state), 0.22 if state == "running" else 0.1), colour(state)
