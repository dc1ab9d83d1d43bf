import pytest

from flownb.secrets import masking


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a store, a working directory and a config folder of its own, and knows no other's secrets."""
    monkeypatch.setattr(masking, "_sources", {})
    monkeypatch.setattr(masking, "_longest_first", ())
    monkeypatch.setattr(masking, "_has_surveyed", False)
    monkeypatch.setenv("FLOWNB_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"
