"""The style sheet and the script that the panels need in a browser."""

from pathlib import Path

from flownb.views.results import cards

_HERE = Path(__file__).parent
STYLE = (_HERE / "panels.css").read_text(encoding="utf-8") + cards.STYLE
SCRIPT = (_HERE / "panels.js").read_text(encoding="utf-8")
