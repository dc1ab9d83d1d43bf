"""The dashboard's script and style sheet, after those that it shares with the notebook's graph."""

from pathlib import Path

from flownb.views.panels import assets

_HERE = Path(__file__).parent
SCRIPT = assets.SCRIPT + (_HERE / "dashboard.js").read_text(encoding="utf-8")
STYLE = assets.STYLE + (_HERE / "dashboard.css").read_text(encoding="utf-8")
