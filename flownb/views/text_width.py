"""How wide text will be, without a browser to ask. Arial, Helvetica and Liberation Sans share their metrics."""

from functools import lru_cache

FONT = "Helvetica, Arial, Liberation Sans, sans-serif"

# Upper bounds in ems, for regular and for bold.
_WIDTHS = {
    character: widths
    for characters, widths in {
        "ijl": (0.23, 0.28),
        " .,:;'|!I/[]ft·": (0.28, 0.34),
        "r-()": (0.34, 0.39),
        "cksvxyzJ": (0.5, 0.56),
        "ae_0123456789": (0.56, 0.56),
        "bdghnopquL": (0.56, 0.62),
        "ABEFKPSTVXYZ": (0.67, 0.72),
        "wCDGHNOQRU": (0.75, 0.78),
        "mM": (0.84, 0.89),
    }.items()
    for character in characters
}


@lru_cache(maxsize=4096)
def text_width(text: str, size: float, bold: bool = False) -> float:
    return size * sum(_em(character, bold) for character in text)


def shorten(text: str, size: float, room: float, bold: bool = False) -> str:
    """One line that fits in `room`. The middle goes, since long ids tend to differ at their ends."""
    text = " ".join((text if len(text) < 400 else text[:200] + text[-200:]).split())
    if text_width(text, size, bold) <= room:
        return text
    keep, used = 0, size
    while (used := used + size * (_em(text[keep], bold) + _em(text[-keep - 1], bold))) <= room:
        keep += 1
    return f"{text[:keep]}…{text[len(text) - keep :]}"


def _em(character: str, bold: bool) -> float:
    if character in _WIDTHS:
        return _WIDTHS[character][bold]
    return 0.72 if character.islower() else 1.0
